"""The PEP 517 backend: setuptools' own, with hwconfig between its configuration and its commands.

[build-system]
build-backend = "hwconfig.build_hooks.backend"
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from hwconfig.startup import tune_interpreter as _tune_interpreter

_tune_interpreter()  # before the other imports, which gain most from it
# ruff: noqa: E402

from setuptools import build_meta

from .setuptools.hooks import Config as _Config
from .setuptools.hooks import hooked as _hooked
from .setuptools.project import Project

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


def get_requires_for_build_wheel(config_settings: _Config = None) -> list[str]:
    from .setuptools.requirements import build_requirements

    seen: list[Any] = []

    def remember(_: Project, distribution: Any) -> contextlib.nullcontext[None]:
        seen.append(distribution)
        return contextlib.nullcontext()

    with _hooked(config_settings, remember) as project:
        requires = build_meta.get_requires_for_build_wheel(config_settings)
        return requires + build_requirements(project, seen[-1] if seen else None)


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
    from .setuptools.build import building_wheel

    with _hooked(config_settings, building_wheel):
        return build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: _Config = None, metadata_directory: str | None = None
) -> str:
    from .setuptools.build import building_wheel
    from .setuptools.editable import add_unbuilt_notice

    with _hooked(config_settings, building_wheel) as project:
        name = build_meta.build_editable(wheel_directory, config_settings, metadata_directory)
        add_unbuilt_notice(project, Path(wheel_directory, name))
        return name


def build_sdist(sdist_directory: str, config_settings: _Config = None) -> str:
    from .setuptools.sdist import packing

    with _hooked(config_settings, packing):
        return build_meta.build_sdist(sdist_directory, config_settings)
