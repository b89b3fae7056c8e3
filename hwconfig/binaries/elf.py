"""An ELF file as the build's checks, `audit` and `doctor` use it.

The reader itself is runtime/fit/elf.py, because packages carry it. This adds access to sections,
and errors that name the file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..errors import HwconfigError
from ..runtime.fit.elf import ELF_MAGIC, SHT_NOBITS, ElfFile, SectionHeader, section_headers

# Kinds of file, and of machine.
RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3
CUDA_MACHINE, AMD_GPU_MACHINE = 190, 224

# Kinds of section.
SYMBOLS, RELOCATIONS, DYNAMIC, NO_BITS, DYNAMIC_SYMBOLS, INIT_ARRAY = 2, 4, 6, SHT_NOBITS, 11, 14

# Kinds of symbol.
FUNCTION, IFUNC = 2, 10

_CODE_FLAG = 4
_GPU_MACHINES = {CUDA_MACHINE: "a CUDA cubin", AMD_GPU_MACHINE: "an AMD GPU"}


class Section(SectionHeader):
    __slots__ = ()

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _CODE_FLAG) and self.kind != NO_BITS


class Elf(ElfFile):
    """`label` is what messages call the file."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self.label = label
        super().__init__(file)
        self.sections = list(map(Section._make, section_headers(self)))
        if not self.sections:
            start, size, count = self.segment_table
            self.read(start, size * count)  # at least these must be there
        elif not self.is_gpu_code:  # a cubin's sections may take no room, or share it
            self._check_sections()

    def _check_sections(self) -> None:
        stored = [each for each in self.sections if each.kind not in (0, NO_BITS)]
        if any(each.offset + each.size > self.size for each in stored):
            raise self.corrupt("a section lies beyond its end")
        if sum(each.size for each in stored) > self.size:
            raise self.corrupt("its sections overlap")

    @property
    def arch(self) -> str:
        names = [arch.name for arch in CPU_ARCHS.values() if arch.elf == self.machine]
        if "ppc64" in names:
            return "ppc64le" if self.order == "<" else "ppc64"
        if names:
            return names[0]
        return _GPU_MACHINES.get(self.machine, f"ELF machine {self.machine}")

    @property
    def is_gpu_code(self) -> bool:
        return self.machine in _GPU_MACHINES

    def corrupt(self, problem: str) -> HwconfigError:
        return corrupt_file(self.label, problem)

    def named(self, *names: str) -> list[Section]:
        return [each for each in self.sections if each.name in names and each.kind != NO_BITS]

    def of_kind(self, *kinds: int) -> list[Section]:
        return [each for each in self.sections if each.kind in kinds]

    def contents(self, section: Section) -> bytes:
        return self.read(section.offset, section.size)

    def rows(self, section: Section, layout: str) -> Iterator[tuple[int, ...]]:
        return self.table(layout, section.offset, section.size)

    def strings_of(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise self.corrupt(f"its section {section.name} has no table of strings")
        return self.sections[section.link]


def corrupt_file(label: str, problem: str) -> HwconfigError:
    return HwconfigError(
        f"{label} is truncated or corrupt: {problem}.", "Download or build it again."
    )


def is_other_arch(machine: int, arch: str) -> bool:
    """Whether ELF's number for a machine rules out an arch. That of a rare arch is not known."""
    return cpu_arch(arch).elf not in (0, machine)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == ELF_MAGIC


@contextlib.contextmanager
def open_elf(path: Path, label: str) -> Iterator[Elf]:
    with path.open("rb") as file:
        yield Elf(file, label)
