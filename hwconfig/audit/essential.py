"""Decides which of a package's files are essential, from what importing the package loads.

Any fault in an essential file fails the package. Another extension is optional if it lacks only a
library from outside the package, such as TBB, or if the package imports it with a fallback and it
is not for a GPU.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from ..target.module_needs import FileNeeds, ModuleNeeds
from .files import module_name
from .imports import Need, imported_modules


def import_needs(files: Collection[str], site: Path) -> dict[str, Need]:
    """Says how importing a package depends on each of the binaries that it imports."""
    packages = {module_name(file).partition(".")[0] for file in files}
    imported = imported_modules(site, set(filter(str.isidentifier, packages)))
    return {file: imported[module_name(file)] for file in files if module_name(file) in imported}


def with_essential_files(
    needs: ModuleNeeds,
    essential: Mapping[str, str],
    with_fallback: Collection[str],
    plug_ins: Collection[str],
) -> ModuleNeeds:
    """Marks damaged essential files as faults, and marks some other faulty files as optional.

    `essential` maps each essential file to the reason why it is unusable, or to "". `plug_ins` are
    the files that lack only a library from outside the package.
    """
    parts = []
    needed: set[str] = set()  # with their other builds, and all that they link
    for part in needs.parts:
        if any(build[0] in essential for build in part.builds):
            needed.update(*part.builds)
            part = replace(part, essential=True)
        parts.append(part)

    def judged(file: FileNeeds) -> FileNeeds:
        if fault := essential.get(file.name):
            cure = "Install the package again."
            return replace(file, fault=fault, cure=cure, unreadable="", doubt="")
        if file.name in needed or not file.fault:
            return file
        has_fallback = file.name in with_fallback and not file.vendors
        return replace(file, optional=file.optional or has_fallback or file.name in plug_ins)

    return replace(needs, parts=tuple(parts), files=tuple(map(judged, needs.files)))
