"""Running a package's tests as if it were frozen for another target."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from . import render
from .adaptive.replan import replan
from .errors import HwconfigError
from .installed.package import read_record
from .pipeline import (
    ONLY_BUILDS_PROBE,
    accepted,
    plan_without_compilers,
    runtime_target,
    with_answers,
    with_set,
)
from .plan.model import Plan
from .probe.build_environment import BuildEnvironment
from .project import layout
from .project.options import ORIGIN
from .project.pyproject import project_above, read_spec
from .settings.variables import from_keywords, gather
from .target.model import Overrides

__all__ = ["frozen_for"]


@contextlib.contextmanager
def frozen_for(package: str, **overrides: str | os.PathLike[str] | None) -> Iterator[ModuleType]:
    """Within the block, `package` has the generated modules of a build for another target.

    The keywords are the settings (`gpu="h100"`); the HWCONFIG_* variables are not read. The
    package's other Python modules are imported afresh within the block, and nothing is written.
    Gives the `_hwconfig` module.
    """
    folder = _folder(package)
    build_env = BuildEnvironment(gather({}, from_keywords(overrides)), dict(os.environ))
    files = render.package_files(_plan(package, folder, build_env), may_stay_open=False)
    sources = {}
    for name, text in files.items():
        if name.endswith(".py"):
            module = name.removesuffix(".py").replace("/", ".")
            sources[f"{package}.{module}"] = (folder / name, text)
    with _imported_afresh(package, sources):
        yield importlib.import_module(f"{package}._hwconfig")


def _folder(package: str) -> Path:
    top, *rest = package.split(".")
    found = importlib.util.find_spec(top)
    if found and found.submodule_search_locations:
        for place in found.submodule_search_locations:
            if Path(place, *rest).is_dir():
                return Path(place, *rest)
    raise HwconfigError(f"{package} is not a package that can be imported.", "Install it first.")


def _plan(package: str, folder: Path, build_env: BuildEnvironment) -> Plan:
    record = read_record(package, folder) if (folder / layout.RECORD).exists() else None
    project = project_above(folder.resolve())
    if record and not (record.editable and project):
        spec = record.spec
    elif project:
        spec = read_spec(project, record.spec if record else None)
    else:
        raise HwconfigError(f"{package} has no {layout.RECORD}, and no {ORIGIN} lies above it.")
    if record and record.open and not record.editable:  # the wheel is the same on every machine
        stated = with_set(Overrides(), build_env, spec)
        target = runtime_target(build_env, spec, stated, tolerant=False)
        return replan(record, spec, with_answers(build_env, spec, target, ONLY_BUILDS_PROBE))
    return accepted(plan_without_compilers(build_env, spec, tolerant=False))


def _members(package: str) -> dict[str, ModuleType]:
    members = {}
    for name, module in list(sys.modules.items()):
        if name == package or name.startswith(f"{package}."):
            members[name] = module
    return members


def _is_compiled(module: ModuleType) -> bool:
    suffixes = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return (getattr(module, "__file__", None) or "").endswith(suffixes)


@contextlib.contextmanager
def _imported_afresh(package: str, sources: Mapping[str, tuple[Path, str]]) -> Iterator[None]:
    before = _members(package)
    saved = {name: dict(vars(before[name])) for name in sources if name in before}
    kept = {name: each for name, each in before.items() if name in sources or _is_compiled(each)}
    finder = _Finder(sources, kept)
    for name in before:
        del sys.modules[name]
    sys.meta_path.insert(0, finder)
    try:
        # A test module may already hold these, so they change in place.
        for name in saved:
            importlib.import_module(name)
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in _members(package):
            del sys.modules[name]
        sys.modules.update(before)
        parent, _, child = package.rpartition(".")
        if parent in sys.modules and package in before:
            setattr(sys.modules[parent], child, before[package])
        for name, namespace in saved.items():
            vars(before[name]).clear()
            vars(before[name]).update(namespace)


class _Finder:
    """Serves generated modules from text, and compiled ones as they are: they load only once."""

    def __init__(
        self, sources: Mapping[str, tuple[Path, str]], kept: Mapping[str, ModuleType]
    ) -> None:
        self.sources, self.kept = sources, kept
        self.specs = {name: module.__spec__ for name, module in kept.items()}

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources and name not in self.kept:
            return None
        return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType | None:
        module = self.kept.get(spec.name)
        if module and spec.name in self.sources:
            vars(module).clear()
        return module

    def exec_module(self, module: ModuleType) -> None:
        name = module.__spec__.name if module.__spec__ else ""
        if name in self.sources:
            path, text = self.sources[name]
            module.__file__ = str(path)
            exec(compile(text, f"<{path.name} for a test>", "exec"), vars(module))
        else:
            module.__spec__ = self.specs[name]
