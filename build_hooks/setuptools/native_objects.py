"""Finding out from CMake's files whether it compiled something for the builder's CPU."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

_MARCH = re.compile(r"-march=([\w-]+)")
# In flags.make: one line for each language, and a comment for each file with flags of its own.
_MAKE_FLAGS = re.compile(r"^(?:\w+_FLAGS|# Custom (?:flags|options): .+?) = (.*)", re.MULTILINE)
# In build.ninja: an object, and the indented variables of its command.
_NINJA_OBJECT = re.compile(r"^build (.+?\.o): .*\n((?: .*\n)*)", re.MULTILINE)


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
