"""Reads the headers of CUDA's fatbins and cubins."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..errors import HwconfigError
from ..runtime.versions import cuda_number
from .elf import CUDA_MACHINE, Elf, Section
from .gpu_module import GpuModule, Unread, skip_padding
from .pe import Pe

FATBIN_MAGIC = b"\x50\xed\x55\xba"

_PTX, _CUBIN, _LTO = 1, 2, 8
_HEADER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_ONE_ARCH, _FAMILY = 0x100000, 0x200000  # an entry's flags for the suffixes a and f
_ZSTD = 0x8000  # the flag of an entry that --compress-mode=size or balance packed
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_CUBIN = 2**24

# CUDA 12.8 brought this version of the cubin format for sm_100 and up, and CUDA 13 uses it for all.
_NEW_FORMAT, _NEW_FORMAT_ARCH = 8, 100


class _Entry(NamedTuple):
    kind: int
    header_size: int
    size: int
    minor: int  # of the version of PTX, or of the cubin format
    major: int
    sm: int
    flags: int


class Fatbin(Elf):
    """A standalone fatbin file, presented as the .nv_fatbin section that it is equivalent to."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file = file
        self.label = label
        self.size = file.seek(0, os.SEEK_END)
        self.machine = CUDA_MACHINE
        self.sections = [Section(".nv_fatbin", 0, 0, 0, 0, self.size, 0)]

    @property
    def arch(self) -> str:
        return "a CUDA fatbin"


def read_fatbins(file: Elf | Pe) -> list[GpuModule]:
    modules = []
    smallest: tuple[int, int] | None = None  # the size and offset of a cubin in the new format
    for start, stop in _fatbins(file):
        module = GpuModule()
        for at, entry in _entries(file, start, stop):
            _add(module, entry)
            if entry.kind == _CUBIN and entry.minor >= _NEW_FORMAT:
                place = (entry.size, at + entry.header_size)
                smallest = min(smallest or place, place)
        modules.append(module)
    if smallest:
        size, offset = smallest
        cuda = _cuda_of_embedded(file.read(offset, min(size, _MAX_CUBIN)))
        modules.append(GpuModule(cuda=cuda, names_release=bool(cuda)))
    return modules


def _fatbins(file: Elf | Pe) -> Iterator[tuple[int, int]]:
    """Where the entries of each fatbin start and stop."""
    for section in file.named(".nv_fatbin", "__nv_relfatbin"):
        at, end = section.offset, section.offset + section.size
        while at < end:
            header = file.read(at, min(_HEADER.size, end - at))
            if header[0] == 0:
                at = skip_padding(file, at, end)
                continue
            magic, header_size, size = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
            stop = at + header_size + size
            if magic != FATBIN_MAGIC or header_size < _HEADER.size or stop > end:
                raise file.corrupt(f"the fatbin at {at} is not valid")
            yield at + header_size, stop
            at = stop


def _entries(file: Elf | Pe, at: int, stop: int) -> Iterator[tuple[int, _Entry]]:
    while at < stop:
        entry = _Entry._make(_ENTRY.unpack(file.read(at, _ENTRY.size)))
        following = at + entry.header_size + entry.size
        if entry.header_size < _ENTRY.size or following > stop or not 10 <= entry.sm <= 999:
            raise file.corrupt(f"the fatbin entry at {at} is not valid")
        yield at, entry
        at = following


def _add(module: GpuModule, entry: _Entry) -> None:
    suffix = ""
    if entry.flags & _ONE_ARCH:
        suffix = "a"
    elif entry.flags & _FAMILY:
        suffix = "f"

    if entry.kind == _CUBIN:
        module.code.append(f"sm_{entry.sm}{suffix}")
        if entry.flags & _ZSTD:
            module.zstd.append(module.code[-1])
        if entry.minor >= _NEW_FORMAT and entry.sm < _NEW_FORMAT_ARCH:
            module.cuda = max(module.cuda, cuda_number(13))
    elif entry.kind == _PTX:
        module.code.append(f"compute_{entry.sm}{suffix}")
        if entry.major >= 7:
            module.ptx_toolkit = _cuda_of_ptx(entry.major, entry.minor)
            module.cuda = max(module.cuda, module.ptx_toolkit)
    elif entry.kind == _LTO:
        module.unread.append(Unread.LTO)
        module.lto.append(f"lto_{entry.sm}{suffix}")
    else:
        module.unread.append(Unread.CUDA_UNKNOWN)


def _cuda_of_ptx(major: int, minor: int) -> int:
    """The first CUDA whose driver reads this version of PTX: 8.8 came with 12.9, and so on."""
    # CUDA 12.6 kept 12.5's PTX 8.5, and there was no release 12.7, so from 8.6 on the two differ.
    if major == 8 and minor >= 6:
        minor += 1
    return cuda_number(major + 4, minor)


def _cuda_of_embedded(payload: bytes) -> int:
    """The CUDA that a fatbin's cubin names, or 0 if it cannot be read."""
    if payload.startswith(_ZSTD_MAGIC):
        from .zstd import decompress_start

        payload = decompress_start(payload, _MAX_CUBIN) or b""
    try:
        return read_cubin(Elf(io.BytesIO(payload), "a cubin")).cuda
    except HwconfigError:
        return 0


def read_cubin(elf: Elf) -> GpuModule:
    (format_version,) = elf.unpack("B", 8)
    if format_version < _NEW_FORMAT:
        sm = elf.flags & 0xFF
        one_arch = bool(elf.flags & 0x800)
        release = elf.version
    else:
        sm = elf.flags >> 8 & 0xFF
        one_arch = bool(elf.flags & 0x8)
        for section in elf.named(".nv.compat"):  # where CUDA 13 keeps it, as the first attribute
            one_arch = one_arch or elf.contents(section).startswith(b"\x02\x09\x01")
        release = 0
        for section in elf.named(".note.nv.cuinfo"):
            (release,) = elf.unpack("<H", section.offset + 28)
    if sm < 10:
        raise elf.corrupt("it names no arch")

    module = GpuModule(code=[f"sm_{sm}a" if one_arch else f"sm_{sm}"])
    if 90 <= release < 300:  # 124 is CUDA 12.4
        module.cuda, module.names_release = cuda_number(*divmod(release, 10)), True
    return module
