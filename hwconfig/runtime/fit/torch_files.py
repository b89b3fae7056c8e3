"""torch's facts, read from its files. Importing it would take seconds."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from .elf import ElfFile, section_places

# The constructor of c10::Error, with a std::string of the new ABI. A bare `__cxx11` proves nothing:
# wheels of the old ABI hold that too.
_CXX11_SYMBOL = b"_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx11"

#: What the facts are read from, within torch's folder.
TORCH_FILES = _VERSION_FILE, _C10, _CUDA_CONFIG, _PYTHON_LIBRARY, _KERNEL_PACKS = (
    "version.py",
    "lib/libc10.so",
    "include/ATen/cuda/CUDAConfig.h",
    "lib/libtorch_python.so",
    ".kpack",
)


def torch_version(folder: str | os.PathLike[str]) -> str | None:
    """The version with its local part, such as +cu130, which the package's metadata may omit."""
    return _torch_version_file(folder).get("__version__")


def read_torch_files(folder: str | os.PathLike[str]) -> dict[str, Any] | None:
    """The facts of the torch package in `folder`; None if it holds no torch.

    `archs` is what torch.cuda.get_arch_list() would give, or None where that is not known. If
    torch keeps its kernels in `device_wheels`, it is the archs of those that are installed.
    """
    values = _torch_version_file(folder)
    if "__version__" not in values:
        return None
    archs = installed = None
    if "hip" in values:
        installed = _torch_device_wheels(Path(folder))
        archs = _torch_rocm_archs(folder) if installed is None else installed
    elif "cuda" in values:
        archs = _torch_cuda_archs(folder)
    return {
        "version": values["__version__"],
        "cuda": values.get("cuda"),
        "hip": values.get("hip"),
        "xpu": "xpu" in values,
        "cxx11_abi": _torch_uses_cxx11_abi(folder),
        "archs": archs,
        "device_wheels": installed is not None,
    }


def torch_library_folders(folder: str) -> list[str]:
    """The folders of the libraries that importing this torch loads.

    AMD's own wheels hold no ROCm. Their _rocm_init.py preloads it from packages beside torch.
    """
    folders = [Path(folder, "lib")]
    if Path(folder, "_rocm_init.py").is_file():
        for package in ("_rocm_sdk_core*", "_rocm_sdk_libraries*"):
            for below in ("lib", "lib/*/lib"):
                folders += sorted(Path(folder).parent.glob(f"{package}/{below}"))
    return [str(each) for each in folders]


def torch_file(folder: str | os.PathLike[str], name: str) -> bytes:
    """The contents of one of torch's files; empty if it cannot be read."""
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read()
    except OSError:
        return b""


def _torch_version_file(folder: str | os.PathLike[str]) -> dict[str, str]:
    """The names that version.py sets to text, in lines such as `cuda: Optional[str] = '13.0'`."""
    values = {}
    for line in torch_file(folder, _VERSION_FILE).decode(errors="replace").splitlines():
        target, _, value = line.partition("=")
        value = value.strip()
        if value.startswith(("'", '"')):
            text = value.split(value[0])[1]
            if text:
                values[target.partition(":")[0].strip()] = text
    return values


def _torch_uses_cxx11_abi(folder: str | os.PathLike[str]) -> bool | None:
    library = torch_file(folder, _C10)
    if not library:
        return None
    return _CXX11_SYMBOL in library


def _torch_cuda_archs(folder: str | os.PathLike[str]) -> tuple[str, ...] | None:
    """This header records the -gencode flags of torch's own build."""
    header = torch_file(folder, _CUDA_CONFIG).decode(errors="replace")
    codes = []
    for listed in re.findall(r"\bcode=([^;\s]+)", header):
        codes += re.findall(r"(?:sm|compute)_[0-9]+[af]?", listed)
    return tuple(dict.fromkeys(codes)) or None


def _torch_device_wheels(folder: Path) -> tuple[str, ...] | None:
    """The archs whose amd-torch-device-* wheel is installed; None for a torch that needs none.

    Such a torch still lists every arch that it was built for.
    """
    kernels = list(folder.glob(f"{_KERNEL_PACKS}/*.kpack"))
    metadata = [torch_file(each, "METADATA") for each in folder.parent.glob("torch-*.dist-info")]
    if not kernels and not re.search(rb"Requires-Dist: amd.torch.device.", b"".join(metadata)):
        return None
    names = [each.name for each in (*kernels, *folder.parent.glob("amd_torch_device_*.dist-info"))]
    # The wheels for a whole family, such as gfx11 or gfx110x, hold only attention kernels.
    archs = re.findall(r"_(gfx[0-9]{1,2}[0-9a-f]{2})(?![0-9a-zA-Z])", " ".join(names))
    return tuple(sorted(set(archs)))


def _torch_rocm_archs(folder: str | os.PathLike[str]) -> tuple[str, ...] | None:
    """No header lists them. The string that get_arch_list() splits is in this library."""
    try:
        with open(os.path.join(folder, _PYTHON_LIBRARY), "rb") as file:
            elf = ElfFile(file)
            strings = elf.read(*section_places(elf)[".rodata"])
    except (OSError, ValueError, KeyError):
        return None
    if b"amdgcnspirv" in strings:  # code that the driver compiles for any GPU
        return None
    codes = []
    for text in re.findall(rb"gfx(?<![^\0]gfx)[^\0]*", strings):  # each string that starts so
        words = text.decode(errors="replace").split()
        if all(re.fullmatch(r"gfx[0-9][a-z0-9:+-]{2,}", word) for word in words):
            codes += [word.partition(":")[0] for word in words]
    return tuple(dict.fromkeys(codes)) or None
