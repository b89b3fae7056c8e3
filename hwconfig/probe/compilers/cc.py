"""The C compiler: which it is, and which CPU features it and its assembler can build."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...data.cpu import cpu_arch
from ...data.cpu_rows import CpuArch
from ...errors import HwconfigError, quoted
from ...runtime.process import run
from ...settings.cpu_names import tuning
from ...target.cflags import gnu_flags
from ...target.model import Cpu
from ...target.toolchain import Compiler

LAUNCHERS = ("ccache", "sccache", "distcc")

# clang comes first, since it defines gcc's macros too.
_VERSION_MACROS = {
    "clang": ("__clang_major__", "__clang_minor__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__"),
}


def command_in(variable: str, environ: Mapping[str, str]) -> tuple[str, ...]:
    split = _split_for_windows if os.name == "nt" else shlex.split
    try:
        return tuple(split(environ.get(variable, "")))
    except ValueError as error:
        value = quoted(environ[variable])
        raise HwconfigError(
            f"cannot use {value} (from {variable}): {error}.", "Quote it as you would for a shell."
        ) from None


def _split_for_windows(text: str) -> list[str]:
    """Only double quotes group words there, and a backslash is special only before one."""
    if os.path.exists(text):  # a path below Program Files is seldom quoted
        return [text]
    lexer = shlex.shlex(re.sub(r'\\(?!\\*")', r"\\\\", text), posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.commenters = True, '"', ""
    return list(lexer)


def split_launcher(command: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """`ccache gcc` as ("ccache",) and ("gcc",)."""
    count = 0
    while count < len(command) - 1 and Path(command[count]).stem in LAUNCHERS:
        count += 1
    return tuple(command[:count]), tuple(command[count:])


def program_of(command: Sequence[str]) -> str:
    """The compiler's own file, with no launcher and no flags."""
    program = split_launcher(command)[1][0]
    return shutil.which(program) or program


def find_compiler(
    variable: str, arch: str, host: str, environ: Mapping[str, str]
) -> Compiler | None:
    """The compiler that `CC` or `CXX` names, else the usual one for building `arch` on `host`."""
    driver, generic = ("gcc", "cc") if variable == "CC" else ("g++", "c++")
    if stated := command_in(variable, environ):
        return identify(stated, environ)
    candidates = [shlex.split(sysconfig.get_config_var(variable) or generic), [generic]]
    if arch != host:
        candidates.insert(0, [f"{cpu_arch(arch).triplet}-{driver}"])
    for command in candidates:
        if shutil.which(command[0], path=environ.get("PATH")):
            return identify(command, environ)
    return None


def identify(command: Sequence[str], environ: Mapping[str, str]) -> Compiler | None:
    bare = split_launcher(command)[1]
    macros = run([*bare, "-dM", "-E", "-x", "c", os.devnull], environ).out
    values = dict(re.findall(r"^#define (__\w+) (\d+)$", macros, re.MULTILINE))
    for kind, (major, minor) in _VERSION_MACROS.items():
        if major in values:
            machine = run([*bare, "-dumpmachine"], environ).out.strip().partition("-")[0]
            version = f"{values[major]}.{values.get(minor, 0)}"
            return Compiler(kind, version, cpu_arch(machine).name, command=tuple(command))
    return None


@functools.cache
def accepted_flags(command: tuple[str, ...], flags: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the flags that a C++ compiler knows."""

    def accepts(*tried: str) -> bool:
        arguments = [*tried, "-fsyntax-only", "-x", "c++", os.devnull]
        return run([*split_launcher(command)[1], *arguments], os.environ).code == 0

    if not flags or accepts(*flags) or not accepts():
        return flags
    return tuple(filter(accepts, flags))


def builds_for(compiler: Compiler, arch: str) -> bool:
    triplet = cpu_arch(arch).triplet
    return compiler.arch in (arch, triplet.partition("-")[0]) or not triplet


def probe_cc(
    cpu: Cpu, features: Iterable[str], host: str, system: str, environ: Mapping[str, str]
) -> Compiler | None:
    """The compiler, tried on `features`. setuptools always uses MSVC on Windows."""
    if system == "Windows":
        return Compiler("msvc", arch=cpu.arch)
    compiler = find_compiler("CC", cpu.arch, host, environ)
    if compiler is None or not builds_for(compiler, cpu.arch):
        return compiler
    table = cpu_arch(cpu.arch)
    wanted = table.ordered(features)
    tune = tuning(cpu.name, compiler.kind, compiler.version)
    with tempfile.TemporaryDirectory() as folder:
        output = os.path.join(folder, "trial.o")
        trial = _Trial(split_launcher(compiler.command)[1], table, environ, output)
        if not (wanted or tune) or trial.passes(wanted, tune):
            return replace(compiler, tune=tune)
        if not trial.passes(()):  # it compiles nothing at all, which says nothing of features
            return compiler
        if tune and not trial.passes((), tune):
            tune = None
        return replace(compiler, rejected=frozenset(trial.failing(wanted)), tune=tune)


@dataclass(frozen=True)
class _Trial:
    """Compiles a function that holds one instruction of each feature."""

    command: Sequence[str]
    table: CpuArch
    environ: Mapping[str, str]
    output: str

    def passes(self, features: Sequence[str], tune: str | None = None) -> bool:
        turned_on = self.table.ordered(self.table.closure(features))
        instructions = filter(None, (self.table.features[name].asm for name in turned_on))
        body = "".join(f'__asm__("{instruction}");' for instruction in instructions)
        flags = gnu_flags(self.table, turned_on, tune)
        command = [*self.command, *flags, "-c", "-x", "c", "-", "-o", self.output]
        return run(command, self.environ, text=f"void f(void) {{ {body} }}\n").code == 0

    def failing(self, features: Sequence[str]) -> list[str]:
        if self.passes(features):
            return []
        if len(features) == 1:
            return list(features)
        half = len(features) // 2
        return self.failing(features[:half]) + self.failing(features[half:])
