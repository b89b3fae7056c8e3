"""The PEP 517 backend: setuptools' own, with hwconfig between its configuration and its commands.

[build-system]
build-backend = "hwconfig.build_hooks.backend"
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hwconfig.startup import tuned_interpreter

if TYPE_CHECKING:
    from hwconfig.builder.project_folder import Config

    from .setuptools.hooks import SetuptoolsHooks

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


@contextlib.contextmanager
def _hooks(config_settings: Config) -> Iterator[SetuptoolsHooks]:
    with tuned_interpreter():  # the imports gain most from it, so they wait until here
        from hwconfig.builder.project_folder import hook_call

        from .setuptools.hooks import SetuptoolsHooks

        with hook_call():
            yield SetuptoolsHooks(config_settings)


def get_requires_for_build_wheel(config_settings: Config = None) -> list[str]:
    with _hooks(config_settings) as hooks:
        return hooks.get_requires_for_build_wheel()


def get_requires_for_build_sdist(config_settings: Config = None) -> list[str]:
    with _hooks(config_settings) as hooks:
        return hooks.get_requires_for_build_sdist()


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Config = None
) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.prepare_metadata(metadata_directory)


get_requires_for_build_editable = get_requires_for_build_wheel
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None
) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.build_wheel(wheel_directory, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None
) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.build_editable(wheel_directory, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Config = None) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.build_sdist(sdist_directory)
