"""Finds, from inside an isolated build, the environment that the front end is installing into.

The front end's command line is read from /proc. Without /proc, as on macOS, pip's environment is
still found, but those of uv, Poetry and PDM are not.
"""

from __future__ import annotations

import enum
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from ...data.installers import PACKAGING_VARIABLES
from ...runtime.process import run
from .ancestors import Process, lineage
from .command_line import CommandLine, pip_defaults, uv_defaults, uv_variables
from .install_command import (
    InstallRequest,
    is_harmless,
    pip_request,
    unread_request,
    uv_lock_request,
    uv_pip_request,
)

_PIP_BUILD = "pip-build-env-"
_PDM_BUILD = "pdm-build-env-"
_INSTALLING = "the environment being installed into"

# pyproject-hooks and pyproject-api, through which front ends other than uv call a backend.
_HOOK_RUNNERS = ("_in_process.py", "_backend.py")
_HOOK_VARIABLES = ("_PYPROJECT_HOOKS_BUILD_BACKEND", "PEP517_BUILD_BACKEND")


class Purpose(enum.Enum):
    INSTALL = enum.auto()  # or, under a front end that is not known, it may be
    WHEEL = enum.auto()  # `pip wheel`, which people also use to install here later
    RELEASE = enum.auto()  # `python -m build`, `uv build` and their like


@dataclass(frozen=True)
class Destination:
    python: Path | None  # an interpreter or an environment's folder; None if there is none
    source: str
    environ: Mapping[str, str]  # the variables to ask it with
    purpose: Purpose = Purpose.INSTALL
    request: InstallRequest | None = None  # None if nothing but the project's dependencies can come


@dataclass(frozen=True)
class _Invocation:
    """This build, and the front end's process where it can be seen."""

    environ: Mapping[str, str]
    prefix: Path
    executable: Path
    frontend: Process | None
    source: Path  # the folder that is being built

    @property
    def line(self) -> CommandLine:
        return CommandLine.parse(self.frontend.arguments if self.frontend else ())

    @property
    def folder(self) -> Path:
        """Where the user typed the command."""
        return self.frontend.folder if self.frontend else self.source

    def users_environ(self, *folders: Path) -> dict[str, str]:
        """The variables without the build's isolation, and with `folders` on the import path."""
        environ = dict(self.environ)
        for name in ("PYTHONPATH", "PYTHONNOUSERSITE"):
            if self.frontend or _is_isolated_by_path(self.environ):
                environ.pop(name, None)
            if self.frontend and (value := self.frontend.variable(name)):
                environ[name] = value
        path = list(folders)
        for entry in environ.get("PYTHONPATH", "").split(os.pathsep):
            if entry:
                path.append(self.folder / entry)
        if path:
            environ["PYTHONPATH"] = os.pathsep.join(map(str, path))
        return environ

    def found(self, python: Path, request: InstallRequest, *folders: Path) -> Destination:
        return Destination(python, _INSTALLING, self.users_environ(*folders), request=request)

    def not_found(self, why: str) -> Destination:
        return Destination(None, f"unknown: {why}", self.users_environ(), request=InstallRequest())

    def release(self, isolated: bool) -> Destination:
        """Without isolation, the build's packages are assumed to be present at run time too."""
        if isolated:
            nowhere = self.not_found("this build installs into no environment")
            return replace(nowhere, purpose=Purpose.RELEASE)
        source = "the environment being built in"
        return Destination(self.executable, source, self.environ, Purpose.RELEASE, InstallRequest())


def find_destination(
    environ: Mapping[str, str],
    prefix: Path = Path(sys.prefix),
    executable: Path = Path(sys.executable),
    proc: Path = Path("/proc"),
    standalone: bool = False,
) -> Destination:
    """Finds the environment. Only a `standalone` caller may conclude that no installer runs."""
    processes = list(lineage(proc))
    found = _under_frontend(environ, prefix, executable, processes)
    if found is None:
        is_alone = standalone and not any(process.calls_hook for process in processes)
        request = None if is_alone else InstallRequest()
        found = Destination(executable, _INSTALLING, environ, request=request)
    if any(environ.get(name, "") not in ("", "0") for name in PACKAGING_VARIABLES):
        return replace(found, purpose=Purpose.RELEASE, request=InstallRequest())
    return found


