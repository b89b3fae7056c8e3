"""The address ranges of functions, from .eh_frame, which even a stripped library keeps."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from .elf import Elf

_FORMATS = {0x0: "<Q", 0x2: "<H", 0x3: "<I", 0x4: "<Q", 0xA: "<h", 0xB: "<i", 0xC: "<q"}
_RELATIVE = 0x10


def function_ranges(elf: Elf) -> Iterator[tuple[int, int]]:
    """Each function's address and size, for a linked x86-64 file."""
    for section in elf.named(".eh_frame"):
        try:
            yield from _ranges(elf.read(section.offset, section.size), section.address)
        except (struct.error, IndexError, KeyError, ValueError):
            raise elf.corrupt("its .eh_frame is not valid") from None


def _ranges(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    encodings: dict[int, int] = {}
    at = 0
    while at + 8 <= len(data):
        length, parent = struct.unpack_from("<II", data, at)
        if length == 0:
            at += 4
            continue
        if at + 4 + length > len(data):
            raise ValueError
        if parent == 0:
            encodings[at] = _pointer_encoding(data[at + 8 : at + 4 + length])
        else:
            encoding = encodings[at + 4 - parent]
            layout = _FORMATS[encoding & 0xF]
            start, size = struct.unpack_from(layout + layout[1], data, at + 8)
            yield start + (address + at + 8 if encoding & 0x70 == _RELATIVE else 0), size
        at += 4 + length


def _pointer_encoding(entry: bytes) -> int:
    """How the functions under a common entry write their addresses."""
    augmentation, _, rest = entry[1:].partition(b"\0")
    if not augmentation.startswith(b"z"):
        return 0
    at = 0
    for _ in range(4):  # two alignments, the return register and a length, each of 7-bit groups
        while rest[at] & 0x80:
            at += 1
        at += 1
    for letter in augmentation[1:].decode("ascii"):
        if letter == "R":
            return rest[at]
        if letter == "P":
            at += 1 + struct.calcsize(_FORMATS[rest[at] & 0xF])
        elif letter == "L":
            at += 1
    return 0
