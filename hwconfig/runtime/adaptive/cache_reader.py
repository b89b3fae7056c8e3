"""Reading an adaptive package's cache. adaptive/cache_writer.py writes it.

An entry is a JSON object. Its first line holds its key and a checksum of the rest, and each further
line holds one section, which is decoded only if it is asked for. Tuples, sets and dicts are tagged.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGEST_ENTRY = 2**26


class Sections:
    """What was decided for this machine, by name.

    The sections are constants, dispatch, devices, math, warnings, and the files that are watched.
    """

    def __init__(self, body: bytes) -> None:
        self._texts: dict[str, str] = {}
        for line in body.decode("ascii").split("\n")[:-2]:
            name, _, text = line.partition(": ")
            self._texts[name.strip('"')] = text

    def __getitem__(self, name: str) -> Any:
        return _decode_section(self._texts[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._texts else default


class _JsonSettings:
    """What the json module gives its C scanner."""

    strict = True
    object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float

    @staticmethod
    def object_hook(tagged: dict[str, Any]) -> Any:
        tag, items = tagged.popitem()
        return {"tuple": tuple, "set": frozenset, "dict": dict}[tag](items)


def _decode_section(text: str) -> Any:
    try:
        from _json import make_scanner  # json itself takes as long to import as Python to start
    except ImportError:
        from json.scanner import make_scanner
    return make_scanner(_JsonSettings)(text, 0)[0]  # type: ignore[arg-type]


def short_hash(data: bytes) -> str:
    """The hash that Python has built in for checking bytecode. hashlib is slow to import."""
    from _imp import source_hash

    return (source_hash(0, data) + source_hash(1, data)).hex()


def entry_header(key: str, body: bytes) -> bytes:
    return f'{{"key": "{key}", "checksum": "{short_hash(body)}",'.encode()


def cache_folder() -> str | None:
    """None if the user has no home."""
    if os.environ.get("HWCONFIG_CACHE_DIR"):
        return os.path.expanduser(os.environ["HWCONFIG_CACHE_DIR"])
    stated = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", "")
    if os.path.isabs(stated):
        return os.path.join(stated, "hwconfig")
    home = os.path.expanduser("~")
    if home == "/" or not os.path.isdir(home):
        return None
    caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return os.path.join(home, caches, "hwconfig")


def entry_path(folder: str, key: str) -> str:
    return os.path.join(folder, f"{key}.json")


def read_entry(folder: str, key: str) -> Sections | None:
    """None if it is missing, or if read_open_entry() rejects it."""
    try:
        flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
        descriptor = os.open(entry_path(folder, key), flags)
    except OSError:
        return None
    try:
        return read_open_entry(descriptor, key)
    finally:
        os.close(descriptor)


def read_open_entry(descriptor: int, key: str) -> Sections | None:
    """None if it is corrupt, for another key or stale, or could be someone else's work."""
    try:
        status = os.fstat(descriptor)
        if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
            return None
        data = os.read(descriptor, min(status.st_size, _LARGEST_ENTRY))
    except OSError:
        return None
    header, _, body = data.partition(b"\n")
    if header != entry_header(key, body):
        return None
    sections = Sections(body)
    if any(stamp_of_all(paths) != stamp for paths, stamp in sections["watched"]):
        return None
    return sections


def file_stamp(path: str) -> int:
    """Changes when the file does. Installers set a file's mtime, but cannot set its ctime."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    # On Windows, the ctime is when the file was made. Numbers hash alike in every process.
    return hash((status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))


def stamp_of_all(paths: list[str]) -> int:
    return hash(tuple(map(file_stamp, paths)))
