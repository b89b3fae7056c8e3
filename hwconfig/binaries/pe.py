"""A PE file, which is Windows' format for programs, DLLs and extension modules.

No size or offset in a file is trusted.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from ..errors import HwconfigError
from .elf import Section, corrupt_file

PE_MAGIC = b"MZ"

_ARCHS = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "i686"}
_PE32, _PE32_PLUS = 0x10B, 0x20B
_EXPORTS, _IMPORTS = 0, 1  # their places among the data directories
_MAX_DLLS, _MAX_SYMBOLS = 2**10, 2**16  # the second is the format's own limit for one DLL

# The linker cuts a section's name to 8 bytes.
_FULL_NAMES = {".nv_fatb": ".nv_fatbin", "__nv_rel": "__nv_relfatbin", ".hip_fat": ".hip_fatbin"}


class Pe:
    """A PE file, with the methods of Elf that GPU code readers use. `label` is for messages."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file = file
        self.label = label
        self.size = file.seek(0, os.SEEK_END)
        (start,) = self.unpack("<I", 0x3C)
        machine, count, symbols_at, symbols, header_size, kind = self.unpack("<4xHH4xIIH2xH", start)
        if self.read(start, 4) != b"PE\0\0" or kind not in (_PE32, _PE32_PLUS):
            raise self.corrupt("its PE header is not valid")
        self.arch = _ARCHS.get(machine, f"PE machine {machine:#x}")
        self._wide = kind == _PE32_PLUS
        directories, *self._tables = self.unpack("<II4xI", start + (132 if self._wide else 116))
        del self._tables[directories:]

        self.sections = []
        table = self.read(start + 24 + header_size, 40 * count)
        for raw_name, used, address, stored, offset in struct.iter_unpack("<8sIIII16x", table):
            name = raw_name.rstrip(b"\0").decode("latin-1")
            if name.startswith("/") and name[1:].isdecimal():  # MinGW may keep a long name
                name = self._string(symbols_at + 18 * symbols + int(name[1:]))
            size = min(used or stored, stored)  # the file holds it padded, and without final zeros
            if size and offset + size > self.size:
                raise self.corrupt("a section lies beyond its end")
            name = _FULL_NAMES.get(name, name)
            self.sections.append(Section(name, 0, 0, address, offset, size, 0))
        if sum(each.size for each in self.sections) > self.size:
            raise self.corrupt("its sections overlap")

    def corrupt(self, problem: str) -> HwconfigError:
        return corrupt_file(self.label, problem)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size:
            raise self.corrupt(f"{size} bytes at {offset} lie beyond its end, at {self.size}")
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def named(self, *names: str) -> list[Section]:
        return [each for each in self.sections if each.name in names]

    def needed(self) -> tuple[str, ...]:
        """The DLLs that loading it takes, in lower case. Delay-loaded ones are not among them."""
        return tuple(dict.fromkeys(dll for dll, _ in self._imports()))

    def imported_from(self, dll: str) -> Iterator[str]:
        """The symbols that it takes from a DLL by name, and not by number."""
        layout, by_number = ("<Q", 2**63) if self._wide else ("<I", 2**31)
        for name, table in self._imports():
            if name == dll:
                for (address,) in self._entries(layout, table, _MAX_SYMBOLS):
                    if address < by_number:
                        yield self._string(self._offset(address) + 2)

    def exported(self) -> Iterator[str]:
        for directory in filter(None, self._tables[_EXPORTS:_IMPORTS]):
            count, names = self.unpack("<24xI4xI", self._offset(directory))
            if count > _MAX_SYMBOLS:
                raise self.corrupt(f"it exports {count} symbols")
            for address in self.unpack(f"<{count}I", self._offset(names)) if count else ():
                yield self._string(self._offset(address))

    def _imports(self) -> Iterator[tuple[str, int]]:
        """Each DLL's name, and the address of the table of what is taken from it."""
        for directory in filter(None, self._tables[_IMPORTS:]):
            for lookups, name, addresses in self._entries("<I8xII", directory, _MAX_DLLS):
                yield self._string(self._offset(name)).lower(), lookups or addresses

    def _entries(self, layout: str, address: int, most: int) -> Iterator[tuple[int, ...]]:
        """The entries of a table, up to the one that ends with a zero."""
        start = self._offset(address)
        for number in range(most):
            entry = self.unpack(layout, start + number * struct.calcsize(layout))
            if not entry[-1]:
                return
            yield entry
        raise self.corrupt("a table of its imports has no end")

    def _offset(self, address: int) -> int:
        for each in self.sections:
            if 0 <= address - each.address < each.size:
                return each.offset + address - each.address
        raise self.corrupt("a table points outside its sections")

    def _string(self, offset: int) -> str:
        for size in (256, 2**14):  # only a C++ symbol is ever long
            text, end, _ = self.read(offset, max(1, min(size, self.size - offset))).partition(b"\0")
            if end:
                return text.decode(errors="replace")
        raise self.corrupt("a string has no end")
