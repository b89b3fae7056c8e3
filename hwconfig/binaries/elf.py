"""As much of ELF as an audit needs. No size or offset in a file is trusted."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..data.cpu import CPU_ARCHS
from ..errors import HwconfigError

MAGIC = b"\x7fELF"

# Kinds of file, and of machine.
RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3
CUDA_MACHINE, AMD_GPU_MACHINE = 190, 224

# Kinds of section.
SYMBOLS, RELOCATIONS, DYNAMIC, NO_BITS, DYNAMIC_SYMBOLS, INIT_ARRAY = 2, 4, 6, 8, 11, 14

_CODE_FLAG = 4
_MAX_TABLE = 2**29  # the most that is read in one piece
_MAX_SECTIONS = 2**20
_GPU_MACHINES = {CUDA_MACHINE: "a CUDA cubin", AMD_GPU_MACHINE: "an AMD GPU"}


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int  # the index of the section that holds its strings

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _CODE_FLAG) and self.kind != NO_BITS


class Elf:
    """An open ELF file. One thread may use it at a time."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file = file
        self.label = label
        self.size = file.seek(0, os.SEEK_END)
        width, order = self.unpack("BB", 4)
        if self.read(0, 4) != MAGIC or width not in (1, 2) or order not in (1, 2):
            raise self.corrupt("its ELF header is not valid")
        self.wide = width == 2
        self.order = "<" if order == 1 else ">"
        self.word = "Q" if self.wide else "I"
        header = self.unpack(f"{self.order}HHI{self.word * 3}I6H", 16)
        self.kind, self.machine, self.version, _, segments_at, sections_at, self.flags = header[:7]
        segment_size, segment_count, section_size, section_count, names_index = header[8:]
        self.sections: list[Section] = []
        if sections_at:
            self._read_sections(sections_at, section_size, section_count, names_index)
        else:
            self.read(segments_at, segment_size * segment_count)  # at least these must be there

    @property
    def arch(self) -> str:
        names = [arch.name for arch in CPU_ARCHS.values() if arch.elf == self.machine]
        if "ppc64" in names:
            return "ppc64le" if self.order == "<" else "ppc64"
        if names:
            return names[0]
        return _GPU_MACHINES.get(self.machine, f"ELF machine {self.machine}")

    @property
    def is_gpu_code(self) -> bool:
        return self.machine in _GPU_MACHINES

    def corrupt(self, problem: str) -> HwconfigError:
        return HwconfigError(
            f"{self.label} is truncated or corrupt: {problem}.", "Download or build it again."
        )

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size or offset < 0 or size < 0:
            raise self.corrupt(f"{size} bytes at {offset} lie beyond its end, at {self.size}")
        if size > _MAX_TABLE:
            raise self.corrupt(f"it has a table of {size} bytes")
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def named(self, *names: str) -> list[Section]:
        return [each for each in self.sections if each.name in names and each.kind != NO_BITS]

    def of_kind(self, *kinds: int) -> list[Section]:
        return [each for each in self.sections if each.kind in kinds]

    def contents(self, section: Section) -> bytes:
        return self.read(section.offset, section.size)

    def rows(self, section: Section, layout: str) -> Iterator[tuple[int, ...]]:
        """The entries of a table, read in pieces so that a large one takes little memory."""
        row = struct.Struct(self.order + layout)
        end = section.offset + section.size - section.size % row.size
        step = row.size * 2**14
        for start in range(section.offset, end, step):
            yield from row.iter_unpack(self.read(start, min(step, end - start)))

    def strings_of(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise self.corrupt(f"its section {section.name} has no table of strings")
        return self.sections[section.link]

    def _read_sections(self, start: int, size: int, count: int, names_index: int) -> None:
        layout = f"{self.order}II{self.word * 4}II{self.word * 2}"
        if size != struct.calcsize(layout):
            raise self.corrupt("its section headers have the wrong size")
        first = self.unpack(layout, start)  # it holds the numbers that overflow the file's header
        if count == 0:
            count = first[5]
        if names_index == 0xFFFF:
            names_index = first[6]
        if not names_index < count <= _MAX_SECTIONS:
            raise self.corrupt("its table of sections is not valid")

        rows = list(struct.iter_unpack(layout, self.read(start, count * size)))
        names = self.read(*rows[names_index][4:6])
        total = 0
        for row in rows:
            section = Section(string_at(names, row[0], limit=256), *row[1:7])
            self.sections.append(section)
            if section.kind in (0, NO_BITS) or self.is_gpu_code:
                continue  # a cubin's sections may take no room, or share it
            if section.offset + section.size > self.size:
                raise self.corrupt("a section lies beyond its end")
            total += section.size
        if total > self.size:
            raise self.corrupt("its sections overlap")


def string_at(table: bytes, start: int, limit: int = 2**14) -> str:
    end = table.find(b"\0", start, start + limit)
    if end < 0:
        end = start + limit
    return table[start:end].decode(errors="replace")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == MAGIC


@contextlib.contextmanager
def open_elf(path: Path, label: str) -> Iterator[Elf]:
    with path.open("rb") as file:
        yield Elf(file, label)