def _under_frontend(
    environ: Mapping[str, str], prefix: Path, executable: Path, processes: Sequence[Process]
) -> Destination | None:
    in_uv_cache = bool(re.fullmatch(r"builds-v\d+", prefix.parent.name))
    hook, frontend = _hook_and_frontend(processes, prefix, in_uv_cache)
    build = _Invocation(
        environ, prefix, executable, frontend, source=hook.folder if hook else Path()
    )
    program = frontend.program if frontend else ""
    path = environ.get("PYTHONPATH", "")

    if in_uv_cache or program == "uv":
        return _under_uv(build, isolated=in_uv_cache)
    if prefix.name.startswith("build-env-"):
        return build.release(isolated=True)
    if program in ("build", "pyproject-build"):
        return build.release(isolated=False)
    if program == "poetry":
        return _under_poetry(build)
    if program == "pdm" or _PDM_BUILD in path:
        return _under_pdm(build)
    if prefix.name.startswith(_PIP_BUILD) or _PIP_BUILD in path or "PIP_BUILD_TRACKER" in environ:
        return _under_pip(build)
    if frontend or any(name in environ for name in _HOOK_VARIABLES):
        return build.not_found("the build was started by an installer that hwconfig does not know")
    return None


def _hook_and_frontend(
    processes: Sequence[Process], prefix: Path, in_uv_cache: bool
) -> tuple[Process | None, Process | None]:
    """The nearest process that runs a build hook, and its parent. We may be a child of the hook."""
    for child, parent in pairwise(processes):
        if child.program in _HOOK_RUNNERS:
            return child, parent
        if parent.program == "uv":
            builds = CommandLine.parse(parent.arguments).subcommand == "build"
            if in_uv_cache or builds or prefix.resolve() in _locked_by(parent):
                return child, parent
            break  # `uv run`, which has finished installing
    return None, None


def _is_isolated_by_path(environ: Mapping[str, str]) -> bool:
    """pip and PDM isolate a build with variables alone, and run the target's own interpreter."""
    path = environ.get("PYTHONPATH", "")
    return _PIP_BUILD in path or _PDM_BUILD in path


def _under_pip(build: _Invocation) -> Destination:
    python, prefix = build.executable, build.prefix
    if build.prefix.name.startswith(_PIP_BUILD):  # pip --use-feature=venv-isolation
        creator = _venv_config(build.prefix).get("command", "").partition(" -m venv")[0]
        if not creator:
            return build.not_found("pip's build does not say what it installs into")
        python, prefix = Path(creator), Path(creator).parent.parent

    line = build.line
    if build.frontend is None:
        return build.found(python, InstallRequest())
    if line.subcommand == "wheel":
        return replace(build.found(python, InstallRequest()), purpose=Purpose.WHEEL)
    if line.subcommand != "install":
        return build.found(python, unread_request("this command of pip"))
    line = CommandLine(line.words[1:], line.options).over(pip_defaults(build.environ, prefix))
    request = pip_request(line, build.folder, build.source)
    return build.found(python, request, *_other_sites(line, build.folder, prefix))


def _other_sites(line: CommandLine, folder: Path, prefix: Path) -> list[Path]:
    """The folders of packages that --target, --prefix or --root choose."""
    chosen = {}
    for name in line.options.keys() & {"target", "prefix", "root"}:
        chosen[name] = folder / os.path.expanduser(line.values(name)[-1])
    if "target" in chosen:
        return [chosen["target"]]
    if not chosen:
        return []
    prefix = chosen.get("prefix", prefix)
    if "root" in chosen:
        prefix = chosen["root"].joinpath(*prefix.parts[1:])
    pattern = "lib*/python{}.{}/*-packages".format(*sys.version_info)
    return sorted([*prefix.glob(pattern), *prefix.glob(f"local/{pattern}")])


