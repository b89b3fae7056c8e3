"""Triton's facts, from its files and its own ptxas."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ...data.triton import MATH_FALLBACKS, TRITON_APIS
from ...runtime.fit.triton_files import triton_digest
from ...target.frameworks import Triton
from .ptxas import PtxasProbe
from .source import defined_names, literals


def read_triton(
    folder: Path,
    version: str | None,
    entry_points: str,
    environ: Mapping[str, str],
) -> Triton | None:
    """`entry_points` is the text of all the entry_points.txt files in its environment."""
    version = version or str(literals(folder / "__init__.py").get("__version__", ""))
    if not version:
        return None
    ptxas = PtxasProbe(folder, environ)
    apis = _apis(folder)
    math = _math(folder)
    digest = triton_digest(folder, environ)
    assembled = ptxas.archs()
    archs, ptxas_cuda = None, {}
    if assembled is not None:
        archs = frozenset(assembled)
        ptxas_cuda = {arch: cuda for arch, cuda in assembled.items() if cuda}
    return Triton(
        version=version,
        backends=_backends(folder, entry_points),
        apis=apis,
        math=math,
        archs=archs,
        digest=digest,
        ptxas_cuda=ptxas_cuda,
    )


def _apis(folder: Path) -> frozenset[str]:
    found = set()
    for name, api in TRITON_APIS.items():
        if defined_names(folder.parent, f"triton.{api.module}").issuperset(api.names):
            found.add(name)
    return frozenset(found)


def _math(folder: Path) -> dict[str, frozenset[str]]:
    libraries = sorted(folder.glob("language/extra/*/libdevice.py"))
    modules = [f"triton.language.extra.{path.parent.name}.libdevice" for path in libraries]
    found = {}
    for module in modules or ["triton.language.math"]:  # the second is Triton 2's
        found[module] = frozenset(defined_names(folder.parent, module) & set(MATH_FALLBACKS))
    return found


def _backends(folder: Path, entry_points: str) -> frozenset[str]:
    names = {path.parent.name for path in folder.glob("backends/*/compiler.py")}
    for section in re.findall(r"^\[triton\.backends\]\n([^\[]*)", entry_points, re.MULTILINE):
        names.update(re.findall(r"^([\w-]+)\s*=", section, re.MULTILINE))
    if (folder / "third_party/cuda").is_dir():  # Triton 2 has no folder of back ends
        names.add("nvidia")
    return frozenset(names)
