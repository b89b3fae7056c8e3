"""The GPU code in a binary: CUDA's fatbins and AMD's offload bundles. Only headers are read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ..target.archs import in_order
from .elf import Elf, Section

_FATBIN = 0xBA55ED50
_KINDS = {1: "compute", 2: "sm"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_BUNDLE, _COMPRESSED_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"


@dataclass(frozen=True)
class GpuCode:
    entries: Counter[str]  # how many entries hold each kind of code
    groups: Counter[tuple[str, ...]]  # how many source files were built for each set of code
    toolkit: int | None  # the oldest CUDA that wrote any of its PTX
    unexamined: tuple[str, ...]

    @property
    def code(self) -> tuple[str, ...]:
        return in_order(self.entries)


def read_gpu_code(elf: Elf) -> GpuCode:
    entries, groups = Counter[str](), Counter[tuple[str, ...]]()
    toolkits: set[int] = set()
    unexamined: set[str] = set()
    containers = [
        *(
            _fatbins(elf, s, toolkits, unexamined)
            for s in elf.named(".nv_fatbin", "__nv_relfatbin")
        ),
        *(_bundles(elf, section, unexamined) for section in elf.named(".hip_fatbin")),
    ]
    for group in (group for container in containers for group in container if group):
        entries.update(group)
        groups[in_order(group)] += 1
    return GpuCode(entries, groups, min(toolkits, default=None), tuple(sorted(unexamined)))


def _past_padding(elf: Elf, at: int, end: int) -> int:
    size = 64
    while at < end:
        chunk = elf.read(at, min(size, end - at))
        rest = chunk.lstrip(b"\0")
        at, size = at + len(chunk) - len(rest), min(size * 4, 2**20)
        if rest:
            break
    return at


def _fatbins(
    elf: Elf, section: Section, toolkits: set[int], unexamined: set[str]
) -> Iterator[list[str]]:
    at, end = section.offset, section.offset + section.size
    while (at := _past_padding(elf, at, end)) < end:
        magic, _, header, size = elf.unpack("<IHHQ", at)
        stop = at + header + size
        if magic != _FATBIN or header < 16 or stop > end:
            raise elf.corrupt(f"the fatbin at {at} is not valid")
        at, group = at + header, []
        while at < stop:
            kind, _, header, size, minor, major, number, flags = elf.unpack("<HHIQ8xHHI8xQ", at)
            if header < 48 or at + header + size > stop or not 10 <= number <= 999:
                raise elf.corrupt(f"the fatbin entry at {at} is not valid")
            suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
            if kind in _KINDS:
                group.append(f"{_KINDS[kind]}_{number}{suffix}")
            else:
                unexamined.add(
                    "LTO code, which is linked at run time"
                    if kind == 8
                    else "fatbin entries of an unknown kind"
                )
            if kind == 1 and major >= 7:  # PTX ISA 8.8 came with CUDA 12.9, and so on
                toolkits.add(_toolkit_of(major, minor))
            at += header + size
        yield group


def _toolkit_of(major: int, minor: int) -> int:
    """The first CUDA whose driver reads this version of PTX."""
    # CUDA 12.6 kept 12.5's PTX 8.5, and there was no release 12.7, so from 8.6 on the two differ.
    return (major + 4) * 1000 + (minor + (major == 8 and minor >= 6)) * 10


def _bundles(elf: Elf, section: Section, unexamined: set[str]) -> Iterator[list[str]]:
    at, end = section.offset, section.offset + section.size
    while (at := _past_padding(elf, at, end)) < end:
        start = elf.read(at, min(len(_BUNDLE), end - at))
        if start.startswith(_COMPRESSED_BUNDLE):
            unexamined.add("compressed AMD code objects")
            return
        (count,) = elf.unpack("<Q", at + len(_BUNDLE))
        if start != _BUNDLE or count > 1024:
            raise elf.corrupt(f"the offload bundle at {at} is not valid")
        cursor = stop = at + len(_BUNDLE) + 8
        group = []
        for _ in range(count):
            offset, size, length = elf.unpack("<QQQ", cursor)
            if length > 1024 or at + offset + size > end:
                raise elf.corrupt(f"the offload bundle at {at} is not valid")
            target = elf.read(cursor + 24, length).decode(errors="replace")
            if match := re.search(r"-(gfx[0-9]{1,2}[0-9a-f]{2})(:|$)", target):
                group.append(match[1])
            elif not target.startswith("host"):
                unexamined.add("AMD code objects for a generic or unknown target")
            cursor += 24 + length
            stop = max(stop, cursor, at + offset + size)
        at = stop
        yield group
