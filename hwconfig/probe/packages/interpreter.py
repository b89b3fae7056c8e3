"""Asking another environment's own interpreter where its packages are."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from inspect import getsource
from pathlib import Path

from ...errors import HwconfigError
from ...runtime.fit import finder
from ...runtime.fit.triton_cache import describe_python
from ...runtime.process import Result, run
from .environment import Environment, from_report

# Only the interpreter itself knows what its .pth files and editable installs add.
_SCRIPT = """
import sys
source, folders, *names = sys.argv[1:]
sys.path[:] = [entry for entry in sys.path if entry]
exec(source)
if folders:
    import os  # while the standard library is still on the path
    sys.path[:] = folders.split(os.pathsep)
print("\\n" + ascii(describe_modules(names)))
"""
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def inspect(
    place: Path, names: Sequence[str], environ: Mapping[str, str], origin: str
) -> Environment:
    """Another environment. `place` is an interpreter, an environment or a folder of packages."""
    python = _interpreter(place)
    result = _ask([str(python)], [], names, environ)
    report = result.report()
    if report is not None:
        return from_report(report, str(python))

    # It may be an environment of another arch, or a bare folder of packages.
    folders = _package_folders(place)
    if folders:
        report = _ask([sys.executable, "-I", "-S"], folders, names, environ).report()
    if report is None:
        raise HwconfigError(
            f"cannot list the packages of {place} (from {origin}): {_why_not(python, result)}.",
            "Name a current Python interpreter or an environment's folder instead.",
        )
    return from_report(report, sys.executable)


def describe_interpreter(python: str, environ: Mapping[str, str]) -> Result:
    """Its report is what describe_python() gives in that interpreter."""
    start = (
        "from __future__ import annotations\nimport os, sys\nsys.path[:] = filter(None, sys.path)"
    )
    end = 'print("\\n" + ascii(describe_python()))'
    return run([python, "-c", f"{start}\n{getsource(describe_python)}\n{end}"], environ)


def _why_not(python: Path, result: Result) -> str:
    if python.is_dir():
        return "the folder has no bin/python, and holds no installed packages"
    if "SyntaxError" in result.err:
        return "its Python is too old"
    return f"it {result.failure}"


def _interpreter(place: Path) -> Path:
    for relative in _INTERPRETERS:
        if (place / relative).is_file():
            return place / relative
    return place


def _package_folders(place: Path) -> list[Path]:
    folders = sorted(place.glob("lib/python3*/*-packages"))
    folders += place.glob("Lib/site-packages")
    if any(place.glob("*.dist-info")):
        folders.append(place)
    return folders


def _ask(
    python: list[str], folders: list[Path], names: Sequence[str], environ: Mapping[str, str]
) -> Result:
    path = os.pathsep.join(map(str, folders))
    return run([*python, "-c", _SCRIPT, getsource(finder), path, *names], environ)