def _under_uv(build: _Invocation, isolated: bool) -> Destination:
    line = build.line
    if line.subcommand == "build":
        return build.release(isolated)
    missing = build.not_found("no environment was found that uv is installing into")
    if build.frontend is None:
        return missing

    with_variables = line.over(uv_variables(build.environ))
    installs = line.words[:2] in (["pip", "install"], ["pip", "sync"])
    if installs:
        defaults = uv_defaults(with_variables, build.environ, build.folder, build.source)
        request = uv_pip_request(line, defaults, build.folder, build.source)
    else:
        request = unread_request("this command of uv", removes_others=True)

    if line.values("target", "prefix"):  # uv does not say whose interpreter will use them
        for site in _other_sites(line, build.folder, build.prefix):
            if any(site.glob("*.dist-info")):
                return build.found(site, replace(request, complete=False))
        return missing
    for folder in _locked_by(build.frontend):
        if (folder / "bin/python").exists() and not (isolated and folder == build.prefix):
            if line.subcommand in ("sync", "run", "add"):
                request = uv_lock_request(with_variables, build.folder, folder)
            return build.found(folder, replace(request, only_sees=folder.resolve()))
    home = _venv_config(build.prefix).get("home")
    if home and installs and with_variables.is_on("system", "system-python"):
        return build.found(Path(home, "python{}.{}".format(*sys.version_info)), request)
    return missing


def _locked_by(uv: Process) -> list[Path]:
    """uv holds <environment>/.lock open while it installs. It does not document that."""
    return [path.parent for path in uv.open_files() if path.name == ".lock"]


def _under_poetry(build: _Invocation) -> Destination:
    """Asks Poetry for the target, because its build environment keeps no trace of it."""
    assert build.frontend is not None
    line = build.line
    if line.subcommand == "build":
        return build.release(isolated=True)

    # Poetry's -C and -P name its project; they are known here by the long names of pip and uv.
    folder = build.folder
    for given in line.values("config-settings", "upgrade-package", "directory", "project"):
        if (build.folder / given / "pyproject.toml").is_file():
            folder = build.folder / given
    if line.subcommand == "self":
        return build.not_found("Poetry is installing a plugin of its own")
    environ = build.users_environ()
    environ["PATH"] = build.frontend.variable("PATH") or os.defpath
    launcher = list(build.frontend.launcher)
    if "-m" not in launcher:
        launcher[-1] = str(build.folder / launcher[-1])
    result = run([*launcher, "--directory", str(folder), "--no-ansi", "env", "info"], environ)
    # The virtual environment comes first, then its base. One that does not exist is "NA".
    for python in re.findall(r"^Executable: +(.+)$", result.out, re.MULTILINE):
        if os.path.isfile(python):
            return build.found(Path(python), _locked_request(line, "Poetry"))
    return build.not_found("Poetry does not say what it installs into")


def _under_pdm(build: _Invocation) -> Destination:
    if build.line.subcommand in ("build", "publish"):
        return build.release(_is_isolated_by_path(build.environ))
    if build.frontend is None:
        return build.not_found("PDM may be building a release or installing")
    local = build.folder / "__pypackages__/{}.{}/lib".format(*sys.version_info)
    request = _locked_request(build.line, "PDM")
    if local.is_dir():
        return build.found(build.executable, request, local)
    return build.found(build.executable, request)


def _locked_request(line: CommandLine, installer: str) -> InstallRequest:
    """Poetry and PDM may replace any package, even while this one builds."""
    only_adds = line.subcommand in ("install", "add") and is_harmless(line)
    return unread_request(f"{installer}'s lock file", removes_others=not only_adds)


def _venv_config(prefix: Path) -> dict[str, str]:
    try:
        text = (prefix / "pyvenv.cfg").read_text(encoding="utf-8")
    except (OSError, ValueError):
        return {}
    config = {}
    for line in text.splitlines():
        key, _, value = line.partition("=")
        config[key.strip()] = value.strip()
    return config
