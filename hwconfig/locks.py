"""Locks between processes. The system releases a lock when its holder dies.

Adaptive packages carry this module, so it needs only the standard library.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_HELD_BY_ANOTHER = PermissionError if sys.platform == "win32" else BlockingIOError

_held: set[Path] = set()  # the folders that this process has locked


@contextlib.contextmanager
def lock_file(path: Path, wait: float = 0, mode: int = 0o666) -> Iterator[bool]:
    """Locks a file, which is created if need be, and gives whether that worked.

    It does not work if another process still has the lock after `wait` seconds, if the file cannot
    be opened, or if the file system has no locks.
    """
    flags = os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT
    with contextlib.ExitStack() as stack:
        taken = False
        with contextlib.suppress(OSError, ImportError):
            descriptor = os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), mode)
            stack.callback(os.close, descriptor)
            _acquire(descriptor, deadline=time.monotonic() + wait)
            # The last holder may have deleted the file between our opening and our locking it.
            taken = os.path.samestat(os.fstat(descriptor), path.stat())
        yield taken


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits until no other process works in a folder. No file is left in the folder.

    Calls may be nested. Where the file system has no locks, the work goes ahead without one.
    """
    folder = path = folder.resolve()
    if sys.platform == "win32":  # Windows cannot lock a folder, so a file elsewhere stands for it
        digest = hashlib.sha256(bytes(folder)).hexdigest()[:16]
        path = Path(tempfile.gettempdir(), f"hwconfig-{digest}.lock")
    with contextlib.ExitStack() as stack:
        if folder not in _held and folder.is_dir():
            stack.enter_context(lock_file(path, wait=math.inf))
            _held.add(folder)
            stack.callback(_held.discard, folder)
        yield


def _acquire(descriptor: int, deadline: float) -> None:
    while True:
        try:
            return _try_once(descriptor)
        except _HELD_BY_ANOTHER:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.02)


def _try_once(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
