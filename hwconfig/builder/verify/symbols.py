"""The `unresolved-symbol` check, which finds symbols that a binary needs and nothing defines.

A missing device link stops the build. Any other undefined symbol gets only a note, because a
library loaded with RTLD_GLOBAL may define it. The note is given only if every library that the
extension links to can be found on the builder.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ...binaries.linking import VERSIONED_LIBRARIES
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Plan
from ...runtime.fit.elf import string_at
from ...runtime.fit.libraries import loaded_libraries
from .binary import BinaryFile
from .contents import Contents, Guard

# Only the device link of the very objects that use these symbols defines them.
_DEVICE_LINK = (
    "__cudaRegisterLinkedBinary",
    "__fatbinwrap_",
    "__hip_fatbin",
    "__hip_gpubin_handle",
)
_SYMBOL_VERSIONS = 0x6FFFFFFF  # the kind of section


def check_symbols(plan: Plan, contents: Contents) -> list[str]:
    """Raises, or returns notes."""
    defined: set[str] = set()
    for binary in contents.binaries.values():
        defined.update(binary.symbols.defined)
    notes = []
    for binary in contents.binaries.values():
        undefined = binary.symbols.undefined - defined
        unlinked = sorted(name for name in undefined if name.startswith(_DEVICE_LINK))
        if unlinked:
            note = stop_unless_waived(
                plan.target,
                "unresolved-symbol",
                f"{binary.label} cannot be loaded: its GPU code is relocatable, and was never"
                f" device-linked, so nothing defines {unlinked[0]}",
                "Add the device link: dlink=True in torch's CUDAExtension, or"
                " CUDA_RESOLVE_DEVICE_SYMBOLS in CMake,",
                "or `hipcc -fgpu-rdc --hip-link`. Or compile without -rdc=true and -fgpu-rdc.",
            )
            notes.append(note)

    # Any other symbol may come from a library that is loaded first, with RTLD_GLOBAL.
    for each in contents.variants:
        if each.guard is Guard.NONE:
            continue
        unknown = _not_in_this_process(_unversioned(contents.binaries[each.path]) - defined)
        if unknown:
            unknown = _not_in_outside_libraries(contents, each.path, unknown)
        if unknown:
            notes.append(
                f"{each.extension} needs {', '.join(unknown[:3])}, which none of its libraries"
                " defines, so it loads only after one that does"
            )
    return notes


def _not_in_outside_libraries(contents: Contents, path: str, symbols: list[str]) -> list[str]:
    """Drops the symbols that outside libraries define, or all if such a library is unreadable."""
    missing = set(symbols)
    for name, file in _outside_libraries(contents, path).items():
        if file is None or not missing:
            return []
        try:
            defined = BinaryFile(source=Path(file), label=name).symbols.defined
        except HwconfigError:
            return []
        if not defined:  # it may have no table of sections
            return []
        missing -= defined
    return sorted(missing)


def _outside_libraries(contents: Contents, path: str) -> dict[str, str | None]:
    """Where this machine has the other libraries that a binary loads, but for glibc's and GCC's."""
    found: dict[str, str | None] = {}
    own: set[str] = set()
    for each in contents.linked(path):
        binary = contents.binaries[each]
        needed = binary.links.needed
        own.update(binary.renames, [name for name in needed if contents.libraries.find(name, each)])
        # In a build for another arch, none of the needed libraries is found.
        for name, file in (
            dict.fromkeys(needed) | loaded_libraries(binary.source, os.environ)
        ).items():
            found[name] = found.get(name) or file
    outside = [name for name in found if name not in own]
    return {name: found[name] for name in outside if not name.startswith(VERSIONED_LIBRARIES)}


def _unversioned(binary: BinaryFile) -> frozenset[str]:
    """The undefined symbols that the linker found in no library with versions."""
    if not binary.is_elf:
        return frozenset()
    versioned = set()
    with binary.open() as elf:
        for section in elf.of_kind(_SYMBOL_VERSIONS):
            table = elf.strings_of(section)  # this section links to the dynamic symbols
            names = elf.contents(elf.strings_of(table))
            rows = elf.rows(table, "I20x" if elf.wide else "I12x")
            for (name,), (version,) in zip(rows, elf.rows(section, "H"), strict=False):
                if version > 1:
                    versioned.add(string_at(names, name))
    return binary.symbols.undefined - versioned


def _not_in_this_process(symbols: frozenset[str]) -> list[str]:
    """Leaves out what the interpreter and its own libraries offer to every extension."""
    others = sorted(name for name in symbols if not name.startswith(("Py", "_Py")))
    if not others or sys.platform != "linux":
        return []
    import ctypes

    process = ctypes.CDLL(None)
    missing = []
    for name in others:
        try:
            process[name]
        except AttributeError:
            missing.append(name)
    return missing
