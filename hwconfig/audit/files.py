"""Finds a package's installed binaries, interprets their names, and reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ..binaries.formats import has_reader, open_binary, without_reader
from ..binaries.gpu_code import read_gpu_code
from ..binaries.parts import Binary, read_binary, unreadable_binary
from ..errors import HwconfigError
from ..project.layout import SIDE_FOLDERS

LOOSE_GPU_CODE = (".cubin", ".fatbin", ".hsaco", ".co")

_OTHER_BINARIES = (".pyd", ".PYD", ".dll", ".DLL", ".dylib")
_BINARY_SUFFIX = "|".join([r"\.so(?:\.[0-9]+)*", *map(re.escape, LOOSE_GPU_CODE + _OTHER_BINARIES)])
_BINARY_NAME = re.compile(f"(?:{_BINARY_SUFFIX})$")
_LINKER_SCRIPTS = (b"INPU", b"GROU", b"/* G")


def is_for_windows(file: str) -> bool:
    return file.lower().endswith((".dll", ".pyd"))


def is_in_side_folder(file: str) -> bool:
    """Whether a file is in a folder of tests, examples or the like."""
    return not SIDE_FOLDERS.isdisjoint(file.split("/")[1:-1])


def module_name(file: str) -> str:
    """The name under which Python would import a binary."""
    path = PurePosixPath(file)
    return ".".join([*path.parts[:-1], path.name.partition(".")[0]])


def recorded_files(record: str, suffix: str) -> list[str]:
    """The paths in the text of a RECORD whose end matches a pattern.

    A search is much faster than parsing it, and passes over damaged lines.
    """
    names = []
    for match in re.finditer(rf'(?:{suffix})(?="?,[^,\n]*,[0-9]*$)', record, re.MULTILINE):
        name = record[record.rfind("\n", 0, match.start()) + 1 : match.end()]
        if name.startswith('"'):
            name = name[1:].replace('""', '"')
        if "\0" not in name:
            names.append(name)
    return names


def recorded_binaries(record: str) -> list[str]:
    return recorded_files(record, _BINARY_SUFFIX)


def binaries_under(places: Iterable[Path], depth: int = 0) -> dict[str, Path]:
    """The binaries of a module's folders or file, by name. `depth` counts the dots in its name."""
    found = {}
    for place in places:
        files = [] if place.is_dir() else [str(place)]
        for folder, _, names in os.walk(place):
            files += [os.path.join(folder, name) for name in names]
        for path in sorted(map(Path, filter(_BINARY_NAME.search, files))):
            found[path.relative_to(place.parents[depth]).as_posix()] = path
    return found


def read_file(name: str, path: Path) -> Binary | None:
    """Reads a binary. Returns None if the file turns out not to be one."""
    try:
        if path.exists() and not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(4)
            if has_reader(start):
                opened = open_binary(file, "it")
                return read_binary(opened, name, read_gpu_code(opened))
    except (HwconfigError, OSError) as error:
        return unreadable_binary(name, error)
    if start in _LINKER_SCRIPTS or name.endswith(".co"):
        return None
    return Binary(without_reader(name, start))
