"""The functions of a linked x86-64 file, and what each refers to. Tables are read on demand."""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from ..runtime.fit.elf import string_at
from .eh_frame import FunctionIndex, function_ranges
from .elf import DYNAMIC, DYNAMIC_SYMBOLS, FUNCTION, IFUNC, NO_BITS, RELOCATIONS, Elf, Section
from .linking import FunctionSymbols

_RELATIVE, _IRELATIVE = 8, 37  # kinds of relocation
_WRITABLE, _ALLOCATED = 1, 2  # flags of a section
_RELATIVE_COUNT = 0x6FFFFFF9  # a tag of the dynamic section
_SMALL_CODE = 2**20
_STUB_SIZE, _ROW_SIZE = 16, 24


class References:
    """Functions are known by the addresses at which they start."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.index = FunctionIndex(elf)
        self.code = [each for each in elf.sections if each.is_code]
        self.code_size = sum(each.size for each in self.code)
        # .tbss takes no room, so it overlaps the next section.
        loaded = [each for each in elf.sections if each.flags & _ALLOCATED and each.name != ".tbss"]
        self._loaded = sorted(loaded, key=lambda each: -each.size)
        self._targets: dict[int, frozenset[int]] = {}
        self._followed: dict[int, int | str] = {}
        self._names = b""
        self._symbols: list[tuple[int, ...]] = []  # the dynamic ones
        for table in elf.of_kind(DYNAMIC_SYMBOLS)[:1]:
            self._names = elf.contents(elf.strings_of(table))
            self._symbols = list(elf.rows(table, "IBxHQ8x"))

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The size of every function."""
        named = itertools.chain(*FunctionSymbols(self.elf).ranges.values())
        return {at: size for at, size in named if size} | dict(function_ranges(self.elf))

    @cached_property
    def imports(self) -> dict[int, str]:
        """The names of the undefined dynamic symbols, by their numbers."""
        rows = enumerate(self._symbols)
        return {n: string_at(self._names, name) for n, (name, _, section, _) in rows if not section}

    def init_functions(self) -> list[int]:
        """The functions through which Python imports the file."""
        if b"PyInit_" not in self._names:
            return []
        return [
            at
            for name, info, section, at in self._symbols
            if section
            and info & 0xF in (FUNCTION, IFUNC)
            and self._names.startswith(b"PyInit_", name)
        ]

    @cached_property
    def resolvers(self) -> set[int]:
        """The functions that choose the code of an ifunc."""
        found = {at for _, info, section, at in self._symbols if section and info & 0xF == IFUNC}
        return found | {
            at for kind, _, at in self._other_relocations.values() if kind == _IRELATIVE
        }

    def dynamic_values(self, wanted: int) -> list[int]:
        """The values of one tag in the dynamic section."""
        tables = [self.elf.rows(section, "QQ") for section in self.elf.of_kind(DYNAMIC)]
        return [value for tag, value in itertools.chain(*tables) if tag == wanted]

    @cached_property
    def _sorted_relocations(self) -> range:
        """The offsets of the relative relocations. They are most, and linkers sort them first."""
        for section in self.elf.named(".rela.dyn"):
            size = min(sum(self.dynamic_values(_RELATIVE_COUNT)) * _ROW_SIZE, section.size)
            return range(section.offset, section.offset + size, _ROW_SIZE)
        return range(0)

    @cached_property
    def _other_relocations(self) -> dict[int, tuple[int, ...]]:
        found = {}
        for section in self.elf.of_kind(RELOCATIONS):
            skipped = len(self._sorted_relocations) * _ROW_SIZE * (section.name == ".rela.dyn")
            rest = section._replace(offset=section.offset + skipped, size=section.size - skipped)
            if section.flags & _ALLOCATED and rest.size > 0:
                found.update({row[0]: row[1:] for row in self.elf.rows(rest, "QIIq")})
        return found

    def _relocation(self, address: int) -> tuple[int, ...]:
        """The kind, the symbol and the addend of the relocation that fills in an address."""
        if address in self._other_relocations:
            return self._other_relocations[address]
        rows = self._sorted_relocations
        number = bisect_left(rows, address, key=lambda at: self.elf.unpack("<Q", at)[0])
        row = self.elf.unpack("<QIIq", rows[number]) if number < len(rows) else (-1,)
        return row[1:] if row[0] == address else (0, 0, 0)

    def pointer_at(self, address: int) -> int:
        """What the dynamic linker stores at an address, or 0 if that is not in this file."""
        kind, symbol, addend = self._relocation(address)
        if kind in (_RELATIVE, _IRELATIVE):
            return addend
        if 0 < symbol < len(self._symbols) and self._symbols[symbol][2]:
            return self._symbols[symbol][3] + addend
        return 0

    def follow(self, address: int) -> int | str:
        """Looks through the PLT and the GOT. Something in another file is given by its name."""
        if address not in self._followed:
            self._followed[address] = self._follow(address)
        return self._followed[address]

    def _follow(self, address: int) -> int | str:
        section = self._section_at(address)
        if section is None:
            return ""
        if section.name.startswith((".plt", ".iplt")):
            slots = _operands(self.bytes_at(address, _STUB_SIZE), address)
            address = slots[0] if slots else 0
        elif not section.name.startswith(".got"):
            return address
        _, symbol, _ = self._relocation(address)
        return self.pointer_at(address) or self.imports.get(symbol, "")

    def bytes_at(self, address: int, size: int) -> bytes:
        section = self._section_at(address)
        if section is None or section.kind == NO_BITS:
            return b""
        offset = address - section.address
        return self.elf.read(section.offset + offset, min(size, section.size - offset))

    def body(self, function: int) -> bytes:
        """Returns a function's code. In a large file, code with no frame is skipped for speed."""
        found = self.index.around(function)
        if found is None and (not self.index or self.code_size <= _SMALL_CODE):
            found = function, self.sizes.get(function, 0)
        start, size = found or (function, 0)
        return self.bytes_at(function, size) if start == function else b""

    def is_code(self, address: int) -> bool:
        section = self._section_at(address)
        return section is not None and section.is_code

    def is_variable(self, address: int) -> bool:
        section = self._section_at(address)
        return section is not None and bool(section.flags & _WRITABLE)

    def operands(self, function: int) -> set[int]:
        return set(_operands(self.body(function), function))

    def targets(self, function: int) -> frozenset[int]:
        """All in this file that a function calls, reads, writes or takes the address of."""
        if function not in self._targets:
            followed = map(self.follow, self.operands(function))
            self._targets[function] = frozenset(each for each in followed if isinstance(each, int))
        return self._targets[function]

    def reachable(self, functions: Iterable[int]) -> set[int]:
        """These functions, and all that they lead to."""
        found = set(functions)
        queue = list(found)
        for function in queue:
            added = set(filter(self.is_code, self.targets(function) - found))
            found |= added
            queue += added
        return found

    def _section_at(self, address: int) -> Section | None:
        for section in self._loaded:
            if 0 <= address - section.address < section.size:
                return section
        return None


def _operands(code: bytes, start: int) -> list[int]:
    """The addresses that some code refers to, except for jumps within that code."""
    if not code:
        return []
    from iced_x86 import Decoder

    found = []
    for instruction in Decoder(64, code, ip=start):
        target = instruction.near_branch_target
        if instruction.is_ip_rel_memory_operand:
            found.append(instruction.ip_rel_memory_address)
        elif target and not start <= target < start + len(code):
            found.append(target)
    return found
