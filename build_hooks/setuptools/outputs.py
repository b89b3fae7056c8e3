"""Finding what the build of each variant left, and taking it out of the wheel's folder."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from hwconfig.builder.finished import BuiltVariant

_SHARED_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")

Snapshot = Mapping[str, tuple[int, int]]


def snapshot(folder: Path, skipped: Path | None = None) -> Snapshot:
    """The shared libraries in or below a folder, but not below `skipped`, as they are now."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if Path(parent, name).absolute() != skipped]
        for name in filter(_SHARED_LIBRARY.fullmatch, names):
            path = Path(parent, name)
            status = path.lstat()
            found[path.relative_to(folder).as_posix()] = (status.st_ino, status.st_ctime_ns)
    return found


def with_helpers(
    binary: Path, before: Snapshot, after: Snapshot, modules: Collection[str]
) -> BuiltVariant:
    """A binary and the libraries that appeared with it. `modules` are extensions' file names."""
    helpers = {}
    for relative, state in sorted(after.items()):
        if before.get(relative) != state and Path(relative).name not in modules:
            helpers[relative] = binary.parent / relative
    return BuiltVariant(binary, helpers)


def copy_to(folder: Path, built: BuiltVariant) -> BuiltVariant:
    """The same files, laid out in the same way, in a folder of their own."""
    files = {built.path.name: built.path, **built.helpers}
    copies = {}
    for relative, source in files.items():
        if not source.exists():  # a later step of the project's has removed it
            continue
        copies[relative] = folder / relative
        copies[relative].parent.mkdir(parents=True, exist_ok=True)
        keep_link = False
        if source.is_symlink() and source != built.path:
            keep_link = source.parent / source.readlink() in built.helpers.values()
        shutil.copy2(source, copies[relative], follow_symlinks=not keep_link)
    return BuiltVariant(copies.pop(built.path.name), copies)
