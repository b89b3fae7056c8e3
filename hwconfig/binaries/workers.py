"""Work spread over processes, since the decoder holds the GIL."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def parallel_map(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A lazy, ordered `map`. With more than one worker it forks: the caller may have no threads."""
    pool = None
    if workers > 1 and sys.platform == "linux":
        import multiprocessing

        # A container with no /dev/shm has no semaphores, and so no pool.
        with contextlib.suppress(OSError):
            pool = multiprocessing.get_context("fork").Pool(workers, _leave_interrupts_to_parent)
    if pool is None:
        yield map
        return
    with pool:
        yield pool.imap


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
