"""Whether a binary was built for the torch that is installed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ..binaries.parts import TORCH_LIBRARY, Binary
from ..binaries.pe import Pe
from ..errors import HwconfigError
from ..runtime.fit.libraries import LinkProblem
from ..runtime.fit.torch_files import torch_version
from ..runtime.versions import release_of
from .linker import Linker

_TORCH_SYMBOL = re.compile(r"_Z(T[VIS])?NK?(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_")
_TORCH_GPU_LIBRARY = re.compile(r"(?:lib)?(?:c10|torch)_(cuda|hip|xpu)\.(?:so|dll)")
_TORCH_BUILDS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}


def preloaded_by_torch(libraries: Mapping[str, list[Path]]) -> list[str]:
    """From 2.6 on, torch loads pip's nvJitLink and NVRTC first, so that no older copy is used."""
    folder = _torch_folder(libraries, "libc10.so")
    release = folder and release_of(torch_version(folder.parent) or "")
    if not release or release < (2, 6):
        return []
    names = [name for name in libraries if name.startswith(("libnvJitLink.so", "libnvrtc.so"))]
    return [str(path) for name in names for path in libraries[name] if "nvidia" in path.parts]


def _torch_folder(libraries: Mapping[str, list[Path]], c10: str) -> Path | None:
    folders = [each.parent for each in libraries.get(c10, [])]
    return next((each for each in folders if each.parent.name == "torch"), None)


def torch_link_problem(
    binary: Binary, paths: list[Path], libraries: Mapping[str, list[Path]], linker: Linker
) -> LinkProblem | None:
    """torch's C++ symbols change with nearly every release, and with its ABI.

    `paths` holds the binary's own, then those of the package's libraries that it links.
    `libraries` are all that are installed, by file name.
    """
    path = paths[0]
    folder = _torch_folder(libraries, "c10.dll" if binary.windows_arch else "libc10.so")
    if folder is None or folder.parent in path.parents:
        return None
    torch = f"torch {torch_version(folder.parent) or 'here'}"
    for name in binary.needed:
        match = _TORCH_GPU_LIBRARY.fullmatch(name)
        if match and name not in libraries:
            build = _TORCH_BUILDS[match[1]]
            reason = f"it was built for a {build} torch: {torch} lacks {name}"
            remedy = f"Install a torch that is built for {build}, or a build for {torch}."
            return LinkProblem(reason, remedy)
    try:
        if binary.windows_arch:
            wanted = _exports_lacking(path, folder, linker)
        else:
            wanted = _symbols_lacking(paths, folder, linker)
    except (HwconfigError, OSError):
        return None  # the damaged file is reported by itself
    if not wanted:
        return None
    shortest = min(sorted(wanted), key=len)
    reason = f"it was built for another torch: {torch} lacks {shortest}"
    remedy = f"Install a build for {torch}, or build it again with no cached wheel."
    return LinkProblem(reason, remedy)


def _symbols_lacking(paths: list[Path], torch_folder: Path, linker: Linker) -> set[str]:
    path, *libraries = paths
    wanted = set(filter(_TORCH_SYMBOL.match, linker.symbols(path).undefined))
    for pattern in ("libc10*.so", "libtorch*.so"):
        libraries += sorted(torch_folder.glob(pattern))
    for library in libraries:
        if wanted:
            wanted -= linker.symbols(library).defined
    return wanted


def _exports_lacking(path: Path, torch_folder: Path, linker: Linker) -> set[str]:
    """A PE file names the DLL that each of its symbols comes from."""
    lacking: set[str] = set()
    with path.open("rb") as file:
        pe = Pe(file, "it")
        for name in filter(TORCH_LIBRARY.match, pe.needed()):
            if (torch_folder / name).exists():
                defined = linker.symbols(torch_folder / name).defined
                lacking.update(set(pe.imported_from(name)) - defined)
    return lacking
