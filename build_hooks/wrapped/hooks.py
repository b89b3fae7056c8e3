"""The PEP 517 hooks of a project that names another back end."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hwconfig.builder.project_folder import Config, Project, SourceTree
from hwconfig.project import pyproject
from hwconfig.project.discovery import discover
from hwconfig.project.spec import Spec
from hwconfig.settings.variables import is_ours

from .other_backend import OtherBackend


class WrappedHooks:
    """Each hook imports only what it needs, because a front end runs each in a new process."""

    def __init__(self, project: Project, config: Config) -> None:
        self._project = project
        self._backend = OtherBackend(str(project.options.backend))
        # scikit-build-core and Meson reject the keys that they do not know.
        self._config = {key: value for key, value in (config or {}).items() if not is_ours(key)}

    def get_requires_for_build_wheel(self) -> list[str]:
        return self._requires("wheel") + self._torch_requirement()

    def get_requires_for_build_editable(self) -> list[str]:
        return self._requires("editable") + self._torch_requirement()

    def get_requires_for_build_sdist(self) -> list[str]:
        return self._requires("sdist")

    def prepare_metadata(self, folder: str, kind: str) -> str:
        return str(self._call(f"prepare_metadata_for_build_{kind}", folder))

    def build_wheel(self, folder: str, metadata: str | None) -> str:
        from hwconfig.builder.package_build import PackageBuild

        from .wheel_build import build_wheel

        with PackageBuild(self._project, *self._read(), editable=False) as build:
            return build_wheel(build, self._backend, self._config, Path(folder))

    def build_editable(self, folder: str, metadata: str | None) -> str:
        from hwconfig.builder.package_build import PackageBuild

        from .wheel_build import build_editable

        with PackageBuild(self._project, *self._read(), editable=True) as build:
            return build_editable(build, self._backend, self._config, Path(folder))

    def build_sdist(self, folder: str) -> str:
        from hwconfig.builder.archives import SdistContents

        contents = SdistContents(self._project, *self._read())
        with tempfile.TemporaryDirectory(prefix="hwconfig-") as scratch:
            name = str(self._call("build_sdist", scratch))
            contents.revise(Path(scratch, name))
            Path(folder).mkdir(parents=True, exist_ok=True)
            shutil.move(Path(scratch, name), Path(folder, name))
        return name

    def _call(self, hook: str, *folders: str) -> Any:
        return self._backend.call(hook, *folders, config=self._config)

    def _requires(self, kind: str) -> list[str]:
        hook = f"get_requires_for_build_{kind}"
        return list(self._call(hook)) if self._backend.has(hook) else []

    def _torch_requirement(self) -> list[str]:
        if not any(extension.torch for extension in self._project.options.extensions.values()):
            return []
        from hwconfig.builder.torch_choice import torch_requirement

        return torch_requirement(self._project.build_env, self._read()[0])

    def _read(self) -> tuple[Spec, SourceTree]:
        folder, document = self._project.folder, self._project.document
        spec = pyproject.spec_of(document, folder, options=self._project.options)
        return spec, SourceTree(discover(folder, document).package_dir)
