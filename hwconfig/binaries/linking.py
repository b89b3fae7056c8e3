"""Reads the libraries and symbols that a binary needs, and those that it provides."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import HwconfigError
from ..runtime.fit.elf import Links, dynamic_links, string_at
from ..runtime.fit.libraries import search_folders, walk_libraries
from .elf import DYNAMIC, DYNAMIC_SYMBOLS, FUNCTION, IFUNC, SHARED, SYMBOLS, Elf, open_elf
from .pe import Pe

_LOCAL, _WEAK = 0, 2

# glibc's and GCC's libraries give every symbol a version, which the linker copies to its users.
VERSIONED_LIBRARIES = (
    "ld-linux",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libgomp.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
)


def read_constants(path: Path) -> bytes:
    """An ELF file's read-only data, where its strings are. Empty if it is huge or unreadable."""
    try:
        with open_elf(path, "it") as elf:
            small = [each for each in elf.named(".rodata") if each.size <= 2**25]
            return elf.contents(small[0]) if small else b""
    except (HwconfigError, OSError):
        return b""


class PackageLibraries:
    """Which of a package's own files each of its binaries loads. Paths are relative, with slashes.

    The files need not be installed, so a library is looked for by this rule. A file of the name
    that is asked for comes before one that only has that soname. Among several, the one that the
    user's search path leads to is taken, and otherwise the one that lies nearest to the user.
    """

    def __init__(self, links: Mapping[str, Links]) -> None:
        by_name: dict[str, list[str]] = {}
        by_soname: dict[str, list[str]] = {}
        for path, each in links.items():
            by_name.setdefault(posixpath.basename(path), []).append(path)
            if each.soname:
                by_soname.setdefault(each.soname, []).append(path)
        self._candidates = by_soname | by_name
        # Every walk would ask again for the system's libraries, so their names are dropped here.
        self._links = {
            path: each._replace(needed=tuple(filter(self._candidates.get, each.needed)))
            for path, each in links.items()
        }

    def linked(self, *paths: str) -> list[str]:
        """These binaries, and then the files that loading any one of them brings in."""
        found = dict.fromkeys(paths)
        for path in paths:
            for _, _, library in self.walk(path):
                if library:
                    found[library] = None
        return list(found)

    def walk(self, path: str) -> Iterator[tuple[str, str, str | None]]:
        """Lists each needed name with its user and its file, in the dynamic linker's order."""
        return walk_libraries(path, self._links.__getitem__, self.find, {})

    def find(self, name: str, user: str) -> str | None:
        candidates = self._candidates.get(name, [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        links = self._links[user]
        for folder in search_folders(links.runpath or links.rpath, user):
            for path in candidates:
                if posixpath.normpath(folder) == posixpath.normpath(posixpath.dirname(path)):
                    return path
        return min(candidates, key=lambda path: _distance(user, path))


def _distance(user: str, library: str) -> tuple[int, int]:
    """How many folders one goes up, and then down, from one file to the other."""
    start, end = user.split("/")[:-1], library.split("/")[:-1]
    while start and end and start[0] == end[0]:
        del start[0], end[0]
    return len(start), len(end)


class Symbols(NamedTuple):
    """The dynamic symbols, by their names without a version."""

    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()  # loading fails without these, so none is weak


class FunctionSymbols:
    """The named functions of a 64-bit file. A name is decoded only when it is asked for."""

    def __init__(self, elf: Elf) -> None:
        self.ranges: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by section
        self._names: dict[tuple[int, int], tuple[bytes, int]] = {}
        self._tables = []
        for table in elf.of_kind(SYMBOLS, DYNAMIC_SYMBOLS):
            strings = elf.contents(elf.strings_of(table))
            self._tables.append(strings)
            for name, info, section, address, size in elf.rows(table, "IBxHQQ"):
                if section and info & 0xF in (FUNCTION, IFUNC):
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
    if elf.sections and not elf.of_kind(DYNAMIC):
        return Links()  # a file of debug information has the segments of the file that it describes
    links = dynamic_links(elf, with_versions=False)
    if elf.kind != SHARED or links.interpreter:
        # A program may have an executable stack. Only loading a library that needs one can fail.
        return links._replace(executable_stack=False)
    return links


def read_symbols(file: Elf | Pe) -> Symbols:
    """Of a PE file this gives only the exports, since it imports each symbol from a named DLL."""
    if isinstance(file, Pe):
        return Symbols(frozenset(file.exported()))
    defined, undefined = set[str](), set[str]()
    for table in file.of_kind(DYNAMIC_SYMBOLS):
        names = file.contents(file.strings_of(table))
        for name, info, section in file.rows(table, "IBxH16x" if file.wide else "I8xBxH"):
            binding = info >> 4
            if binding == _LOCAL:
                continue
            if section:
                defined.add(string_at(names, name))
            elif binding != _WEAK:
                undefined.add(string_at(names, name))
    return Symbols(frozenset(defined), frozenset(undefined))
