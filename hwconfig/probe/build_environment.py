"""What one run can see: its settings, this machine and the environment being installed into."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..project.requirements import Request, arrivals
from ..project.spec import ALWAYS_DETECTED, Spec
from ..settings.variables import Setting, Settings, gather
from ..target.model import Packages, Target
from ..target.packages import Seen, settle, with_packages
from .hardware.host import Host
from .hardware.local import local_host
from .installer.dependencies import with_unmet_dependencies
from .installer.frontend import Destination, Purpose, find_destination
from .packages.distributions import installed_packages, probe_packages
from .packages.environment import Environment, inspect
from .packages.torch import read_torch


@dataclass(frozen=True)
class BuildEnvironment:
    """One run's view of the world. What it has probed, it does not probe again."""

    settings: Settings
    environ: Mapping[str, str]
    after_install: bool = False  # the package and its dependencies are in place
    _environments: dict[tuple[str, ...], Environment] = field(default_factory=dict)

    @classmethod
    def open(
        cls, explicit: Sequence[Setting] = (), project: Path | None = None
    ) -> BuildEnvironment:
        """A front end runs hooks in the source folder; $PWD is still where the user typed."""
        environ = dict(os.environ)
        here = Path.cwd()
        folders = [here]
        if project is not None:
            folders.append(project)
            if project.resolve() == here and environ.get("PWD"):
                folders.insert(0, Path(environ["PWD"]))
        return cls(gather(environ, explicit, folders), environ)

    @cached_property
    def host(self) -> Host:
        return local_host(self.environ, has_rocm_torch=self._has_rocm_torch)

    @cached_property
    def destination(self) -> Destination:
        found = find_destination(self.environ)
        setting = self.settings.get("python")
        if setting is None:
            return found
        on_path = shutil.which(setting.value)
        if on_path and not self.settings.find(setting.value):
            python = Path(on_path)
        else:
            python = self.settings.path(setting)
        # A wheel that is only built adds nothing to the environment that was stated for it.
        request = found.request if found.purpose is Purpose.INSTALL else None
        source = "the environment in HWCONFIG_PYTHON"
        return replace(found, python=python, source=source, request=request)

    def python_environment(self, names: Sequence[str]) -> Environment | None:
        """The destination, asked for `names`; None if there is no destination."""
        python = self.destination.python
        if python is None:
            return None
        key = tuple(names)
        if key not in self._environments:
            setting = self.settings.get("python")
            origin = setting.source if setting else "the installer"
            self._environments[key] = inspect(python, names, self.destination.environ, origin)
        return self._environments[key]

    def with_packages(self, spec: Spec, target: Target) -> Target:
        return with_packages(target, self._packages(spec, target))

    def markers(self, spec: Spec, target: Target) -> dict[str, str]:
        """Where the target's environment markers differ from this process's."""
        markers = {}
        if target.cpu.arch != self.host.arch:
            markers["platform_machine"] = target.cpu.arch
        if self.settings.get("python") and (environment := self.python_environment(spec.detect)):
            version = [str(part) for part in environment.version]
            markers["python_version"] = ".".join(version[:2])
            markers["python_full_version"] = ".".join(version)
        return markers

    def _has_rocm_torch(self) -> bool:
        environment = self.python_environment(ALWAYS_DETECTED)
        if environment is None or "torch" not in environment.modules:
            return False
        torch = read_torch(environment.modules["torch"].places[0])
        return bool(torch and torch.hip)

    def _packages(self, spec: Spec, target: Target) -> Packages:
        if not self.settings.get("python"):
            profile = target.stated.profile
            if profile and profile.packages:
                return self._settle(spec, target, profile.packages, Seen.TOP_LEVEL)
            if target.stated.portable and not self.after_install:
                return self._unseen(spec, target, "unknown: HWCONFIG_TARGET is portable")
            if target.cpu.arch != self.host.arch:
                return self._unseen(spec, target, "unknown: the build is for another CPU arch")

        source, request = self.destination.source, self.destination.request
        environment = self.python_environment(spec.detect)
        if environment is None:
            return self._unseen(spec, target, source)
        if self.after_install:
            stated = target.stated.packages
            return installed_packages(spec, environment, self.environ, stated, source)
        found = probe_packages(environment, self.environ, source)
        if request and request.concurrent:
            found = _without_half_installed(found)
        if request and self.destination.follows_dependencies:
            request = with_unmet_dependencies(
                request,
                constraints=self.destination.constraints,
                spec=spec,
                environment=environment,
                markers=self.markers(spec, target),
            )
        return self._settle(spec, target, found, Seen.EVERYTHING, request)

    def _unseen(self, spec: Spec, target: Target, why: str) -> Packages:
        return self._settle(spec, target, Packages(source=why), Seen.NOTHING)

    def _settle(
        self,
        spec: Spec,
        target: Target,
        found: Packages,
        seen: Seen,
        request: Request | None = None,
    ) -> Packages:
        coming = None
        if seen is Seen.NOTHING or not self.after_install:
            coming = arrivals(spec, found.installed, self.markers(spec, target), request)
        return settle(spec.detect, found, seen, target.stated.packages, coming)


def _without_half_installed(found: Packages) -> Packages:
    """An installer writes RECORD last. Until then, a package's files cannot be relied on."""
    by_name = dict(found.by_name)
    if "torch" in by_name and by_name["torch"].distribution is None:
        del by_name["torch"]
        found = replace(found, torch=None)
    if "triton" in by_name and by_name["triton"].distribution is None:
        del by_name["triton"]
        found = replace(found, triton=None)
    return replace(found, by_name=by_name)
