"""What the steps of a build share while they compile: the plan, the job slots and the notes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from ..plan.model import Binary, Plan
from ..probe.hardware.resources import stated_count
from ..target.frameworks import Torch
from .folders import Folders

T = TypeVar("T")
R = TypeVar("R")

_LIGHT_BYTES = 2**29  # a C or C++ compiler
_HEAVY_BYTES = 4 * 2**30  # one thread of nvcc or hipcc, or C++ that includes torch


class Jobs:
    """Limits how many compilers run at once, by cores and by memory or else by MAX_JOBS."""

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
        """Runs the calls side by side. After one fails, no more are started."""
        with ThreadPoolExecutor(self.total) as pool:
            try:
                return list(pool.map(function, items))
            finally:
                pool.shutdown(cancel_futures=True)


class Notes:
    """The notes and warnings of a build. Any thread may add to them."""

    def __init__(self) -> None:
        self.lines: set[str] = set()
        self.warnings: set[str] = set()  # these also reach the person who runs the installer
        self.left_out: set[str] = set()  # flags of the project or of the environment

    def all(self) -> tuple[str, ...]:
        lines = self.lines | self.warnings
        if self.left_out:
            flags = ", ".join(sorted(self.left_out))
            lines.add(f"left out {flags}, since the target decides the CPU and the GPU")
        return tuple(sorted(lines))


@dataclass(frozen=True)
class BuildContext:
    """Everything that is decided before the first compile."""

    plan: Plan
    folders: Folders
    jobs: Jobs
    notes: Notes
    common: Binary  # for code that any of the binaries may contain, such as a static library
    python_headers: tuple[str, ...]  # when cross-compiling: flags for the target's Python.h
    torch: Torch | None
    torch_users: frozenset[str]  # the extensions that are built against it

    def gpu_vendor(self, extension: str) -> str | None:
        """Returns the vendor whose GPU sources an extension is compiled with, if there is one."""
        plan, vendor = self.plan, self.plan.target.gpu.vendor
        has_sources = vendor in (plan.spec.extensions[extension].vendors or ())
        return vendor if has_sources and plan.compiled.extensions[extension].code else None
