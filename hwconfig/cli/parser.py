"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ..errors import HwconfigError
from ..settings.variables import SETTINGS, Setting, flag
from ..version import VERSION

_HARDWARE = ("target", "cpu", "gpu", "cuda_driver")
_MACHINE = (*_HARDWARE, "packages", "python")
_REPEATABLE = ("target", "cpu", "gpu")
_PACKAGE = "an import name, a package's folder or a wheel (default: hwconfig itself)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HwconfigError(f"{message}.", f"See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file)  # argparse would hide a failure to write


def overrides(options: argparse.Namespace, names: Iterable[str] = SETTINGS) -> list[Setting]:
    """A flag that is given several times makes a list."""
    settings = []
    for name in names:
        values = getattr(options, name, None)
        if values:
            settings.append(Setting(name, ",".join(values), flag(name)))
    return settings


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    # argparse would take the value in `--packages -sgl_kernel` for an option.
    joined: list[str] = []
    for argument in arguments:
        if joined[-1:] == ["--packages"] and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return build_parser().parse_args(joined)


def build_parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = _Parser(
        prog="hwconfig",
        description="Give a package the facts about its machine, as constants and compile flags.",
        epilog="example:\n  hwconfig show fastops",
        **style,
    )
    parser.add_argument("--version", action="version", version=f"hwconfig {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, does: str, example: str, settings: Sequence[str] = (), json: bool = True
    ) -> Any:
        epilog = f"example:\n  hwconfig {name} {example}".rstrip()
        each = commands.add_parser(
            name, help=does, description=f"{does[0].upper()}{does[1:]}.", epilog=epilog, **style
        )
        if json:
            each.add_argument(
                "--json", action="store_true", help="print JSON, for a program to read"
            )
        group = each.add_argument_group("settings (each is also an HWCONFIG_* variable)")
        for setting in settings:
            meaning = SETTINGS[setting]
            if name == "matrix" and setting in _REPEATABLE:
                meaning += "; repeat it for more columns"
            group.add_argument(flag(setting), action="append", metavar="VALUE", help=meaning)
        return each.add_argument

    add = command(
        "probe",
        "describe this machine in a profile, for builds elsewhere",
        "-o node.json",
        ["python"],
        json=False,
    )
    add("-o", "--output", type=Path, metavar="FILE", help="where to write it (default: stdout)")
    add(
        "--root",
        type=Path,
        metavar="DIR",
        help="read a copy of another machine's proc and sys folders",
    )
    add("--with-packages", action="store_true", help="also record the installed packages")

    add = command(
        "render",
        "write the generated files into a folder, without compiling",
        "--out gen --gpu h100 --cpu zen4",
        [*_MACHINE, "variants", "set"],
        json=False,
    )
    add("project", nargs="?", type=Path, help="the project's folder (default: this one)")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write into")

    add = command(
        "flags",
        "print compile flags, for any build system",
        "nvcc --gpu 8.0,9.0a",
        [*_HARDWARE, "variants"],
    )
    add(
        "compiler",
        nargs="?",
        choices=["cc", "nvcc", "hipcc"],
        help="the compiler (default with --json: all)",
    )
    add("--variant", metavar="NAME", help="print the flags of this CPU variant")
    add("--project", type=Path, metavar="DIR", help="also know this project's own variants")

    add = command(
        "show", "print a package's constants, extensions and notes", "fastops", ["python"]
    )
    add("package", nargs="?", default="hwconfig", help=_PACKAGE)

    add = command(
        "explain",
        "say why a constant, an op or an extension is as it is",
        "rmsnorm fastops",
        ["python"],
    )
    add("name", help="a constant, an op or an extension")
    add("package", nargs="?", default="hwconfig", help=_PACKAGE)

    add = command(
        "check",
        "check that a package works on this machine or a stated target",
        "fastops --target node.json",
        _MACHINE,
    )
    add("package", nargs="?", default="hwconfig", help=_PACKAGE)
    add(
        "--strict", action="store_true", help="also exit 1 if the package works but could do better"
    )

    add = command(
        "freeze",
        "work out an installed package's constants again, without compiling",
        "fastops",
        [*_MACHINE, "set"],
        json=False,
    )
    add(
        "package",
        nargs="?",
        default="hwconfig",
        help="an import name or a package's folder (default: hwconfig itself)",
    )
    add("--reset", action="store_true", help="forget the settings that the build was given")

    add = command(
        "audit",
        "say what a wheel or a binary needs, and whether the target has it",
        "dist/*.whl --cpu haswell --gpu a100",
        _HARDWARE,
    )
    add("files", nargs="+", type=Path, metavar="FILE", help="a wheel, a folder or a binary")
    add(
        "--allow",
        dest="allowed",
        action="append",
        default=[],
        metavar="NAMES",
        help="do not fail if the target lacks these CPU features, variants or GPU archs",
    )
    add("--only", choices=["cpu", "gpu"], help="examine only this kind of code")

    add = command(
        "init", "make an existing project build with hwconfig", "--package fastops", json=False
    )
    add(
        "project",
        nargs="?",
        type=Path,
        default=Path(),
        help="the project's folder (default: this one)",
    )
    add("--package", metavar="NAME", help="the package that receives the generated files")
    add(
        "--from",
        dest="url",
        metavar="URL",
        help="where builds get hwconfig (default: where this one came from)",
    )

    add = command(
        "doctor",
        "say whether an environment will run on this machine or a stated target",
        "--python /opt/app --gpu h100 --require torch",
        [*_HARDWARE, "python"],
    )
    add(
        "--require",
        action="append",
        default=[],
        metavar="NAMES",
        help="packages that must be installed and able to use the target's GPU",
    )
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="GLOBS",
        help="packages to leave out, or some of their files, as in 'vllm:*fa2*'",
    )
    add("--strict", action="store_true", help="also exit 1 if a verdict is unknown")
    add("--run", action="store_true", help="also import each package, and try the GPU")

    add = command(
        "precompile",
        "compile the Triton kernels that a function launches, with no GPU",
        "app.warm:launch_all --cache /opt/triton-cache --gpu h100",
        [*_HARDWARE, "python"],
        json=False,
    )
    add(
        "function",
        metavar="MODULE:FUNCTION",
        help="your function, which takes a device and calls the ops",
    )
    add("--cache", type=Path, required=True, metavar="DIR", help="the folder for TRITON_CACHE_DIR")
    add(
        "--tune",
        action="store_true",
        help="also run on the real GPU, and keep the autotuners' results",
    )
    add(
        "--keep-going",
        action="store_true",
        help="go on with stand-in values if the function reads a tensor",
    )

    command("targets", "list the known CPUs, variants, GPUs and vendors", "")

    add = command(
        "matrix",
        "show in one table what a project's rules give on several machines",
        "--gpu a100 --gpu h100 --gpu none",
        [*_MACHINE, "variants", "set"],
    )
    add(
        "project",
        nargs="?",
        type=Path,
        default=Path(),
        help="the project's folder (default: this one)",
    )
    return parser
