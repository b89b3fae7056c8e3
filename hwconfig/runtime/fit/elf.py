"""The reader of ELF files: their header, their sections and what the dynamic linker reads.

No size or offset in a file is trusted. binaries/ adds the parts that a package does not need.
"""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

ELF_MAGIC = b"\x7fELF"
SHT_NOBITS = 8  # a section that has no bytes in the file

_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _PT_GNU_STACK = 1, 2, 3, 0x6474E551
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 14, 15, 29
_DT_VERDEF, _DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE

# On x86, s390, 32-bit Arm and x86-64, glibc takes a missing PT_GNU_STACK for an executable one.
_EXECUTABLE_STACK_MACHINES = (3, 22, 40, 62)
STACK_REASON = "asks for an executable stack, which glibc 2.41 and later refuse"
STACK_REMEDY = (
    "Use a build that was linked with -Wl,-z,noexecstack, run `patchelf --clear-execstack` on the"
    " file, or set GLIBC_TUNABLES=glibc.rtld.execstack=2."
)


class SectionHeader(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int  # the index of the section that holds its strings


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int  # in the file


class Links(NamedTuple):
    """What a binary asks of the dynamic linker."""

    abi: tuple[str, bool, int] | None = None  # only files that agree in this can be linked
    interpreter: str = ""
    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: str = ""  # as written, with $ORIGIN in it
    runpath: str = ""
    versions: tuple[str, ...] = ()  # the symbol versions that it defines
    needed_versions: tuple[tuple[str, str], ...] = ()  # each after the library that must define it
    executable_stack: bool = False
    string_table: tuple[int, int] = (0, 0)  # the offset and size of the table with these names


class ElfFile:
    """An open ELF file with its header. One thread may use it at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        width, order = self.unpack("BB", 4)
        if self.read(0, 4) != ELF_MAGIC or width not in (1, 2) or order not in (1, 2):
            raise self.corrupt("its ELF header is not valid")
        self.wide = width == 2
        self.order = "<" if order == 1 else ">"  # as struct writes it
        self.word = "Q" if self.wide else "I"
        header = self.unpack(f"{self.order}HHI{self.word * 3}I6H", 16)
        self.kind, self.machine, self.version, _, segments_at, sections_at, self.flags = header[:7]
        # Each table has an offset, the size of one entry and the number of entries.
        self.segment_table = (segments_at, header[8], header[9])
        self.section_table = (sections_at, header[10], header[11])
        self.names_index = header[12]  # the section that holds the names of the sections

    def corrupt(self, problem: str) -> Exception:
        """The error that every reader raises for a damaged file."""
        return ValueError(problem)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self.size or offset < 0 or size < 0:
            raise self.corrupt(f"{size} bytes at {offset} lie beyond its end, at {self.size}")
        if size > 2**29:
            raise self.corrupt(f"it has a table of {size} bytes")
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def table(self, layout: str, offset: int, size: int) -> Iterator[tuple[int, ...]]:
        """The entries of a table, read in pieces so that a large one takes little memory."""
        row = struct.Struct(self.order + layout)
        end = offset + size - size % row.size
        step = row.size * 2**14
        for start in range(offset, end, step):
            yield from row.iter_unpack(self.read(start, min(step, end - start)))


def string_at(table: bytes, start: int, limit: int = 2**14) -> str:
    end = table.find(b"\0", start, start + limit)
    if end < 0:
        end = start + limit
    return table[start:end].decode(errors="replace")


def section_headers(elf: ElfFile) -> list[SectionHeader]:
    start, size, count = elf.section_table
    if not start:
        return []
    layout = f"{elf.order}II{elf.word * 4}II{elf.word * 2}"
    if size != struct.calcsize(layout):
        raise elf.corrupt("its section headers have the wrong size")
    first = elf.unpack(layout, start)  # it holds the numbers that overflow the file's header
    count = count or first[5]
    names_index = first[6] if elf.names_index == 0xFFFF else elf.names_index
    if not names_index < count <= 2**20:
        raise elf.corrupt("its table of sections is not valid")
    rows = list(struct.iter_unpack(layout, elf.read(start, count * size)))
    names = elf.read(*rows[names_index][4:6])
    return [SectionHeader(string_at(names, row[0], limit=256), *row[1:7]) for row in rows]


def section_places(elf: ElfFile) -> dict[str, tuple[int, int]]:
    """The offset and size of each section that has bytes in the file, by name."""
    stored = [each for each in section_headers(elf) if each.kind != SHT_NOBITS]
    return {each.name: (each.offset, each.size) for each in stored}


def _elf_segments(elf: ElfFile) -> list[_Segment]:
    start, size, count = elf.segment_table
    layout = "IIQQ8xQ16x" if elf.wide else "III4xI4xI4x"
    if count and size != struct.calcsize(elf.order + layout):
        raise elf.corrupt("its program headers have the wrong size")
    rows = elf.table(layout, start, size * count)
    if elf.wide:
        return [_Segment(*row) for row in rows]
    return [_Segment(row[0], row[4], *row[1:4]) for row in rows]  # here the flags come last


def dynamic_links(elf: ElfFile, with_versions: bool) -> Links:
    """Like the dynamic linker, this reads only segments, so it needs no table of sections.

    Reading the symbol versions takes most of the time, so a caller may leave them out.
    """
    segments = _elf_segments(elf)
    by_kind = {each.kind: each for each in segments}
    tags: dict[int, list[int]] = {}
    if _PT_DYNAMIC in by_kind:
        dynamic = by_kind[_PT_DYNAMIC]
        for tag, value in elf.table(elf.word * 2, dynamic.offset, min(dynamic.size, 2**17)):
            if tag == 0:
                break
            tags.setdefault(tag, []).append(value)

    def offset_of(tag: int) -> int:
        """Where the table that a tag points to lies in the file; 0 if there is no such tag."""
        for address in tags.get(tag, ()):
            for each in segments:
                if each.kind == _PT_LOAD and 0 <= address - each.address < each.size:
                    return each.offset + address - each.address
            raise elf.corrupt("its dynamic section points outside its segments")
        return 0

    strings = offset_of(_DT_STRTAB)

    def texts(tag: int) -> list[str]:
        return [_elf_string(elf, strings + value) for value in tags.get(tag, ())]

    interpreter = ""
    if _PT_INTERP in by_kind:
        interpreter = _elf_string(elf, by_kind[_PT_INTERP].offset)
    executable_stack = elf.machine in _EXECUTABLE_STACK_MACHINES
    if _PT_GNU_STACK in by_kind:
        executable_stack = bool(by_kind[_PT_GNU_STACK].flags & 1)  # PF_X
    links = Links(
        abi=(elf.order, elf.wide, elf.machine),
        interpreter=interpreter,
        soname="".join(texts(_DT_SONAME)),
        needed=tuple(texts(_DT_NEEDED)),
        rpath=":".join(texts(_DT_RPATH)),
        runpath=":".join(texts(_DT_RUNPATH)),
        executable_stack=executable_stack,
        string_table=(strings, tags.get(_DT_STRSZ, [0])[0]),
    )
    if not with_versions:
        return links
    return links._replace(
        versions=tuple(_defined_versions(elf, offset_of(_DT_VERDEF), strings)),
        needed_versions=tuple(_needed_versions(elf, offset_of(_DT_VERNEED), strings)),
    )


def _defined_versions(elf: ElfFile, start: int, strings: int) -> Iterator[str]:
    for at, (auxiliary, _) in _elf_chain(elf, "12xII", start):
        (name,) = elf.unpack(elf.order + "I", at + auxiliary)
        yield _elf_string(elf, strings + name)


def _needed_versions(elf: ElfFile, start: int, strings: int) -> Iterator[tuple[str, str]]:
    for at, (owner, auxiliary, _) in _elf_chain(elf, "4xIII", start):
        library = _elf_string(elf, strings + owner)
        for _, (flags, name, _) in _elf_chain(elf, "4xH2xII", at + auxiliary):
            if not flags & 2:  # VER_FLG_WEAK
                yield library, _elf_string(elf, strings + name)


def _elf_chain(elf: ElfFile, layout: str, offset: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The offsets and entries of a linked list. An entry ends with the distance to the next."""
    for _ in range(1000):
        if not offset:
            return
        row = elf.unpack(elf.order + layout, offset)
        yield offset, row
        offset = offset + row[-1] if row[-1] else 0
    raise elf.corrupt("a list of its symbol versions has no end")


def _elf_string(elf: ElfFile, offset: int) -> str:
    for size in (256, 2**16):  # only a search path is ever long
        text, end, _ = elf.read(offset, max(1, min(size, elf.size - offset))).partition(b"\0")
        if end:
            return os.fsdecode(text)
    raise elf.corrupt("a string has no end")
