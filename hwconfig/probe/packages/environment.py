"""A Python environment: where its packages are, found without importing any."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...runtime.fit import finder


@dataclass(frozen=True)
class Module:
    places: tuple[Path, ...]  # its folders, or its one file
    regular: bool  # false for a bare folder, which Python would import as a namespace package


@dataclass(frozen=True)
class Environment:
    path: tuple[Path, ...]
    modules: Mapping[str, Module]  # the names asked for that were found, and their parents
    version: tuple[int, ...]
    python: str

    @property
    def markers(self) -> dict[str, str]:
        """The environment markers for its Python's version."""
        version = [str(part) for part in self.version]
        return {"python_version": ".".join(version[:2]), "python_full_version": ".".join(version)}


def current(names: Sequence[str]) -> Environment:
    """This process's own environment. It starts no child, and imports none of `names`."""
    return from_report(finder.describe_modules(names), sys.executable)


def from_report(report: Mapping[str, Any], python: str) -> Environment:
    """`report` is what describe_modules() gave in that interpreter."""
    modules = {}
    for name, (places, regular) in report["found"].items():
        modules[name] = Module(places=tuple(map(Path, places)), regular=regular)
    return Environment(
        path=tuple(map(Path, report["path"])),
        modules=modules,
        version=report["version"],
        python=python,
    )
