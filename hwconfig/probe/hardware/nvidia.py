"""Asking the CUDA driver in a child process, which may crash or hang without harm."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...runtime.gpu import cuda
from ...runtime.process import Child
from ..children import own_interpreter, script_arguments

TIMEOUT = 30.0


class CudaProbe:
    """Starts the child at once, as the driver is slow. `libraries` replace the usual names."""

    def __init__(self, environ: Mapping[str, str], libraries: tuple[str, ...] = ()) -> None:
        self._libraries = list(libraries)
        self._child = None
        if python := own_interpreter():
            self._child = Child([python, "-I", "-S", *script_arguments(cuda), *libraries], environ)

    def report(self, timeout: float = TIMEOUT) -> dict[str, Any]:
        """What cuda_report() gives, or why it is `unanswered`."""
        if self._child is None:
            return cuda.cuda_report(self._libraries)
        result = self._child.result(timeout)
        return result.report() or {"unanswered": result.failure}
