"""Saying what to do when a source tree lacks its generated modules, as after `git clean`.

hwconfig's pytest plugin uses this file, and an editable install carries a copy of it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_GENERATED_MODULES = ("_hwconfig", "_hwdispatch", "_hwmath", "_hwruntime")


class _UnbuiltFinder:
    """It comes last, so it is asked only for what no other finder has."""

    def __init__(self, distribution: str | None, extensions: Sequence[str]) -> None:
        self.distribution = distribution
        self.extensions = extensions

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        is_generated = name.rpartition(".")[2] in _GENERATED_MODULES or name in self.extensions
        if not path or not is_generated:
            return
        # importlib.util.find_spec() only asks, and must go on answering None.
        if sys._getframe(2).f_code.co_name == "find_spec":
            return
        project = _unbuilt_project(next(iter(path)))
        if project is None:
            return
        reinstall = "--reinstall"
        if self.distribution:
            reinstall = f"--reinstall-package {self.distribution}"
        # With a `name`, `from . import _hwconfig` would put its own message in place of this one.
        raise ModuleNotFoundError(
            f"No module named {name!r}: a build generates it, and this source tree has none.\n"
            f"  In {project}, run: pip install -e .\n"
            f"  With uv, run: uv sync {reinstall}"
        )


def explain_missing_modules(
    distribution: str | None = None, extensions: Sequence[str] = ()
) -> None:
    """From now on, importing a generated module that is missing says what to do."""
    if not any(isinstance(finder, _UnbuiltFinder) for finder in sys.meta_path):
        sys.meta_path.append(_UnbuiltFinder(distribution, extensions))


def _unbuilt_project(package: str) -> str | None:
    """The project above a package's folder, if it uses hwconfig and nothing is generated there."""
    if os.path.exists(os.path.join(package, "_hwconfig.py")):
        return None
    folder = os.path.abspath(package)
    while not os.path.isfile(os.path.join(folder, "pyproject.toml")):
        if os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)
    with open(os.path.join(folder, "pyproject.toml"), "rb") as file:
        if b"hwconfig" not in file.read():
            return None
    return folder
