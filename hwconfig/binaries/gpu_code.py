"""Summarizes the GPU code in a binary, for NVIDIA and AMD alike."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..target.archs import in_order
from . import amd_code, cuda_code
from .cuda_code import Fatbin
from .elf import AMD_GPU_MACHINE, CUDA_MACHINE, Elf
from .gpu_module import GpuModule, Unread
from .pe import Pe


@dataclass(frozen=True)
class GpuCode:
    entries: Counter[str]  # how many entries hold each kind of code
    groups: Counter[tuple[str, ...]]  # how many source files were built for each set of code
    toolkit: int | None  # the oldest CUDA that wrote any of its PTX
    cuda: int | None  # the newest CUDA known to have built any of it
    names_release: bool  # a cubin names its release; otherwise only the major may be known
    unexamined: tuple[Unread, ...]  # with any of these, `code` may not be all that it holds
    zstd: tuple[str, ...]  # the machine code of which half or more is packed with zstd
    lto: tuple[str, ...]  # its LTO code, such as lto_90
    xnack_only: tuple[str, ...]  # the AMD archs whose code was all built for xnack+

    @property
    def code(self) -> tuple[str, ...]:
        return in_order(self.entries)


def read_gpu_code(file: Elf | Pe) -> GpuCode:
    """What a host binary embeds, or what a loose fatbin, cubin or AMD code object is."""
    if isinstance(file, Fatbin):
        modules = cuda_code.read_fatbins(file)
    elif isinstance(file, Elf) and file.machine == CUDA_MACHINE:
        modules = [cuda_code.read_cubin(file)]
    elif isinstance(file, Elf) and file.machine == AMD_GPU_MACHINE:
        modules = [amd_code.read_code_object(file)]
    else:
        modules = [*cuda_code.read_fatbins(file), *amd_code.read_bundles(file)]
    return _summarize(modules)


def _summarize(modules: list[GpuModule]) -> GpuCode:
    entries = Counter[str]()
    groups = Counter[tuple[str, ...]]()
    unread: set[Unread] = set()
    for module in modules:
        entries.update(module.code)
        unread.update(module.unread)
    for code, count in Counter(frozenset(module.code) for module in modules).items():
        if code:
            groups[in_order(code)] = count
    zstd = Counter(code for each in modules for code in each.zstd)
    xnack = Counter(code for each in modules for code in each.xnack)
    return GpuCode(
        entries=entries,
        groups=groups,
        toolkit=min((each.ptx_toolkit for each in modules if each.ptx_toolkit), default=None),
        cuda=max((each.cuda for each in modules if each.cuda), default=None),
        names_release=any(each.names_release for each in modules),
        unexamined=tuple(each for each in Unread if each in unread),
        zstd=in_order(code for code in zstd if 2 * zstd[code] >= entries[code]),
        lto=in_order(code for each in modules for code in each.lto),
        xnack_only=in_order(code for code in xnack if xnack[code] == entries[code]),
    )
