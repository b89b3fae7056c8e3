"""Which of a package's files it cannot do without, judged by what importing it loads."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from ..target.module_needs import FileNeeds, ModuleNeeds
from .files import module_name
from .imports import Need, imported_modules


def import_needs(files: Collection[str], site: Path) -> dict[str, Need]:
    """For those of a package's binaries that importing it would import."""
    packages = {module_name(file).partition(".")[0] for file in files}
    imported = imported_modules(site, set(filter(str.isidentifier, packages)))
    return {file: imported[module_name(file)] for file in files if module_name(file) in imported}


def with_essential_files(
    needs: ModuleNeeds,
    essential: Mapping[str, str],
    with_fallback: Collection[str],
    plug_ins: Collection[str],
) -> ModuleNeeds:
    """Fails the package for damage to an essential file, and forgives some faults of the others.

    `essential` gives why each such file is unusable, or "". `plug_ins` are the files that lack only
    a library from outside the package.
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
