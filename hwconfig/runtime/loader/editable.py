"""Finds the files that hwconfig generated for an editable install, which lie in this folder.

Back ends other than setuptools would put them into the sdist if they lay among the sources.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from importlib.machinery import ModuleSpec


class _GeneratedFinder:
    def __init__(self, modules: list[str]) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        from importlib.machinery import PathFinder

        folder = os.path.join(os.path.dirname(__file__), *name.split(".")[:-1])
        return PathFinder.find_spec(name, [folder])


def install(modules: list[str]) -> None:
    sys.meta_path.insert(0, _GeneratedFinder(modules))


def modules_among(files: Iterable[str]) -> list[str]:
    """The outermost modules and packages that these paths belong to."""
    sources = [file.removesuffix(".py") for file in files if file.endswith(".py")]
    names = {source.removesuffix("/__init__").replace("/", ".") for source in sources}
    return sorted(name for name in names if name.rpartition(".")[0] not in names)
