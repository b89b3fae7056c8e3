"""The project that a hook is called for: its options, its settings and its source tree."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import HwconfigError
from ..probe.build_environment import BuildEnvironment
from ..project import layout
from ..project.layout import in_package
from ..project.options import parse_options
from ..project.spec import Spec
from ..settings.variables import from_config, variable
from ..text import read_text

#: The folder in which an sdist carries hwconfig. The dot keeps it from being taken for a package.
BUNDLE = "hwconfig.bundle"

#: The folder of the hwconfig that is running.
HOME = Path(__file__).absolute().parent.parent

Config = Mapping[str, Any] | None  # a front end's config settings


@contextlib.contextmanager
def hook_call() -> Iterator[None]:
    """Turns our errors into one message, and undoes what a build sets in the environment."""
    try:
        with restored_environment():
            yield
    except HwconfigError as error:
        sys.stdout.flush()
        print(f"hwconfig: {error}", file=sys.stderr)
        raise SystemExit(2) from None


@contextlib.contextmanager
def restored_environment() -> Iterator[None]:
    environ = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(environ)


class Project:
    """Creating one exports its settings to the environment, so do that within `hook_call`."""

    def __init__(self, folder: Path, document: Mapping[str, Any], config: Config) -> None:
        self.folder = folder
        self.document = document  # its pyproject.toml
        self._config = config
        # The backend that is named may be an in-tree wrapper of ours.
        self.options = replace(parse_options(self.document), other_backend=False)
        # When hwconfig is built as another project's requirement, it inherits that project's
        # settings.
        self.is_hwconfig = self.document.get("project", {}).get("name") == "hwconfig"
        if not self.is_hwconfig:
            self._export_settings()

    @cached_property
    def build_env(self) -> BuildEnvironment:
        return BuildEnvironment.open(from_config(self._config), self.folder)

    def _export_settings(self) -> None:
        """Exports the settings for a setup.py that calls the API, and for child builds."""
        from_frontend = from_config(self._config)
        for setting in self.build_env.settings.given.values():
            if setting in from_frontend:
                os.environ[variable(setting.name)] = setting.value
        if HOME.parent.name == BUNDLE:  # a bundle is not installed, so a child would not find it
            entries = [os.environ.get("PYTHONPATH", ""), str(HOME.parent)]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, entries))


class SourceTree:
    """Maps paths in the wheel to the sources, where an editable install leaves its files."""

    def __init__(self, package_folders: Mapping[str, str]) -> None:
        self._folders = dict(package_folders)

    def locate(self, relative: str) -> Path:
        return layout.source_path(self._folders, relative)

    def is_authors(self, relative: str) -> bool:
        return layout.is_authors(self.locate(relative))

    def leftovers(self, package: str | None) -> set[str]:
        """Lists what an earlier editable install wrote here."""
        record = in_package(package, layout.RECORD)
        generated = [in_package(package, name) for name in layout.GENERATED]
        ours = [relative for relative in generated if not self.is_authors(relative)]
        return {record, *ours, *recorded_files(self.locate(record))}

    def check_no_overwrite(self, spec: Spec) -> None:
        """Raises if a file of the author's has the name of one that a build generates."""
        ours = self.leftovers(spec.package)
        for name in [*layout.GENERATED, *(template.output for template in spec.templates)]:
            relative = in_package(spec.package, name)
            if relative not in ours and self.locate(relative).exists():
                raise HwconfigError(
                    f"{self.locate(relative)} is in the way of a generated file.",
                    "Move it or delete it.",
                )


def recorded_files(record: Path) -> tuple[str, ...]:
    """Lists the files that were written with a _hwconfig.json, if there is one."""
    if not record.exists():
        return ()
    from ..plan.record import parse_record  # the hooks that only read metadata need no planner

    try:
        return parse_record(read_text(record, str(record)), str(record)).files
    except HwconfigError as error:
        raise HwconfigError(error.args[0], "Delete it; the next build writes it again.") from None
