"""Which environment a build front end is installing into, seen from inside its isolated build."""

from __future__ import annotations

import enum
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from ...project.requirements import Request
from ..process import run
from .ancestors import Process, lineage
from .install_command import CommandLine, constraints_of, is_on, pip_request, uv_lock_request
from .pip_config import configured_options

_PIP_BUILD = "pip-build-env-"
_PDM_BUILD = "pdm-build-env-"
_INSTALLING = "the environment being installed into"

# pyproject-hooks and pyproject-api, through which front ends other than uv call a backend.
_HOOK_RUNNERS = ("_in_process.py", "_backend.py")
_HOOK_VARIABLES = ("_PYPROJECT_HOOKS_BUILD_BACKEND", "PEP517_BUILD_BACKEND")


class Purpose(enum.Enum):
    DIRECT = enum.auto()  # no front end: a command, the API or a hook called by hand
    INSTALL = enum.auto()  # or, under a front end that is not known, it may be
    WHEEL = enum.auto()  # `pip wheel`, which people also use to install here later
    RELEASE = enum.auto()  # `python -m build`, `uv build` and their like


@dataclass(frozen=True)
class Destination:
    python: Path | None  # an interpreter or an environment's folder; None if there is none
    source: str
    environ: Mapping[str, str]  # the variables to ask it with
    purpose: Purpose = Purpose.INSTALL
    request: Request | None = None  # what is being installed; None outside a front end
    follows_dependencies: bool = False  # the request's own dependencies are installed too
    constraints: tuple[str, ...] = ()  # the versions that those are held to


@dataclass(frozen=True)
class _Build:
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

    def found(self, python: Path, request: Request, *folders: Path) -> Destination:
        return Destination(python, _INSTALLING, self.users_environ(*folders), request=request)

    def not_found(self, why: str) -> Destination:
        request = Request(complete=False)
        return Destination(None, f"unknown: {why}", self.users_environ(), request=request)

    def release(self, isolated: bool) -> Destination:
        """With no isolation, what the build has is taken to be there later too."""
        if isolated:
            nowhere = self.not_found("this build installs into no environment")
            return replace(nowhere, purpose=Purpose.RELEASE)
        return Destination(
            python=self.executable,
            source="the environment being built in",
            environ=self.environ,
            purpose=Purpose.RELEASE,
            request=Request(complete=False),
        )


def find_destination(
    environ: Mapping[str, str],
    prefix: Path = Path(sys.prefix),
    executable: Path = Path(sys.executable),
    proc: Path = Path("/proc"),
) -> Destination:
    in_uv_cache = bool(re.fullmatch(r"builds-v\d+", prefix.parent.name))
    hook, frontend = _hook_and_frontend(list(lineage(proc)), prefix, in_uv_cache)
    build = _Build(
        environ=environ,
        prefix=prefix,
        executable=executable,
        frontend=frontend,
        source=hook.folder if hook else Path(),
    )
    program = frontend.program if frontend else ""
    path = environ.get("PYTHONPATH", "")

    if in_uv_cache or program == "uv":
        found = _under_uv(build, isolated=in_uv_cache)
        if build.line.words[:2] == ["pip", "install"]:
            return _with_dependencies(found, build, environ.get("UV_CONSTRAINT", ""))
        return found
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
    return Destination(executable, _INSTALLING, environ, Purpose.DIRECT)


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


def _under_pip(build: _Build) -> Destination:
    python = build.executable
    if build.prefix.name.startswith(_PIP_BUILD):  # pip --use-feature=venv-isolation
        creator = _venv_config(build.prefix).get("command", "").partition(" -m venv")[0]
        if not creator:
            return build.not_found("pip's build does not say what it installs into")
        python = Path(creator)

    line = build.line
    if line.subcommand == "wheel":
        return replace(build.found(python, Request(complete=False)), purpose=Purpose.WHEEL)
    if line.subcommand != "install":
        return build.found(python, Request(complete=False))
    asked = replace(line, words=line.words[1:])
    options = {**configured_options(build.environ, build.prefix), **build.environ}
    request = pip_request(asked, build.folder, build.source, options)
    found = build.found(python, request, *_other_sites(build, options, "PIP"))
    if is_on(options, "PIP_NO_DEPS"):
        return found
    return _with_dependencies(found, build, options.get("PIP_CONSTRAINT", ""))


