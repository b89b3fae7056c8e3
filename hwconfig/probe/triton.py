"""Triton's facts, from its files and its own ptxas."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..data.math import MATH_FUNCTIONS
from ..data.triton import TRITON_APIS
from ..target.archs import sm_number
from ..target.frameworks import Triton
from .process import run
from .source import defined_names, literals

_LARGE = 2**20


def read_triton(
    folder: Path,
    version: str | None,
    hashes: Mapping[str, str],
    entry_points: str,
    environ: Mapping[str, str],
) -> Triton | None:
    """`hashes` is its distribution's RECORD; `entry_points` is the text of all that are there."""
    version = version or str(literals(folder / "__init__.py").get("__version__", ""))
    if not version:
        return None
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(_ptxas, folder, environ)  # it mostly waits, while the sources are read
        apis, math, files = _apis(folder), _math(folder), list(_contents(folder, hashes))
        archs, assemblers = asked.result()
    digest = hashlib.sha256(b"".join([assemblers.encode(), *files])).hexdigest()
    return Triton(version, _backends(folder, entry_points), apis, math, archs, digest)


def _apis(folder: Path) -> frozenset[str]:
    return frozenset(
        name
        for name, api in TRITON_APIS.items()
        if defined_names(folder.parent, f"triton.{api.module}").issuperset(api.names)
    )


def _math(folder: Path) -> dict[str, frozenset[str]]:
    libraries = sorted(folder.glob("language/extra/*/libdevice.py"))
    modules = [f"triton.language.extra.{path.parent.name}.libdevice" for path in libraries]
    return {
        module: frozenset(defined_names(folder.parent, module) & MATH_FUNCTIONS.keys())
        for module in modules or ["triton.language.math"]
    }


def _backends(folder: Path, entry_points: str) -> frozenset[str]:
    names = {path.parent.name for path in folder.glob("backends/*/compiler.py")}
    for section in re.findall(r"^\[triton\.backends\]\n([^\[]*)", entry_points, re.MULTILINE):
        names.update(re.findall(r"^([\w-]+)\s*=", section, re.MULTILINE))
    if (folder / "third_party/cuda").is_dir():  # Triton 2 has no folder of back ends
        names.add("nvidia")
    return frozenset(names)


def _ptxas(folder: Path, environ: Mapping[str, str]) -> tuple[frozenset[str] | None, str]:
    """The archs that Triton can assemble, and text that identifies its assemblers."""
    known: dict[str, set[str]] = {}
    identity = ""
    for name in ("ptxas", "ptxas-blackwell"):
        own = [folder / place / name for place in ("backends/nvidia/bin", "third_party/cuda/bin")]
        chosen = environ.get(f"TRITON_{name.upper().replace('-', '_')}_PATH", "")
        path = next((each for each in (Path(chosen), *own) if each.is_file()), None)
        if path is None:
            continue
        listed = re.findall(r"'(sm_\d+)'", run([str(path), "--help"], environ).out)
        if not listed:
            return None, identity
        known[name] = set(listed)
        identity += run([str(path), "--version"], environ).out if path not in own else ""
    if "ptxas" not in known:
        return None, identity
    # Where there are two, the second serves 10.0 and later.
    newer = known.get("ptxas-blackwell", known["ptxas"])
    old = {arch for arch in known["ptxas"] if (sm_number(arch) or 0) < 100}
    return frozenset(old | {arch for arch in newer if (sm_number(arch) or 0) >= 100}), identity


def _contents(folder: Path, hashes: Mapping[str, str]) -> Iterator[bytes]:
    """Triton holds hundreds of megabytes, so its large files count by their hash in RECORD."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {"__pycache__", "include"})
        for name in sorted(names):
            path = Path(parent, name)
            relative = path.relative_to(folder.parent).as_posix()
            try:
                size = path.stat().st_size
                content = path.read_bytes() if size < _LARGE else hashes.get(relative, "").encode()
            except OSError:
                continue
            yield f"{relative}\0{size}\0".encode(errors="replace") + content


def cache_fault(environ: Mapping[str, str]) -> str | None:
    """Triton writes shared objects into its cache, and then loads them from there."""
    home = Path(environ.get("TRITON_HOME") or environ.get("HOME") or "/")
    folder = Path(environ.get("TRITON_CACHE_DIR") or home / ".triton/cache").absolute()
    existing = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    if hasattr(os, "ST_NOEXEC") and os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return f"{folder} is on a noexec mount"
    return None if os.access(existing, os.W_OK) else f"{folder} cannot be written"
