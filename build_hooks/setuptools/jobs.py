"""How many compilers may run at once."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hwconfig.probe.hardware.resources import stated_count

T = TypeVar("T")
R = TypeVar("R")

_LIGHT_BYTES = 2**29  # a C or C++ compiler
_HEAVY_BYTES = 4 * 2**30  # one thread of nvcc or hipcc, or C++ that includes torch


class Jobs:
    """Bounded by cores and by memory, unless MAX_JOBS states the number."""

    def __init__(self, cores: int, memory: int | None, environ: Mapping[str, str]) -> None:
        stated = stated_count("MAX_JOBS", environ)
        if memory is None:
            memory = cores * _HEAVY_BYTES
        self.threads = stated_count("NVCC_THREADS", environ) or 1
        self.total = stated or max(1, min(cores, memory // _LIGHT_BYTES))
        self.heavy = stated or max(1, min(cores, memory // _HEAVY_BYTES) // self.threads)
        self._all = threading.Semaphore(self.total)
        self._heavy = threading.Semaphore(self.heavy)

    @contextlib.contextmanager
    def slot(self, heavy: bool) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if heavy:
                stack.enter_context(self._heavy)
            stack.enter_context(self._all)
            yield

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Runs side by side; after a failure, starts nothing more."""
        with ThreadPoolExecutor(self.total) as pool:
            try:
                return list(pool.map(function, items))
            finally:
                pool.shutdown(cancel_futures=True)
