"""The address ranges of functions, from .eh_frame, which even a stripped library keeps."""

from __future__ import annotations

import struct
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator

from .elf import Elf

_FORMATS = {0x0: "<Q", 0x2: "<H", 0x3: "<I", 0x4: "<Q", 0xA: "<h", 0xB: "<i", 0xC: "<q"}
_RELATIVE = 0x10
_USUAL_INDEX = b"\x01\x1b\x03\x3b"  # version 1, and 32-bit numbers throughout


def function_ranges(elf: Elf) -> Iterator[tuple[int, int]]:
    """Each function's address and size, for a linked x86-64 file."""
    for section in elf.named(".eh_frame"):
        try:
            yield from _ranges(elf.contents(section), section.address)
        except (struct.error, IndexError, KeyError, ValueError):
            raise elf.corrupt("its .eh_frame is not valid") from None


class FunctionIndex:
    """Finds a function by address in the linker's sorted table, without reading all of them."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._base = 0
        table = array("i")
        for section in elf.named(".eh_frame_hdr")[:1]:
            data = elf.contents(section)
            if data.startswith(_USUAL_INDEX):
                self._base = section.address
                table.frombytes(data[12 : 12 + (len(data) - 12) // 8 * 8])
        if sys.byteorder == "big":
            table.byteswap()
        self._starts, self._frames = table[0::2], table[1::2]
        self._section = next(iter(elf.named(".eh_frame")), None)
        self._sizes: dict[int, int] = {}  # of the functions that were asked for, by address

    def __len__(self) -> int:
        return len(self._starts)

    def around(self, address: int) -> tuple[int, int] | None:
        """The address and size of the function that holds an address."""
        position = bisect_right(self._starts, address - self._base) - 1
        if position < 0 or self._section is None:
            return None
        start = self._base + self._starts[position]
        if start not in self._sizes:
            frame = self._base + self._frames[position]
            at = self._section.offset + frame - self._section.address
            # The usual frame names its function by a 32-bit distance, and the size follows.
            distance, size = self._elf.unpack("<ii", at + 8)
            self._sizes[start] = size if frame + 8 + distance == start else 0
        size = self._sizes[start]
        return (start, size) if address < start + size else None


def _ranges(data: bytes, address: int) -> Iterator[tuple[int, int]]:
    encodings: dict[int, int] = {}
    at = 0
    while at + 8 <= len(data):
        length, parent = struct.unpack_from("<II", data, at)
        if at + 4 + length > len(data):
            raise ValueError
        if length and parent == 0:
            encodings[at] = _pointer_encoding(data[at + 8 : at + 4 + length])
        elif length:
            encoding = encodings[at + 4 - parent]
            layout = _FORMATS[encoding & 0xF]
            start, size = struct.unpack_from(layout + layout[1], data, at + 8)
            if encoding & 0x70 == _RELATIVE:
                start += address + at + 8
            yield start, size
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
