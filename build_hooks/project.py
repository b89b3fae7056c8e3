"""The project being built: its options, and what setuptools knows of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from setuptools.extension import Library

from hwconfig.errors import HwconfigError
from hwconfig.plan.record import parse_record
from hwconfig.probe.build_environment import BuildEnvironment
from hwconfig.project import layout, pyproject
from hwconfig.project.layout import in_package
from hwconfig.project.options import ORIGIN, parse_options
from hwconfig.project.spec import Spec
from hwconfig.target.settings import from_config, variable
from hwconfig.target.text import encoding_of, read_bytes, read_text


class Project:
    def __init__(self, folder: Path, config: Mapping[str, Any] | None) -> None:
        self.folder, self._config = folder, config
        self.document = pyproject.read_document(folder)
        if (encoding := encoding_of(read_bytes(folder / ORIGIN, "it"))) != "utf-8":
            raise HwconfigError(
                f"{ORIGIN} is saved as {encoding.upper()}, which setuptools cannot read.",
                "Save it as UTF-8 with no byte order mark.",
            )
        self.options = parse_options(self.document)
        # As other projects' build requirement, hwconfig inherits settings meant for them.
        self.is_hwconfig = self.document.get("project", {}).get("name") == "hwconfig"
        if not self.is_hwconfig:
            # For a setup.py that calls the API, and for child builds that run the command.
            given = self.build_env.settings.given.values()
            os.environ.update(
                {variable(s.name): s.value for s in given if s.source.startswith("-C")}
            )

    @cached_property
    def build_env(self) -> BuildEnvironment:
        return BuildEnvironment.open(from_config(self._config), self.folder)

    def spec(self, distribution: Any) -> Spec:
        distribution.set_defaults()
        extras = distribution.extras_require or {}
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
        return pyproject.complete(
            self.options,
            self.folder,
            self.document,
            name=distribution.metadata.name,
            packages=list(distribution.packages or ()),
            sources=sources,
            dependencies=map(str, distribution.install_requires or ()),
            extras=[str(requirement) for each in extras.values() for requirement in each],
        )


def full_name(distribution: Any, extension: Any) -> str:
    return ".".join(filter(None, [distribution.ext_package, extension.name.replace("/", ".")]))


class SourceTree:
    """Maps paths in the wheel to the sources, where an editable install leaves its files."""

    def __init__(self, distribution: Any) -> None:
        self._folders = dict(distribution.package_dir or {})

    def locate(self, relative: str) -> Path:
        parts = PurePosixPath(relative).parts
        for length in range(len(parts) - 1, -1, -1):
            if (folder := self._folders.get(".".join(parts[:length]))) is not None:
                return Path(folder, *parts[length:])
        return Path(*parts)

    def is_authors(self, relative: str) -> bool:
        path = self.locate(relative)
        return path.is_file() and layout.MARK.encode() not in path.read_bytes()[:300]

    def obstacle_to_loader(self, name: str, extension: Any) -> str:
        if isinstance(extension, Library) or name.endswith(".__init__"):
            return "it is not an ordinary module"
        module = f"{name.replace('.', '/')}.py"
        return f"{self.locate(module)} has its name" if self.is_authors(module) else ""

    def leftovers(self, package: str | None) -> set[str]:
        """What an earlier editable install wrote here."""
        found = {in_package(package, name) for name in layout.GENERATED}
        record = self.locate(in_package(package, layout.RECORD))
        found = {each for each in found if each.endswith(".json") or not self.is_authors(each)}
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
