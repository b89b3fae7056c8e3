"""Asking the CUDA driver in a child process, which may crash or hang without harm."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...runtime.gpu import cuda
from ...runtime.process import Child

TIMEOUT = 30.0


class CudaProbe:
    """The child starts at once, since the driver is slow. `libraries` replace the usual names."""

    def __init__(self, environ: Mapping[str, str], libraries: tuple[str, ...] = ()) -> None:
        self._libraries = list(libraries)
        self._child = None
        if python := _interpreter():
            self._child = Child([python, "-I", "-S", *_script(), *libraries], environ)

    def report(self, timeout: float = TIMEOUT) -> dict[str, Any]:
        """What cuda_report() gives, or why it is `unanswered`."""
        if self._child is None:
            return cuda.cuda_report(self._libraries)
        result = self._child.result(timeout)
        return result.report() or {"unanswered": result.failure}


def _interpreter() -> str | None:
    """A Python to run the child in.

    Under PyInstaller or uwsgi, sys.executable is the application, which would start all over again.
    """
    if getattr(sys, "frozen", False):
        return None
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy", "platform-python")):
        return sys.executable
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    for name in (f"bin/python{version}", "bin/python3", "python.exe"):
        if Path(sys.exec_prefix, name).is_file():
            return str(Path(sys.exec_prefix, name))
    return None


def _script() -> list[str]:
    """The arguments with which Python runs cuda.py, which may be in a zip file."""
    if Path(cuda.__file__).is_file():
        return [cuda.__file__]
    import inspect

    return ["-c", inspect.getsource(cuda)]
