"""A lock that the system lets go of when its holder dies."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Never waits. Gives whether the lock was taken; the file's date then says when."""
    with path.open("ab") as file:
        try:
            _lock(file.fileno())
            # The last holder may have deleted the file between our opening and our locking it.
            taken = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except OSError:
            taken = False
        if taken:
            os.utime(path)
        yield taken
