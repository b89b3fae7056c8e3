"""As much of ELF as it takes to tell whether a binary is intact and will link."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, TypedDict

    class ElfHeader(TypedDict):
        order: str  # struct's letter for the byte order
        wide: bool
        machine: int
        segments: tuple[int, int]  # the table's offset, and its number of rows
        sections: tuple[int, int]
        names: int  # the section that holds the names of the sections

    class Linkage(TypedDict):
        abi: tuple[str, bool, int]  # only files that agree in this can be linked together
        interpreter: str
        soname: str
        needed: list[str]
        rpath: str
        runpath: str
        versions: list[str]  # the symbol versions that it defines
        needed_versions: list[tuple[str, str]]  # each with the library that must define it


def read_exactly(file: BinaryIO, offset: int, size: int) -> bytes:
    """Like all readers here, raises ValueError for a file that is not sound."""
    if offset + size > os.fstat(file.fileno()).st_size:
        raise ValueError("the file is truncated")
    file.seek(offset)
    return file.read(size)


def _elf_rows(file: BinaryIO, layout: str, offset: int, count: int = 1) -> list[Any]:
    import struct

    data = read_exactly(file, offset, struct.calcsize(layout) * count)
    return list(struct.iter_unpack(layout, data))


def _elf_string(file: BinaryIO, offset: int) -> str:
    text = b""
    while b"\0" not in text:
        read_exactly(file, offset + len(text), 0)  # seeks, and checks the offset
        piece = file.read(max(256, len(text)))
        if not piece:
            raise ValueError("a string has no end")
        text += piece
    return os.fsdecode(text.partition(b"\0")[0])


def elf_header(file: BinaryIO) -> ElfHeader:
    start = read_exactly(file, 0, 6)
    if start[:4] != b"\x7fELF":
        raise ValueError("it is not an ELF file")
    wide = start[4] == 2
    order = "<" if start[5] == 1 else ">"
    layout = "2xH12xQQ8xH2xHH" if wide else "2xH8xII8xH2xHH"
    row = _elf_rows(file, order + layout, 16)[0]
    machine, segments_at, sections_at, segments, sections, names = row
    return {
        "order": order,
        "wide": wide,
        "machine": machine,
        "segments": (segments_at, segments),
        "sections": (sections_at, sections),
        "names": names,
    }


def elf_sections(file: BinaryIO) -> dict[str, tuple[int, int]]:
    """The offset and size of each section that has bytes in the file."""
    header = elf_header(file)
    layout = "II16xQQ24x" if header["wide"] else "II8xII16x"
    rows = _elf_rows(file, header["order"] + layout, *header["sections"])
    if header["names"] >= len(rows):
        return {}
    names_at = rows[header["names"]][2]
    sections = {}
    for name, kind, offset, size in rows:
        if kind != 8:  # SHT_NOBITS
            sections[_elf_string(file, names_at + name)] = (offset, size)
    return sections


def elf_linkage(file: BinaryIO) -> Linkage:
    """What the dynamic linker reads."""
    header = elf_header(file)
    order = header["order"]
    layout = "I4xQQ8xQ16x" if header["wide"] else "III4xI12x"
    segments = _elf_rows(file, order + layout, *header["segments"])
    interpreter = ""
    entries = []
    for kind, offset, _, size in segments:
        if kind == 3:  # PT_INTERP
            interpreter = _elf_string(file, offset)
        elif kind == 2 and header["wide"]:  # PT_DYNAMIC
            entries = _elf_rows(file, order + "QQ", offset, size // 16)
        elif kind == 2:
            entries = _elf_rows(file, order + "II", offset, size // 8)
    tags: dict[int, list[int]] = {}
    for tag, value in entries:
        if tag == 0:
            break
        tags.setdefault(tag, []).append(value)

    def table(tag: int) -> int:
        """The offset of the table that a tag points to; 0 if there is none."""
        for address in tags.get(tag, ()):
            for kind, offset, start, size in segments:
                if kind == 1 and start <= address < start + size:  # PT_LOAD
                    return int(offset + address - start)
        return 0

    strings = table(5)  # DT_STRTAB

    def texts(tag: int) -> list[str]:
        return [_elf_string(file, strings + value) for value in tags.get(tag, ())]

    verdef, verneed = table(0x6FFFFFFC), table(0x6FFFFFFE)  # DT_VERDEF, DT_VERNEED
    versions = []
    for at, (auxiliary, _) in _elf_chain(file, order + "12xII", verdef):
        (name,) = _elf_rows(file, order + "I", at + auxiliary)[0]
        versions.append(_elf_string(file, strings + name))
    needed_versions = []
    for at, (owner, auxiliary, _) in _elf_chain(file, order + "4xIII", verneed):
        library = _elf_string(file, strings + owner)
        for _, (flags, name, _) in _elf_chain(file, order + "4xH2xII", at + auxiliary):
            if not flags & 2:  # VER_FLG_WEAK
                needed_versions.append((library, _elf_string(file, strings + name)))
    return {
        "abi": (order, header["wide"], header["machine"]),
        "interpreter": interpreter,
        "soname": "".join(texts(14)),
        "needed": texts(1),
        "rpath": ":".join(texts(15)),
        "runpath": ":".join(texts(29)),
        "versions": versions,
        "needed_versions": needed_versions,
    }


def _elf_chain(file: BinaryIO, layout: str, offset: int) -> list[tuple[int, Any]]:
    """The offsets and rows of a linked list. A row ends with the distance to the next."""
    rows: list[tuple[int, Any]] = []
    while offset:
        if len(rows) == 1000:
            raise ValueError("a list of versions has no end")
        row = _elf_rows(file, layout, offset)[0]
        rows.append((offset, row))
        if not row[-1]:
            break
        offset += row[-1]
    return rows
