"""Wraps setuptools' PEP 517 hooks. hwconfig runs after configuration and before the commands."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import setuptools
from setuptools import build_meta

from hwconfig.builder.project_folder import Config, Project
from hwconfig.errors import HwconfigError
from hwconfig.project import pyproject

from .distribution import Mixin, check_document, extend, read_distribution

_Step = Callable[[Any], contextlib.AbstractContextManager[object]]


class SetuptoolsHooks:
    """Each hook imports only what it needs, because a front end runs each in a new process."""

    def __init__(self, project: Project, config: Config) -> None:
        check_document(project)
        self._config = config
        self._project = project

    def get_requires_for_build_wheel(self) -> list[str]:
        with self._around_commands() as distributions:
            requires = build_meta.get_requires_for_build_wheel(self._config)
        if not distributions:  # setup.py stopped first, to ask for its setup_requires
            spec = pyproject.read_spec(self._project.folder)
        elif distributions[-1].ext_modules:
            spec, _ = read_distribution(self._project, distributions[-1])
        else:
            return requires
        if not any(extension.torch for extension in spec.extensions.values()):
            return requires
        from hwconfig.builder.torch_choice import torch_requirement

        from .commands import may_take_prebuilt

        try:
            return requires + torch_requirement(self._project.build_env, spec)
        except HwconfigError:
            if distributions and may_take_prebuilt(distributions[-1]):
                return requires  # if it has to compile after all, the build reports this
            raise

    get_requires_for_build_editable = get_requires_for_build_wheel

    def get_requires_for_build_sdist(self) -> list[str]:
        with self._around_commands():
            return build_meta.get_requires_for_build_sdist(self._config)

    def prepare_metadata(self, folder: str, kind: str) -> str:
        with self._around_commands():
            return build_meta.prepare_metadata_for_build_wheel(folder, self._config)

    def build_wheel(self, folder: str, metadata: str | None) -> str:
        from .commands import building_wheel

        with self._around_commands(lambda each: building_wheel(self._project, each)):
            return build_meta.build_wheel(folder, self._config, metadata)

    def build_editable(self, folder: str, metadata: str | None) -> str:
        from hwconfig.builder.archives import add_unbuilt_notice

        from .commands import PLACE_FILES, building_wheel

        with self._around_commands(lambda each: building_wheel(self._project, each)) as seen:
            name = build_meta.build_editable(folder, self._config, metadata)
        if seen:
            build = seen[-1].cmdclass[PLACE_FILES].build
            add_unbuilt_notice(self._project, build.spec, build.tree, Path(folder, name))
        return name

    def build_sdist(self, folder: str) -> str:
        with self._around_commands(lambda each: packing(self._project, each)):
            return build_meta.build_sdist(folder, self._config)

    @contextlib.contextmanager
    def _around_commands(self, step: _Step = contextlib.nullcontext) -> Iterator[list[Any]]:
        """Wraps setuptools' commands in `step`. Yields the Distributions that ran them.

        By the time that commands run, setup.py, setup.cfg and pyproject.toml have all been read. A
        cmdclass is not used, because it would replace the project's own.
        """
        original, folder = setuptools.Distribution.run_commands, str(self._project.folder)
        distributions = []

        def run_commands(distribution: Any) -> None:
            distributions.append(distribution)
            with step(distribution):
                original(distribution)

        # A setup.py that predates pyproject.toml expects to import its neighbours.
        sys.path.append(folder)
        setuptools.Distribution.run_commands = run_commands  # type: ignore[method-assign,assignment]
        try:
            yield distributions
        except (Exception, SystemExit) as error:
            if "torch.utils.cpp_extension" in sys.modules:
                from .torch_extensions import blame_torch_without_cuda

                blame_torch_without_cuda(error)
            raise
        finally:
            setuptools.Distribution.run_commands = original  # type: ignore[method-assign]
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)


@contextlib.contextmanager
def packing(project: Project, distribution: Any) -> Iterator[None]:
    """Gives the sdist command hwconfig's choice of files."""
    from hwconfig.builder.archives import SdistContents

    contents = SdistContents(project, *read_distribution(project, distribution))

    class Sdist(Mixin):
        def make_release_tree(self, base_dir: str, files: list[str]) -> None:
            super().make_release_tree(base_dir, contents.choose(files))
            contents.finish(Path(base_dir))

    extend(distribution, "sdist", Sdist)
    yield
