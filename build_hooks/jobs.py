"""How many compilers may run at once."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hwconfig.errors import HwconfigError, quoted

T = TypeVar("T")
R = TypeVar("R")

_LIGHT_BYTES = 2**29  # a C or C++ compiler
_HEAVY_BYTES = 4 * 2**30  # one thread of nvcc or hipcc, or C++ that includes torch


def _count(name: str, environ: Mapping[str, str]) -> int | None:
    value = environ.get(name, "").strip()
    if value and not (value.isdecimal() and len(value) < 6 and int(value) > 0):
        raise HwconfigError(
            f"cannot use {quoted(value)} (from {name}).", "It takes a number, 1 or more."
        )
    return int(value) if value else None


class Jobs:
    """Bounded by cores and by memory, unless MAX_JOBS states the number."""

    def __init__(self, cores: int, memory: int | None, environ: Mapping[str, str]) -> None:
        stated, self.threads = _count("MAX_JOBS", environ), _count("NVCC_THREADS", environ) or 1
        memory = cores * _HEAVY_BYTES if memory is None else memory
        self.total = stated or max(1, min(cores, memory // _LIGHT_BYTES))
        self.heavy = stated or max(1, min(cores, memory // _HEAVY_BYTES) // self.threads)
        self._all = threading.Semaphore(self.total)
        self._heavy = threading.Semaphore(self.heavy)

    @contextlib.contextmanager
    def slot(self, heavy: bool) -> Iterator[None]:
        with self._heavy if heavy else contextlib.nullcontext(), self._all:
            yield

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Runs side by side; after a failure, starts nothing more."""
        with ThreadPoolExecutor(self.total) as pool:
            try:
                return list(pool.map(function, items))
            finally:
                pool.shutdown(cancel_futures=True)
