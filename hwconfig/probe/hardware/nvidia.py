"""Asking the CUDA driver in a child process, which may crash or hang without harm."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...runtime.gpu import cuda
from ...runtime.process import Result, run

TIMEOUT = 30.0


def ask_cuda(
    environ: Mapping[str, str], libraries: tuple[str, ...] = (), timeout: float = TIMEOUT
) -> dict[str, Any]:
    """What cuda_report() gives, or why it is `unanswered`. `libraries` replace the usual names."""
    python = _interpreter()
    if python is None:
        return cuda.cuda_report(list(libraries))
    result = _run_child(python, environ, libraries, timeout)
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


def _run_child(
    python: str, environ: Mapping[str, str], libraries: tuple[str, ...], timeout: float
) -> Result:
    if Path(cuda.__file__).is_file():
        return run([python, "-I", "-S", cuda.__file__, *libraries], environ, timeout)
    import inspect  # the module is in a zip file

    try:
        source = inspect.getsource(cuda)
    except OSError:
        return Result(None, err="has no source file to run")
    return run([python, "-I", "-S", "-", *libraries], environ, timeout, text=source)
