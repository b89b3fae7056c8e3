"""The command that runs one of our own modules as a script, in a child process."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType


def own_interpreter() -> str | None:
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


def script_arguments(module: ModuleType) -> list[str]:
    """The arguments with which Python runs the module, which may be in a zip file."""
    if Path(str(module.__file__)).is_file():
        return [str(module.__file__)]
    import inspect

    return ["-c", inspect.getsource(module)]
