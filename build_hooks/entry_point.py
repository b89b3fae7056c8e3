"""Makes `python setup.py ...` build the same package as the backend does.

setuptools calls this entry point for every project that it builds. So the module imports almost
nothing until it has found the backend's name in pyproject.toml.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BACKEND = "hwconfig.build_hooks.backend"


def finalize_distribution(distribution: Any) -> None:
    # Only setup() gives a script name; tools make a Distribution for purposes of their own.
    if not distribution.script_name:
        return
    callers = _callers()
    # Under a front end, the project's backend is in charge.
    if "setuptools.build_meta" in callers or not _is_the_projects_own(distribution, callers):
        return
    try:
        with open("pyproject.toml", "rb") as file:
            text = file.read()
    except OSError:
        return
    if BACKEND.encode() in text or b"tool.hwconfig" in text:
        from .setuptools.setup_py import take_over

        take_over(distribution)


def _is_the_projects_own(distribution: Any, callers: dict[str, str]) -> bool:
    """Whether this setup() builds the project in the current folder.

    Other scripts there may call setup() too, for modules of their own. `script_name` does not tell
    them apart, because cythonize gives the name setup.py.
    """
    script = callers.get("__main__")
    if not script:  # python -c "from setuptools import setup; setup()"
        return not (distribution.ext_modules or os.path.exists("setup.py"))
    return os.path.realpath(script) == os.path.realpath("setup.py")


def _callers() -> dict[str, str]:
    """The file of each module on the call stack. Of two with one name, the nearer counts."""
    files: dict[str, str] = {}
    frame: Any = sys._getframe()
    while frame:
        files.setdefault(frame.f_globals.get("__name__"), frame.f_globals.get("__file__", ""))
        frame = frame.f_back
    return files
