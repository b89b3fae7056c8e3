"""The PEP 517 backend: setuptools' own, with hwconfig between its configuration and its commands.

[build-system]
build-backend = "hwconfig.build_hooks.backend"
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import setuptools
from setuptools import build_meta

from hwconfig.errors import HwconfigError

from .project import Project

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

_Config = Mapping[str, Any] | None
_Step = Callable[[Project, Any], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def _hooked(config: _Config, step: _Step | None = None) -> Iterator[Project]:
    """Wraps setuptools' commands in `step`.

    By then setup.py, setup.cfg and pyproject.toml have all had their say. A cmdclass would replace
    the project's own, and an entry point would fire for every other project too.
    """
    original, environ = setuptools.Distribution.run_commands, dict(os.environ)
    # A setup.py that predates pyproject.toml expects to import its neighbours.
    sys.path.append(os.getcwd())

    def run_commands(distribution: Any) -> None:
        with step(project, distribution) if step else contextlib.nullcontext():
            original(distribution)

    try:
        project = Project(Path.cwd(), config)
        setuptools.Distribution.run_commands = run_commands  # type: ignore[method-assign,assignment]
        yield project
    except HwconfigError as error:
        sys.stdout.flush()
        print(f"hwconfig: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    finally:
        setuptools.Distribution.run_commands = original  # type: ignore[method-assign]
        with contextlib.suppress(ValueError):
            sys.path.remove(os.getcwd())
        os.environ.clear()
        os.environ.update(environ)


def get_requires_for_build_wheel(config_settings: _Config = None) -> list[str]:
    seen: list[Any] = []

    def remember(_: Project, distribution: Any) -> contextlib.nullcontext[None]:
        seen.append(distribution)
        return contextlib.nullcontext()

    with _hooked(config_settings, remember) as project:
        requires = build_meta.get_requires_for_build_wheel(config_settings)
        if not any(extension.torch for extension in project.options.extensions.values()):
            return requires
        from .torch import build_requirement

        return requires + build_requirement(project, seen[-1] if seen else None)


def get_requires_for_build_sdist(config_settings: _Config = None) -> list[str]:
    with _hooked(config_settings):
        return build_meta.get_requires_for_build_sdist(config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: _Config = None
) -> str:
    with _hooked(config_settings):
        return build_meta.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: _Config = None, metadata_directory: str | None = None
) -> str:
    from .build import building

    with _hooked(config_settings, building):
        return build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: _Config = None, metadata_directory: str | None = None
) -> str:
    from .build import building

    with _hooked(config_settings, building):
        return build_meta.build_editable(wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: _Config = None) -> str:
    from .sdist import packing

    with _hooked(config_settings, packing):
        return build_meta.build_sdist(sdist_directory, config_settings)
