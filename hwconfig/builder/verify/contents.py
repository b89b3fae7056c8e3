"""Which binaries go into the package, under which names, and what loads each of them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from ...binaries.elf import EXECUTABLE, SHARED, is_other_arch
from ...binaries.linking import PackageLibraries
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Plan
from ...project.layout import in_package
from ...verdicts.cpu_code import first_few
from ..finished import Finished, is_binary
from .binary import BinaryFile, libraries_among
from .helpers import HelperLibraries

_INIT_FUNCTION = re.compile(r"(?:PyInit|PyModExport)(U?)_(.+)")


class Guard(Enum):
    """What checks the CPU before an extension is loaded."""

    LOADER = auto()
    LIBRARY_PATH = auto()
    NONE = auto()


@dataclass(frozen=True)
class ShippedVariant:
    extension: str
    variant: str
    guard: Guard
    path: str  # below the site folder, as are all paths here
    helpers: tuple[str, ...]


@dataclass
class Contents:
    variants: list[ShippedVariant] = field(default_factory=list)
    binaries: dict[str, BinaryFile] = field(default_factory=dict)  # all of them, by path
    in_place: set[str] = field(default_factory=set)  # those that need not be written
    notes: list[str] = field(default_factory=list)

    @cached_property
    def libraries(self) -> PackageLibraries:
        """Use this only once all binaries have been gathered."""
        return libraries_among(self.binaries)

    def linked(self, *paths: str) -> list[str]:
        """These binaries, then all others in the package that loading them loads."""
        return self.libraries.linked(*paths)

    def aliases(self) -> set[str]:
        """Copies of linked libraries that nothing links to, as libx.so is of libx.so.1."""
        linked = {each for path in self.binaries for each in self.linked(path)[1:]}
        libraries = [self.binaries[path] for path in linked]
        unlinked = self.binaries.keys() - linked
        return {path for path in unlinked if any(map(self.binaries[path].is_copy_of, libraries))}


def gather_contents(plan: Plan, finished: Finished) -> Contents:
    contents = Contents()
    helpers = HelperLibraries(plan, finished)
    for name, built in sorted(finished.extensions.items()):
        folder, _, module = name.rpartition(".")
        for variant, each in built.items():
            own = helpers.for_variant(name, variant)
            binary = BinaryFile(source=each.path, label=name, renames=own.renames)
            guard = _guard(plan, name, binary, has_variants=len(built) > 1, notes=contents.notes)
            file = each.path.name
            if each.linked_as:  # one file must serve both, or a process would load it twice
                file = own.renames.get(each.linked_as, each.linked_as)
                binary = own.files.pop(in_package(folder, file))
            elif guard is not Guard.NONE:
                # Python does not import a file of this name, so there is no way round the guard.
                file = f"{module}.{variant}.{file.partition('.')[2]}"
            path = in_package(folder, file)
            contents.binaries.update({**own.files, path: binary})
            contents.notes += own.notes
            contents.variants.append(
                ShippedVariant(
                    extension=name,
                    variant=variant,
                    guard=guard,
                    path=path,
                    helpers=tuple(own.files),
                )
            )
    contents.notes += _unguarded_notes(contents.variants)
    for path, source in sorted(finished.others.items()):
        if path not in contents.binaries:
            _add_other(plan, contents, path, source)
    return contents


def _guard(
    plan: Plan, name: str, binary: BinaryFile, has_variants: bool, notes: list[str]
) -> Guard:
    if plan.spec.extensions[name].library:
        return Guard.LIBRARY_PATH
    module = name.rpartition(".")[2]
    if not binary.is_elf and re.search(rb"PyInitU?_|PyModExport", binary.source.read_bytes()):
        return Guard.LOADER  # only ELF's symbols are read
    defined = _modules_in(binary)
    if module in defined:
        return Guard.LOADER
    if defined:
        note = stop_unless_waived(
            plan.target,
            "unresolved-symbol",
            f"{name} cannot be imported: it defines the module {', '.join(defined)}, and no"
            f" PyInit_{module}",
            'Make the two names agree, or give it kind = "library" if it is never imported.',
        )
        notes.append(note)
    if has_variants:
        raise HwconfigError(
            f"{name} has variants, but defines no PyInit_{module} to load them by.",
            'Make it a Python module, give it kind = "library", or drop its `variants`.',
        )
    return Guard.NONE


def _unguarded_notes(variants: list[ShippedVariant]) -> list[str]:
    """One note for all: a project that uses ctypes may have dozens."""
    names = [each.extension for each in variants if each.guard is Guard.NONE]
    if not names:
        return []
    if len(names) == 1:
        return [f"{names[0]} is not a Python module, so no loader checks the CPU for it"]
    return [f"{first_few(names)} are not Python modules, so no loader checks the CPU for them"]


def _modules_in(binary: BinaryFile) -> list[str]:
    modules = []
    for symbol in binary.symbols.defined:
        match = _INIT_FUNCTION.fullmatch(symbol)
        if match and match[1]:  # a name beyond ASCII is in Punycode, with _ for its dash
            encoded = "-".join(match[2].rsplit("_", 1))
            modules.append(encoded.encode().decode("punycode", errors="replace"))
        elif match:
            modules.append(match[2])
    return sorted(modules)


def _add_other(plan: Plan, contents: Contents, path: str, source: Path) -> None:
    """Adds package data. It may hold anything, so an unreadable file only gets a note."""
    binary = BinaryFile(source=source, label=path)
    if binary.is_elf:
        try:
            with binary.open() as elf:
                if elf.is_gpu_code or elf.kind not in (SHARED, EXECUTABLE):
                    return
                if is_other_arch(elf.machine, plan.target.cpu.arch):
                    contents.notes.append(f"{path} was not examined: it is for {elf.arch}")
                    return
            _ = binary.links, binary.symbols  # a corrupt file fails here, and not in a check
        except HwconfigError:
            contents.notes.append(f"{path} was not examined: it is truncated or corrupt")
            return
    elif not is_binary(source):
        return
    contents.binaries[path] = binary
    contents.in_place.add(path)
