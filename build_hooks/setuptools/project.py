"""The project being built: its options, and what setuptools knows of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from setuptools.config import pyprojecttoml
from setuptools.extension import Library

from hwconfig.errors import HwconfigError
from hwconfig.plan.record import parse_record
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.project import layout, pyproject, requirements
from hwconfig.project.layout import in_package
from hwconfig.project.options import ORIGIN, parse_options
from hwconfig.project.spec import Spec
from hwconfig.settings.variables import from_config, variable
from hwconfig.text import encoding_of, read_bytes, read_text

from . import bundle


class Project:
    def __init__(self, folder: Path, config: Mapping[str, Any] | None) -> None:
        self.folder = folder
        self.constants_file: Path | None = None  # in the source tree; known once spec() has run
        self.extensions: list[str] = []  # likewise
        self._config = config
        self.document = pyproject.read_document(folder)
        if (encoding := encoding_of(read_bytes(folder / ORIGIN, "it"))) != "utf-8":
            raise HwconfigError(
                f"{ORIGIN} is saved as {encoding.upper()}, which setuptools cannot read.",
                "Save it as UTF-8 with no byte order mark.",
            )
        _validate_for_setuptools(self.document)
        # The backend that is named may be an in-tree wrapper of ours.
        self.options = replace(parse_options(self.document), other_backend=False)
        # As other projects' build requirement, hwconfig inherits settings meant for them.
        self.is_hwconfig = self.document.get("project", {}).get("name") == "hwconfig"
        if not self.is_hwconfig:
            # For a setup.py that calls the API, and for child builds that run the command.
            from_frontend = from_config(config)
            for setting in self.build_env.settings.given.values():
                if setting in from_frontend:
                    os.environ[variable(setting.name)] = setting.value
            bundle.offer_to_children()

    @cached_property
    def build_env(self) -> BuildEnvironment:
        return BuildEnvironment.open(from_config(self._config), self.folder)

    def spec(self, distribution: Any) -> Spec:
        distribution.set_defaults()
        extras: list[str] = []
        for extra in (distribution.extras_require or {}).values():
            extras += map(str, extra)
        tree = SourceTree(distribution)
        sources = {}
        for extension in distribution.ext_modules or ():
            name = full_name(distribution, extension)
            obstacle = tree.obstacle_to_loader(name, extension)
            if obstacle and name in self.options.extensions:
                raise HwconfigError(
                    f"cannot put a loader in front of the extension {name}: {obstacle}.",
                    "Rename it, or take it out of [tool.hwconfig.extensions].",
                )
            if not obstacle:  # the others are built as they would be without us
                sources[name] = pyproject.gpu_vendors(extension.sources)
        spec = pyproject.complete(
            self.options,
            self.folder,
            self.document,
            name=distribution.metadata.name,
            packages=list(distribution.packages or ()),
            sources=sources,
            dependencies=map(str, distribution.install_requires or ()),
            extras=extras,
        )
        self.constants_file = self.folder / tree.locate(in_package(spec.package, layout.CONSTANTS))
        self.extensions = list(spec.extensions)
        return spec


def _validate_for_setuptools(document: Mapping[str, Any]) -> None:
    """setuptools would make the same check later, and end in a traceback."""
    tables: dict[str, Any] = {}
    if "project" in document:
        tables["project"] = document["project"]
    if "setuptools" in document.get("tool", {}):
        tables["tool"] = {"setuptools": document["tool"]["setuptools"]}
    try:
        pyprojecttoml.validate(tables, ORIGIN)
    except ValueError as error:
        problem = str(error).partition("configuration error: ")[2] or str(error)
        raise HwconfigError(f"setuptools refuses {ORIGIN}: {problem.rstrip('.')}.") from None
    requirements.normalize(document.get("project", {}).get("dependencies", ()))


def full_name(distribution: Any, extension: Any) -> str:
    name: str = extension.name.replace("/", ".")
    if distribution.ext_package:
        return f"{distribution.ext_package}.{name}"
    return name


class SourceTree:
    """Maps paths in the wheel to the sources, where an editable install leaves its files."""

    def __init__(self, distribution: Any) -> None:
        self._folders = dict(distribution.package_dir or {})

    def locate(self, relative: str) -> Path:
        return layout.source_path(self._folders, relative)

    def is_authors(self, relative: str) -> bool:
        return layout.is_authors(self.locate(relative))

    def obstacle_to_loader(self, name: str, extension: Any) -> str:
        """Why no loader can stand in front of an extension; empty if one can."""
        if isinstance(extension, Library) or name.endswith(".__init__"):
            return "it is not an ordinary module"
        module = f"{name.replace('.', '/')}.py"
        if self.is_authors(module):
            return f"{self.locate(module)} has its name"
        return ""

    def leftovers(self, package: str | None) -> set[str]:
        """What an earlier editable install wrote here."""
        found = set()
        for name in layout.GENERATED:
            if name == layout.RECORD or not self.is_authors(in_package(package, name)):
                found.add(in_package(package, name))
        record = self.locate(in_package(package, layout.RECORD))
        if record.exists():
            try:
                found.update(parse_record(read_text(record, str(record)), str(record)).files)
            except HwconfigError as error:
                raise HwconfigError(error.args[0], "Delete it; a build writes it anew.") from None
        return found


def extend(distribution: Any, command: str, mixin: type, **attributes: object) -> None:
    """Put our methods in front of a command, whichever class the project uses for it."""
    base = distribution.get_command_class(command)
    distribution.cmdclass[command] = type(base.__name__, (mixin, base), attributes)
