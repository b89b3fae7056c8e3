"""Which of a package's files it cannot do without, judged by what importing it loads."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..target.module_needs import FileNeeds, ModuleNeeds
from .imports import Need, imported_modules


def module_name(file: str) -> str:
    """The name under which Python would import a binary."""
    path = PurePosixPath(file)
    return ".".join([*path.parts[:-1], path.name.partition(".")[0]])


def import_needs(files: Collection[str], site: Path) -> dict[str, Need]:
    """For those of a package's binaries that importing it would import."""
    packages = {module_name(file).partition(".")[0] for file in files}
    imported = imported_modules(site, set(filter(str.isidentifier, packages)))
    return {file: imported[module_name(file)] for file in files if module_name(file) in imported}


def with_essential_files(
    needs: ModuleNeeds,
    imported: Mapping[str, Need],
    main: str,
    plug_ins: Collection[str],
) -> ModuleNeeds:
    """Damage to a file that the import loads becomes a fault, and some other faults are forgiven.

    `main` is the file that stands for the package if its import is not sure to load any.
    `plug_ins` are the files that lack only a library from outside the package.
    """
    essential = {file for file, need in imported.items() if need is Need.CERTAIN} or {main}
    beside = {  # the other builds of those, and all that they link
        name
        for part in needs.parts
        if any(not essential.isdisjoint(build) for build in part.builds)
        for build in part.builds
        for name in build
    }

    def judged(file: FileNeeds) -> FileNeeds:
        if file.name in essential and file.unreadable and not file.other_format:
            cure = "Install the package again."
            return replace(file, fault=file.unreadable, cure=cure, unreadable="")
        if file.name in beside or not file.fault:
            return file
        has_fallback = imported.get(file.name) is Need.OPTIONAL and not file.vendors
        return replace(file, optional=file.optional or has_fallback or file.name in plug_ins)

    return replace(needs, files=tuple(map(judged, needs.files)))
