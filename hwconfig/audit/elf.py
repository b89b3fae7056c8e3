"""As much of ELF as an audit needs. No size or offset in a file is trusted."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..data.cpu import CPU_ARCHS
from ..errors import HwconfigError

MAGIC = b"\x7fELF"

_MAX_TABLE = 2**29  # the most that is read in one piece
_NO_BITS, _EXECUTABLE = 8, 4
_SYMBOL_TABLES, _FUNCTIONS = (2, 11), (2, 10)
_MACHINES = {190: "a CUDA cubin", 224: "an AMD GPU"}


@dataclass(frozen=True)
class Section:
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTABLE) and self.kind != _NO_BITS


class Elf:
    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file, self.label = file, label
        self._size = file.seek(0, os.SEEK_END)
        width, order = self.unpack("BB", 4)
        if self.read(0, 4) != MAGIC or width not in (1, 2) or order not in (1, 2):
            raise self.corrupt("its ELF header is not valid")
        self.wide, self.order = width == 2, "<" if order == 1 else ">"
        word = "Q" if self.wide else "I"
        header = self.unpack(f"{self.order}HHI{word * 3}I6H", 16)
        self.kind: int = header[0]
        self.machine: int = header[1]
        self.flags: int = header[6]
        self.sections = self._sections(
            f"{self.order}II{word * 4}II{word * 2}", header[5], *header[10:]
        )
        if not self.sections:
            self.read(
                header[4], header[8] * header[9]
            )  # at least its segments' table must be there

    @property
    def arch(self) -> str:
        names = [arch.name for arch in CPU_ARCHS.values() if arch.elf == self.machine]
        if "ppc64" in names:
            return "ppc64le" if self.order == "<" else "ppc64"
        return names[0] if names else _MACHINES.get(self.machine, f"ELF machine {self.machine}")

    @property
    def is_gpu_code(self) -> bool:
        return self.machine in _MACHINES

    def corrupt(self, problem: str) -> HwconfigError:
        return HwconfigError(
            f"{self.label} is truncated or corrupt: {problem}.", "Download or build it again."
        )

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size or min(offset, size) < 0:
            raise self.corrupt(f"{size} bytes at {offset} lie beyond its end, at {self._size}")
        if size > _MAX_TABLE:
            raise self.corrupt(f"it has a table of {size} bytes")
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def _sections(
        self, layout: str, start: int, size: int, count: int, names: int
    ) -> list[Section]:
        if not start:
            return []
        if size != struct.calcsize(layout):
            raise self.corrupt("its section headers have the wrong size")
        first = self.unpack(layout, start)  # it holds the counts that overflow the header
        count, names = count or first[5], first[6] if names == 0xFFFF else names
        if not names < count <= 2**20:
            raise self.corrupt("its table of sections is not valid")
        rows = list(struct.iter_unpack(layout, self.read(start, count * size)))
        text = self.read(*rows[names][4:6])
        sections = [Section(_string(text, row[0]), *row[1:7]) for row in rows]
        stored = [each for each in sections if each.kind not in (0, _NO_BITS)]
        if any(each.offset + each.size > self._size for each in stored):
            raise self.corrupt("a section lies beyond its end")
        if sum(each.size for each in stored) > self._size and not self.is_gpu_code:
            raise self.corrupt("its sections overlap")
        return sections

    def named(self, *names: str) -> list[Section]:
        return [each for each in self.sections if each.name in names and each.kind != _NO_BITS]

    def functions(self) -> Iterator[tuple[int, int, int, str]]:
        """Each function symbol of a 64-bit file: its section's index, address, size and name."""
        for table in self.sections:
            if table.kind in _SYMBOL_TABLES and self.wide and table.link < len(self.sections):
                strings = self.sections[table.link]
                text, data = (
                    self.read(strings.offset, strings.size),
                    self.read(table.offset, table.size),
                )
                rows = struct.iter_unpack(f"{self.order}IBBHQQ", data[: len(data) // 24 * 24])
                for name, info, _, section, address, size in rows:
                    if info & 0xF in _FUNCTIONS and section:
                        yield section, address, size, _string(text, name)


def _string(table: bytes, start: int) -> str:
    return table[start : start + 256].partition(b"\0")[0].decode(errors="replace")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == MAGIC


@contextlib.contextmanager
def open_elf(path: Path, label: str) -> Iterator[Elf]:
    with path.open("rb") as file:
        yield Elf(file, label)