def _with_dependencies(destination: Destination, build: _Build, files: str) -> Destination:
    """`files` is the value of PIP_CONSTRAINT or UV_CONSTRAINT."""
    line = build.line
    if line.has("--no-deps", "--no-dependencies"):
        return destination
    line.options.setdefault("--constraint", []).extend(files.split())
    constraints = tuple(constraints_of(line, build.folder))
    return replace(destination, follows_dependencies=True, constraints=constraints)


def _other_sites(build: _Build, options: Mapping[str, str], tool: str) -> list[Path]:
    """The folders of packages that --target, --prefix or --root choose."""
    chosen = {}
    for name in ("target", "prefix", "root"):
        values = [options.get(f"{tool}_{name.upper()}", ""), *build.line.values(f"--{name}")]
        if values[-1]:
            chosen[name] = build.folder / os.path.expanduser(values[-1])
    if "target" in chosen:
        return [chosen["target"]]
    if not chosen:
        return []
    prefix = chosen.get("prefix", build.prefix)
    if "root" in chosen:
        prefix = chosen["root"].joinpath(*prefix.parts[1:])
    pattern = "lib*/python{}.{}/*-packages".format(*sys.version_info)
    return sorted([*prefix.glob(pattern), *prefix.glob(f"local/{pattern}")])


def _under_uv(build: _Build, isolated: bool) -> Destination:
    line = build.line
    if line.subcommand == "build":
        return build.release(isolated)
    missing = build.not_found("no environment was found that uv is installing into")
    if build.frontend is None:
        return missing

    installs = line.words[:2] in (["pip", "install"], ["pip", "sync"])
    request = Request(complete=False)
    if installs:
        asked = CommandLine(line.words[2:], dict(line.options))
        if line.words[1] == "sync":  # its arguments are files of requirements
            asked = CommandLine([], {**line.options, "--requirement": asked.words})
        request = pip_request(asked, build.folder, build.source, {})
        if line.words[1] == "sync" or line.has("--exact"):
            request = replace(request, removes_others=True)

    if line.has("--target", "--prefix"):  # uv does not say whose interpreter will use them
        for site in _other_sites(build, build.environ, "UV"):
            if any(site.glob("*.dist-info")):
                return build.found(site, replace(request, complete=False))
        return missing
    for folder in _locked_by(build.frontend):
        if (folder / "bin/python").exists() and not (isolated and folder == build.prefix):
            if line.subcommand in ("sync", "run", "add"):
                request = uv_lock_request(line, build.folder, folder, build.environ)
            return build.found(folder, request)
    home = _venv_config(build.prefix).get("home")
    system = build.environ.get("UV_SYSTEM_PYTHON", "0") not in ("0", "false")
    if home and installs and (system or line.has("--system")):
        return build.found(Path(home, "python{}.{}".format(*sys.version_info)), request)
    return missing


def _locked_by(uv: Process) -> list[Path]:
    """uv holds <environment>/.lock open while it installs. It does not document that."""
    return [path.parent for path in uv.open_files() if path.name == ".lock"]


def _under_poetry(build: _Build) -> Destination:
    """Poetry builds in a fresh environment that keeps no trace of the target, so it is asked."""
    assert build.frontend is not None
    line = build.line
    if line.subcommand == "build":
        return build.release(isolated=True)

    # Poetry's -C and -P name its project; they are known here by the long names of pip and uv.
    folder = build.folder
    for given in line.values("--config-settings", "--upgrade-package", "--directory", "--project"):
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
            return build.found(Path(python), Request(complete=False, concurrent=True))
    return build.not_found("Poetry does not say what it installs into")


def _under_pdm(build: _Build) -> Destination:
    if build.line.subcommand in ("build", "publish"):
        return build.release(_is_isolated_by_path(build.environ))
    if build.frontend is None:
        return build.not_found("PDM may be building a release or installing")
    local = build.folder / "__pypackages__/{}.{}/lib".format(*sys.version_info)
    request = Request(complete=False, concurrent=True)
    if local.is_dir():
        return build.found(build.executable, request, local)
    return build.found(build.executable, request)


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
