"""Writing an adaptive package's cache. runtime/adaptive/cache_reader.py describes the format."""

from __future__ import annotations

import contextlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..locks import lock_file
from ..runtime.adaptive.cache_reader import entry_header, entry_path

MAX_ENTRIES = 100

_LONGEST_WAIT = 45.0  # seconds; the GPU probe gives up before that
_ABANDONED_AFTER = 600.0
_ENTRY = re.compile(r"[0-9a-f]{32}\.json")
_UNFINISHED = re.compile(r"[0-9a-f]{32}\.(lock|\w+\.new)")


def encode(sections: Mapping[str, Any]) -> bytes:
    """An entry, less its first line."""
    lines = []
    for name, value in sections.items():
        lines.append(f'"{name}": {json.dumps(_tagged(value), separators=(",", ":"))}')
    return (",\n".join(lines) + "\n}\n").encode("ascii")


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        return {"dict": [[key, _tagged(item)] for key, item in value.items()]}
    if isinstance(value, frozenset):
        return {"set": sorted(value)}
    if isinstance(value, tuple):
        return {"tuple": [_tagged(item) for item in value]}
    return value


def prepare_folder(folder: str) -> bool:
    """Whether entries can be written there."""
    try:
        if _would_take_over_a_home(folder):
            return False
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except (OSError, ValueError):
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def _would_take_over_a_home(folder: str) -> bool:
    """As under `sudo -E`. A ~/.cache that root has made is of no use to the home's owner."""
    home = Path(os.path.expanduser("~"))
    if os.name != "posix" or os.path.isdir(folder) or not Path(folder).is_relative_to(home):
        return False
    return os.geteuid() == 0 and home.stat().st_uid != 0


def write_entry(folder: str, key: str, body: bytes) -> None:
    """A reader sees the whole entry or none. Raises OSError."""
    descriptor, temporary = tempfile.mkstemp(prefix=f"{key}.", suffix=".new", dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry_header(key, body) + b"\n" + body)
        os.replace(temporary, entry_path(folder, key))
    finally:
        Path(temporary).unlink(missing_ok=True)
    _prune(Path(folder))


def _prune(folder: Path) -> None:
    """Removes the oldest entries, and what a killed process left. Other files are not ours."""
    entries = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):  # another process is pruning too
            written = path.lstat().st_mtime
            if _ENTRY.fullmatch(path.name):
                entries.append((written, path))
            elif _UNFINISHED.fullmatch(path.name) and written < time.time() - _ABANDONED_AFTER:
                path.unlink()
    for _, path in sorted(entries, reverse=True)[MAX_ENTRIES:]:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def one_at_a_time(folder: str, key: str) -> Iterator[None]:
    """Of many ranks that start at once, the first enters, and the others enter when it has left.

    That spares the driver. The lock dies with its process, and nothing depends on having it.
    """
    path = Path(folder, f"{key}.lock")
    with lock_file(path, mode=0o600) as is_first:
        if not is_first:
            # The lock is let go at once: if the first stored nothing, the others ask side by side.
            with lock_file(path, wait=_LONGEST_WAIT, mode=0o600):
                pass
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()
