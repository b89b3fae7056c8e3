"""Finds the binaries that a variant's build produced, and reads how CMake compiled them."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .finished import BuiltVariant

_SHARED_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")
_MARCH = re.compile(r"-march=([\w-]+)")
# In flags.make: one line for each language, and a comment for each file with flags of its own.
_MAKE_FLAGS = re.compile(r"^(?:\w+_FLAGS|# Custom (?:flags|options): .+?) = (.*)", re.MULTILINE)
# In build.ninja: an object, and the indented variables of its command.
_NINJA_OBJECT = re.compile(r"^build (.+?\.o): .*\n((?: .*\n)*)", re.MULTILINE)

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
    """Copies the files into a folder of their own, and keeps their layout."""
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


def find_native_target(folders: Iterable[Path]) -> str | None:
    """The name of a CMake target that was compiled with -march=native, below these folders."""
    for folder in folders:
        for parent, _, names in sorted(os.walk(folder)):
            target = None
            if "flags.make" in names:
                target = _in_makefiles(Path(parent))
            elif "build.ninja" in names and "CMakeCache.txt" in names:
                target = _in_ninja(Path(parent))
            if target:
                return target
    return None


def _in_makefiles(target_folder: Path) -> str | None:
    lines = _MAKE_FLAGS.findall(_read(target_folder / "flags.make"))
    if any(map(_ends_up_native, lines)) and any(target_folder.rglob("*.o")):
        return target_folder.stem
    return None


def _in_ninja(folder: Path) -> str | None:
    for escaped, variables in _NINJA_OBJECT.findall(_read(folder / "build.ninja")):
        path = re.sub(r"\$(.)", r"\1", escaped)
        target = re.search(r"CMakeFiles/([^/]+)\.dir/", path)
        if target and _ends_up_native(variables) and (folder / path).is_file():
            return target[1]
    return None


def _ends_up_native(flags: str) -> bool:
    """The compiler obeys the last -march."""
    return _MARCH.findall(flags)[-1:] == ["native"]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")
