"""What a binary asks of the dynamic linker, and what it offers: libraries and symbols."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .elf import DYNAMIC, DYNAMIC_SYMBOLS, RELOCATIONS, SYMBOLS, Elf, Section, string_at

_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_FUNCTION, _IFUNC = 2, 10
_LOCAL, _WEAK = 0, 2
_WIDE_SYMBOL = "IBBHQQ"
_IRELATIVE = {"x86_64": 37, "aarch64": 1032}  # the relocation that calls an ifunc's resolver


class Links(NamedTuple):
    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: tuple[str, ...] = ()  # as written, with $ORIGIN in it
    runpath: tuple[str, ...] = ()


class Symbols(NamedTuple):
    """The dynamic symbols, by their names without a version."""

    defined: frozenset[str]
    undefined: frozenset[str]  # loading fails without these
    weak: frozenset[str]  # undefined too, but it loads without them


class Symbol(NamedTuple):
    name: str
    section: int  # its index; 0 if it is undefined
    address: int
    size: int
    kind: int
    binding: int

    @property
    def is_function(self) -> bool:
        return self.kind in (_FUNCTION, _IFUNC) and self.section != 0


class FunctionSymbols:
    """The named functions of a 64-bit file. A name is decoded only when it is asked for."""

    def __init__(self, elf: Elf) -> None:
        self.ranges: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by section
        self._names: dict[tuple[int, int], tuple[bytes, int]] = {}
        self._tables = []
        for table in elf.of_kind(SYMBOLS, DYNAMIC_SYMBOLS):
            strings = elf.contents(elf.strings_of(table))
            self._tables.append(strings)
            for name, info, _, section, address, size in elf.rows(table, _WIDE_SYMBOL):
                if section and info & 0xF in (_FUNCTION, _IFUNC):
                    self._names[section, address] = strings, name
                    self.ranges[section].append((address, size))

    def name(self, section: int, address: int) -> str:
        """A function with no symbol is named by its address."""
        if (section, address) not in self._names:
            return hex(address)
        return string_at(*self._names[section, address], limit=256)

    def mentions(self, name: str) -> bool:
        """Whether a symbol of any kind has this name, or one that starts with it."""
        return any(f"\0{name}".encode() in strings for strings in self._tables)


def read_links(elf: Elf) -> Links:
    values: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
    for section in elf.of_kind(DYNAMIC):
        strings = elf.strings_of(section)
        for tag, offset in elf.rows(section, elf.word * 2):
            if tag == 0:
                break
            if tag in values:
                text = elf.read(strings.offset + offset, min(strings.size - offset, 2**14))
                values[tag].append(string_at(text, 0))
    return Links(
        needed=tuple(values[_NEEDED]),
        soname=next(iter(values[_SONAME]), None),
        rpath=_folders(values[_RPATH]),
        runpath=_folders(values[_RUNPATH]),
    )


def _folders(paths: list[str]) -> tuple[str, ...]:
    return tuple(folder for folder in ":".join(paths).split(":") if folder)


def read_symbols(elf: Elf) -> Symbols:
    defined, undefined, weak = set[str](), set[str](), set[str]()
    for table in elf.of_kind(DYNAMIC_SYMBOLS):
        for symbol in symbols_in(elf, table):
            if symbol.binding == _LOCAL:
                continue
            if symbol.section:
                defined.add(symbol.name)
            elif symbol.binding == _WEAK:
                weak.add(symbol.name)
            else:
                undefined.add(symbol.name)
    return Symbols(frozenset(defined), frozenset(undefined), frozenset(weak))


def all_symbols(elf: Elf) -> Iterator[Symbol]:
    """The dynamic symbols, and the private ones if the file is not stripped. Some come twice."""
    for table in elf.of_kind(SYMBOLS, DYNAMIC_SYMBOLS):
        yield from symbols_in(elf, table)


def symbols_in(elf: Elf, table: Section, starting: str = "") -> Iterator[Symbol]:
    names = elf.contents(elf.strings_of(table))
    prefix = starting.encode()
    if prefix not in names:
        return
    for row in elf.rows(table, _WIDE_SYMBOL if elf.wide else "IIIBBH"):
        if not names.startswith(prefix, row[0]):
            continue
        if elf.wide:
            name, info, _, section, address, size = row
        else:
            name, address, size, info, _, section = row
        kind, binding = info & 0xF, info >> 4
        yield Symbol(string_at(names, name), section, address, size, kind, binding)


def read_ifuncs(elf: Elf) -> tuple[str, ...]:
    """The functions that are chosen at load time: by name, else by their resolver's address."""
    names = {}
    for symbol in all_symbols(elf):
        if symbol.kind == _IFUNC and symbol.section:
            names[symbol.address] = symbol.name
    irelative = _IRELATIVE.get(elf.arch)
    if irelative and elf.wide:
        for section in elf.of_kind(RELOCATIONS):
            for _, info, resolver in elf.rows(section, "QQQ"):
                if info == irelative:
                    names.setdefault(resolver, hex(resolver))
    return tuple(sorted(names.values()))
