"""Which environment a build front end is installing into, seen from inside its isolated build."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_PIP_BUILD = "pip-build-env-"


@dataclass(frozen=True)
class Destination:
    python: Path | None  # an interpreter or an environment's folder; None if there is none
    source: str
    environ: Mapping[str, str]  # the variables to ask it with


def find_destination(
    environ: Mapping[str, str],
    prefix: Path = Path(sys.prefix),
    executable: Path = Path(sys.executable),
    proc: Path = Path("/proc"),
) -> Destination:
    environ = _without_pip_isolation(environ)
    installing = "the environment being installed into"
    if prefix.name.startswith(_PIP_BUILD):  # pip --use-feature=venv-isolation
        creator = _venv_config(prefix).get("command", "").partition(" -m venv")[0]
        if creator:
            return Destination(Path(creator), installing, environ)
        return Destination(None, "unknown: pip's build does not say what it installs into", environ)
    if re.fullmatch(r"builds-v\d+", prefix.parent.name):
        python = _under_uv(environ, prefix, proc)
        missing = "unknown: no environment was found that uv is installing into"
        return Destination(python, installing if python else missing, environ)
    if re.match(r"(pdm-)?build-env-", prefix.name):
        return Destination(None, "unknown: this build installs into no environment", environ)
    return Destination(executable, installing, environ)


def _without_pip_isolation(environ: Mapping[str, str]) -> Mapping[str, str]:
    """pip isolates a build with variables alone, and runs it with the target's own interpreter."""
    if _PIP_BUILD not in environ.get("PYTHONPATH", ""):
        return environ
    return {k: v for k, v in environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def _venv_config(prefix: Path) -> dict[str, str]:
    try:
        lines = (prefix / "pyvenv.cfg").read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError):
        return {}
    return {key.strip(): value.strip() for key, _, value in (x.partition("=") for x in lines)}


def _under_uv(environ: Mapping[str, str], prefix: Path, proc: Path) -> Path | None:
    """uv holds <environment>/.lock open while it installs. It does not document that."""
    parent = proc / str(os.getppid())
    try:
        arguments = (parent / "cmdline").read_text(errors="replace").split("\0")
        held = [_link(descriptor) for descriptor in sorted((parent / "fd").iterdir())]
    except OSError:
        return None
    for lock in held:
        folder = lock.parent
        if lock.name == ".lock" and folder != prefix and (folder / "bin/python").exists():
            return folder
    home = _venv_config(prefix).get("home")
    system = "--system" in arguments or environ.get("UV_SYSTEM_PYTHON", "0") not in ("0", "false")
    if home and system and "pip" in arguments and {"install", "sync"} & set(arguments):
        return Path(home, "python{}.{}".format(*sys.version_info))
    return None


def _link(path: Path) -> Path:
    try:
        return path.readlink()
    except OSError:  # it was closed meanwhile
        return path
