"""One binary that will go into a package."""

from __future__ import annotations

import contextlib
import filecmp
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...binaries.elf import Elf, is_elf, open_elf
from ...binaries.gpu_code import GpuCode, read_gpu_code
from ...binaries.linking import PackageLibraries, Symbols, read_links, read_symbols
from ...errors import HwconfigError
from ...runtime.fit.elf import Links


@dataclass(frozen=True, eq=False)
class BinaryFile:
    source: Path
    label: str  # what messages call it
    # The libraries that it knows by another name in the package. The two names are equally long.
    renames: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def is_elf(self) -> bool:
        return is_elf(self.source)

    def open(self) -> contextlib.AbstractContextManager[Elf]:
        return open_elf(self.source, self.label)

    @cached_property
    def links(self) -> Links:
        """With the names that its libraries have in the package."""
        if not self.is_elf:
            return Links()
        with self.open() as elf:
            links = read_links(elf)
        return links._replace(needed=tuple(self.renames.get(name, name) for name in links.needed))

    @cached_property
    def symbols(self) -> Symbols:
        if not self.is_elf:
            return Symbols()
        with self.open() as elf:
            return read_symbols(elf)

    @cached_property
    def gpu_code(self) -> GpuCode | None:
        """None for a file whose format is not read."""
        if not self.is_elf:
            return None
        with self.open() as elf:
            return read_gpu_code(elf)

    def is_copy_of(self, other: BinaryFile) -> bool:
        """Whether the two hold the same bytes, as libx.so and libx.so.1 do."""
        return filecmp.cmp(self.source, other.source, shallow=False)

    def contents(self) -> bytes:
        """The bytes to ship. Library names keep their length, so patchelf is not needed."""
        data = self.source.read_bytes()
        if not self.renames or not self.is_elf:
            return data
        with self.open() as elf:
            links = read_links(elf)
        start, size = links.string_table
        result = bytearray(data)
        for old in self.renames.keys() & set(links.needed):
            at = data.find(f"\0{old}\0".encode(), start, start + size)
            if at < 0:  # the linker stored it as the end of a longer string
                raise HwconfigError(
                    f"cannot give each variant of {self.label} its own {old}: another name in the"
                    " file ends with that one.",
                    f"Rename {old}, or link it statically.",
                )
            new = self.renames[old].encode()
            result[at + 1 : at + 1 + len(new)] = new
        return bytes(result)


def libraries_among(binaries: Mapping[str, BinaryFile]) -> PackageLibraries:
    return PackageLibraries({path: binary.links for path, binary in binaries.items()})
