"""A Python environment: where its packages are, asked of its own interpreter, importing none."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import HwconfigError
from .process import run

# Only the interpreter itself knows what its .pth files and editable installs add.
_SCRIPT = """
import sys
folders, names = sys.argv[1], sys.argv[2:]
sys.path[:] = [entry for entry in sys.path if entry]
import importlib.util, os
if folders:
    sys.path[:] = folders.split(os.pathsep)
found = {}
for name in names:
    try:
        spec = importlib.util.find_spec(name)
    except Exception:
        continue
    if spec:
        places = list(spec.submodule_search_locations or [spec.origin])
        found[name] = (places, spec.origin not in (None, "namespace"))
report = {"path": sys.path, "found": found, "version": tuple(sys.version_info[:3])}
print("\\n" + ascii(report))
"""


@dataclass(frozen=True)
class Module:
    places: tuple[Path, ...]  # its folders, or its one file
    regular: bool  # false for a bare folder, which Python would import as a namespace package


@dataclass(frozen=True)
class Environment:
    path: tuple[Path, ...]
    modules: Mapping[str, Module]
    version: tuple[int, ...]
    python: str


def inspect(
    place: Path, names: Sequence[str], environ: Mapping[str, str], origin: str
) -> Environment:
    """`place` is an interpreter or an environment's folder; `names` are top-level import names."""
    candidates = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
    python = next((place / c for c in candidates if (place / c).is_file()), place)
    result = run([str(python), "-c", _SCRIPT, "", *names], environ)
    report = result.report()
    folders = [
        *sorted(place.glob("lib/python3*/*-packages")),
        *place.glob("Lib/site-packages"),
        *([place] if any(place.glob("*.dist-info")) else []),
    ]
    if report is None and folders:  # an environment of another arch, or a bare folder of packages
        listed = os.pathsep.join(map(str, folders))
        report = run([sys.executable, "-I", "-S", "-c", _SCRIPT, listed, *names], environ).report()
        python = Path(sys.executable)
    if report is None:
        raise HwconfigError(
            f"cannot list the packages of {place} (from {origin}): it {result.failure}.",
            "Set HWCONFIG_PYTHON to a Python interpreter or to an environment's folder.",
        )
    modules = {
        name: Module(tuple(Path(each) for each in places if each), regular)
        for name, (places, regular) in report["found"].items()
    }
    return Environment(tuple(map(Path, report["path"])), modules, report["version"], str(python))
