"""Which functions and data each function of an x86-64 binary refers to."""

from __future__ import annotations

from collections.abc import Iterable

from .eh_frame import function_ranges
from .elf import DYNAMIC_SYMBOLS, NO_BITS, RELOCATIONS, Elf, Section
from .linking import all_symbols

_RELATIVE, _IRELATIVE = 8, 37  # kinds of relocation
_IFUNC = 10  # a kind of symbol
_WRITABLE, _ALLOCATED = 1, 2  # flags of a section
_STUB_SIZE = 16


class References:
    """Functions are known by the addresses at which they start."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._targets: dict[int, frozenset[int]] = {}
        self.sizes = dict(function_ranges(elf))
        self.names: dict[int, str] = {}
        self.resolvers: set[int] = set()  # of ifuncs
        for symbol in all_symbols(elf):
            if symbol.section:
                self.names[symbol.address] = symbol.name
            if symbol.is_function and symbol.size:
                self.sizes.setdefault(symbol.address, symbol.size)
            if symbol.is_function and symbol.kind == _IFUNC:
                self.resolvers.add(symbol.address)
        self.pointers: dict[int, int] = {}  # what the dynamic linker stores at each address
        self._read_relocations()

    def _read_relocations(self) -> None:
        values = []
        for table in self._elf.of_kind(DYNAMIC_SYMBOLS):
            values = [value for (value,) in self._elf.rows(table, "8xQ8x")]
        for section in self._elf.of_kind(RELOCATIONS):
            if not section.flags & _ALLOCATED:
                continue
            for address, kind, symbol, addend in self._elf.rows(section, "QIIq"):
                if kind == _IRELATIVE:
                    self.resolvers.add(addend)
                if kind in (_RELATIVE, _IRELATIVE):
                    self.pointers[address] = addend
                elif symbol < len(values) and values[symbol]:
                    self.pointers[address] = values[symbol] + addend

    def bytes_at(self, address: int, size: int) -> bytes:
        section = self._section_at(address)
        if section is None or section.kind == NO_BITS:
            return b""
        offset = address - section.address
        return self._elf.read(section.offset + offset, min(size, section.size - offset))

    def body(self, function: int) -> bytes:
        return self.bytes_at(function, self.sizes.get(function, 0))

    def is_variable(self, address: int) -> bool:
        section = self._section_at(address)
        return section is not None and bool(section.flags & _WRITABLE)

    def targets(self, function: int) -> frozenset[int]:
        """All that a function calls, reads, writes or takes the address of."""
        if function not in self._targets:
            operands = set(_operands(self.body(function), function))
            self._targets[function] = frozenset(map(self._follow, operands)) - {0}
        return self._targets[function]

    def reachable(self, functions: Iterable[int]) -> set[int]:
        """These functions, and all that they lead to."""
        found = set(functions)
        queue = list(found)
        for function in queue:
            for target in self.targets(function):
                if target in self.sizes and target not in found:
                    found.add(target)
                    queue.append(target)
        return found

    def _follow(self, address: int) -> int:
        """Looks through the PLT and the GOT. 0 stands for something in another file."""
        section = self._section_at(address)
        if section is None:
            return 0
        if section.name.startswith((".plt", ".iplt")):
            slots = _operands(self.bytes_at(address, _STUB_SIZE), address)
            return self.pointers.get(slots[0], 0) if slots else 0
        if section.name.startswith(".got"):
            return self.pointers.get(address, 0)
        return address

    def _section_at(self, address: int) -> Section | None:
        for section in self._elf.sections:
            # .tbss takes no room, so it overlaps the next section.
            is_loaded = section.flags & _ALLOCATED and section.name != ".tbss"
            if is_loaded and 0 <= address - section.address < section.size:
                return section
        return None


def _operands(code: bytes, start: int) -> list[int]:
    """The addresses that some code names, but for its jumps within itself."""
    from iced_x86 import Decoder

    found = []
    for instruction in Decoder(64, code, ip=start):
        target = instruction.near_branch_target
        if instruction.is_ip_rel_memory_operand:
            found.append(instruction.ip_rel_memory_address)
        elif target and not start <= target < start + len(code):
            found.append(target)
    return found
