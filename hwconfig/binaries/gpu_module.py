"""The types shared by the readers of CUDA's and AMD's formats. Both read only headers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from .elf import Elf
from .pe import Pe


class Unread(Enum):
    """GPU code that is not listed among a file's archs. The value names it for a message."""

    LTO = "LTO code, which is linked at run time"
    CUDA_UNKNOWN = "fatbin entries of an unknown kind"
    SPIRV = "SPIR-V, which ROCm compiles at run time"
    AMD_COMPRESSED = "compressed AMD code objects, which cannot be read without libzstd"
    AMD_UNKNOWN = "AMD code objects of an unknown target or format"

    @property
    def vendor(self) -> str:
        if self in (Unread.LTO, Unread.CUDA_UNKNOWN):
            return "nvidia"
        return "amd"


@dataclass
class GpuModule:
    """One source file's code, for each arch that it was built for."""

    code: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    ptx_toolkit: int = 0  # the first CUDA whose driver reads its PTX
    cuda: int = 0  # it was built by this CUDA, or a newer one
    names_release: bool = False  # a cubin says that it is that very release
    zstd: list[str] = field(default_factory=list)  # the cubins in `code` that are packed with zstd
    lto: list[str] = field(default_factory=list)  # such as lto_90
    xnack: list[str] = field(default_factory=list)  # those of `code` that were built for xnack+


def skip_padding(file: Elf | Pe, at: int, end: int) -> int:
    size = 64
    while at < end:
        chunk = file.read(at, min(size, end - at))
        rest = chunk.lstrip(b"\0")
        at += len(chunk) - len(rest)
        if rest:
            break
        size = min(size * 4, 2**20)
    return at
