"""Writing an adaptive package's cache. runtime/adaptive/cache_reader.py describes the format."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..locks import lock_file
from ..runtime.adaptive.cache_reader import Sections, entry_header, entry_path, read_open_entry

MAX_ENTRIES = 500  # for one boot of one machine
MAX_AGE = 30 * 24 * 3600.0  # in seconds, for the entries of other machines and boots

_LONGEST_WAIT = 45.0  # seconds; the GPU probe gives up before that
_OWN_FILE = re.compile(r"[0-9a-f]{16}-[0-9a-f]{32}\.(json|lock|\w+\.new)")
_AFTER_LOCK = 1  # Windows lets nobody else read or write the byte that is locked


def encode(sections: Mapping[str, Any]) -> bytes:
    """The text of an entry, without its first line."""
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
    temporary = Path(folder, f"{key}.{os.urandom(8).hex()}.new")
    try:
        with open(temporary, "xb", opener=_open_private) as file:
            file.write(_entry(key, body))
        os.replace(temporary, entry_path(folder, key))
    finally:
        temporary.unlink(missing_ok=True)
    _prune(Path(folder), boot=key.partition("-")[0])


def _entry(key: str, body: bytes) -> bytes:
    return entry_header(key, body) + b"\n" + body


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)


def _prune(folder: Path, boot: str) -> None:
    """Many machines may share the folder, so none pushes out another's recent entries."""
    names = [name for name in os.listdir(folder) if _OWN_FILE.fullmatch(name)]
    own = [name for name in names if name.startswith(boot) and name.endswith(".json")]
    unwanted = []
    if len(own) > MAX_ENTRIES:
        unwanted = sorted(own, key=lambda name: _age(folder / name))[MAX_ENTRIES:]
    elif len(own) == 1:  # once for each boot, since a shared folder is slow to go through
        unwanted = [name for name in names if _age(folder / name) > MAX_AGE]
    for name in unwanted:
        _remove(folder / name)


def _age(path: Path) -> float:
    try:
        return time.time() - path.lstat().st_mtime
    except OSError:
        return 0


@dataclass
class Turn:
    """Passes an answer that must not be cached to the waiting processes, in the lock's file."""

    key: str
    handed_over: Sections | None = None
    file: BinaryIO | None = None  # the lock's file, if this process is the first

    def hand_over(self, body: bytes) -> None:
        if self.file:
            self.file.seek(_AFTER_LOCK)
            self.file.write(_entry(self.key, body))


@contextlib.contextmanager
def take_turn(folder: str, key: str) -> Iterator[Turn]:
    """Of many ranks that start at once, the first enters, and the others enter when it has left.

    That spares the driver. The lock dies with its process, and nothing depends on having it.
    """
    path, turn = Path(folder, f"{key}.lock"), Turn(key)
    with contextlib.ExitStack() as stack:
        if os.name == "nt":  # there, a file can be removed only once nobody has it open
            stack.callback(_remove, path)
        is_first = stack.enter_context(lock_file(path, mode=0o600))
        with contextlib.suppress(OSError):
            file = stack.enter_context(open(path, "r+b", buffering=0, opener=_open_private))
            if is_first:
                stack.callback(_remove, path)
                file.truncate(_AFTER_LOCK)
                turn.file = file
            else:
                # Release the lock at once. If the first left no answer, the rest ask in parallel.
                with lock_file(path, wait=_LONGEST_WAIT, mode=0o600) as is_left_over:
                    file.seek(_AFTER_LOCK)
                    turn.handed_over = read_open_entry(file.fileno(), key)
                    if is_left_over:
                        _remove(path)
        yield turn


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
