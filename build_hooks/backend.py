"""The PEP 517 backend. It works inside setuptools, or around the back end that the project names.

[build-system]
build-backend = "hwconfig.build_hooks.backend"
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwconfig.startup import tuned_interpreter

if TYPE_CHECKING:
    from hwconfig.builder.project_folder import Config

    from .setuptools.hooks import SetuptoolsHooks
    from .wrapped.hooks import WrappedHooks

_ALWAYS = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


@contextlib.contextmanager
def _hooks(config_settings: Config) -> Iterator[SetuptoolsHooks | WrappedHooks]:
    with tuned_interpreter():  # the imports gain most from it, so they wait until here
        from hwconfig.builder.project_folder import Project, hook_call
        from hwconfig.project.pyproject import read_document

        with hook_call():
            project = Project(Path.cwd(), read_document(Path.cwd()), config_settings)
            if project.options.backend:
                from .wrapped.hooks import WrappedHooks

                yield WrappedHooks(project, config_settings)
            else:
                from .setuptools.hooks import SetuptoolsHooks

                yield SetuptoolsHooks(project, config_settings)


def get_requires_for_build_wheel(config_settings: Config = None) -> list[str]:
    with _hooks(config_settings) as hooks:
        return hooks.get_requires_for_build_wheel()


def get_requires_for_build_sdist(config_settings: Config = None) -> list[str]:
    with _hooks(config_settings) as hooks:
        return hooks.get_requires_for_build_sdist()


def get_requires_for_build_editable(config_settings: Config = None) -> list[str]:
    with _hooks(config_settings) as hooks:
        return hooks.get_requires_for_build_editable()


def _prepare_for_wheel(metadata_directory: str, config_settings: Config = None) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.prepare_metadata(metadata_directory, "wheel")


def _prepare_for_editable(metadata_directory: str, config_settings: Config = None) -> str:
    with _hooks(config_settings) as hooks:
        return hooks.prepare_metadata(metadata_directory, "editable")


_OPTIONAL = {
    "prepare_metadata_for_build_wheel": _prepare_for_wheel,
    "prepare_metadata_for_build_editable": _prepare_for_editable,
}


def __getattr__(name: str) -> Any:
    """Offers a hook for metadata only if the project's back end has it, which Meson's does not.

    The front end then builds the wheel once, and reads the metadata from that.
    """
    if name == "__all__":
        return [*_ALWAYS, *filter(_is_offered, _OPTIONAL)]
    if name in _OPTIONAL and _is_offered(name):
        return _OPTIONAL[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _is_offered(hook: str) -> bool:
    with tuned_interpreter():
        from hwconfig.errors import HwconfigError
        from hwconfig.project.options import parse_options
        from hwconfig.project.pyproject import read_document

        from .wrapped.other_backend import OtherBackend

        try:
            backend = parse_options(read_document(Path.cwd())).backend
            return backend is None or OtherBackend(backend).has(hook)
        except HwconfigError:  # the hook reports it
            return True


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
