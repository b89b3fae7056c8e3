"""What one run can see: its settings, this machine and the environment being installed into."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..project.requirements import arrivals
from ..project.spec import ALWAYS_DETECTED, Spec
from ..settings.variables import Setting, Settings, gather
from ..target.model import Packages, Target
from ..target.packages import Seen, settle, with_as_found, with_packages
from .hardware.host import Host
from .hardware.local import local_host
from .installer.changes import with_request
from .installer.frontend import Destination, Purpose, find_destination
from .packages.distributions import distributions, installed_packages, probe_packages
from .packages.environment import Environment
from .packages.interpreter import inspect
from .packages.torch import read_torch


@dataclass(frozen=True)
class BuildEnvironment:
    """The settings, the machine and the packages of one run. Each is probed only once."""

    settings: Settings
    environ: Mapping[str, str]
    after_install: bool = False  # the package and its dependencies are in place
    standalone: bool = False  # the caller is no build hook, so it may run outside any installer
    _environments: dict[tuple[str, ...], Environment] = field(default_factory=dict)

    @classmethod
    def open(
        cls, explicit: Sequence[Setting] = (), project: Path | None = None, standalone: bool = False
    ) -> BuildEnvironment:
        """A front end runs hooks in the source folder; $PWD is still where the user typed."""
        environ = dict(os.environ)
        here = Path.cwd()
        folders = [here]
        if project is not None:
            folders.append(project)
            if project.resolve() == here and environ.get("PWD"):
                folders.insert(0, Path(environ["PWD"]))
        return cls(gather(environ, explicit, folders), environ, standalone=standalone)

    @cached_property
    def host(self) -> Host:
        return local_host(self.environ, has_rocm_torch=self._has_rocm_torch)

    @cached_property
    def destination(self) -> Destination:
        found = find_destination(self.environ, standalone=self.standalone)
        setting = self.settings.get("python")
        if setting is None:
            return found
        on_path = shutil.which(setting.value)
        if on_path and not self.settings.find(setting.value):
            python = Path(on_path)
        else:
            python = self.settings.path(setting)
        # Building a wheel without installing it adds nothing to the stated environment.
        request = found.request if found.purpose is Purpose.INSTALL else None
        source = "the environment in HWCONFIG_PYTHON"
        return replace(found, python=python, source=source, request=request)

    def python_environment(self, names: Sequence[str]) -> Environment | None:
        """Looks for `names` in the environment being installed into. None if there is none."""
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
            markers.update(environment.markers)
        return markers

    def dependencies_to_come(self, spec: Spec, target: Target) -> dict[str, bool]:
        """The dependencies that come after the build, and whether each replaces another version."""
        environment = self.python_environment(spec.detect)
        if self.after_install or environment is None:
            return {}
        installed = {each.name: each.version or "" for each in distributions(environment)}
        coming = arrivals(spec, installed, self.markers(spec, target)).dependencies
        return {name: each.distribution in installed for name, each in coming.items()}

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
        stated = target.stated.packages
        if self.after_install:
            return installed_packages(spec, environment, self.environ, stated, source)
        found = probe_packages(environment, self.environ, source)
        markers = self.markers(spec, target)
        coming = arrivals(spec, found.installed, markers)
        as_found = settle(spec.detect, found, Seen.EVERYTHING, stated, coming)
        if request is None:
            return as_found
        coming = with_request(coming, request, spec, list(distributions(environment)), markers)
        return with_as_found(settle(spec.detect, found, Seen.EVERYTHING, stated, coming), as_found)

    def _unseen(self, spec: Spec, target: Target, why: str) -> Packages:
        return self._settle(spec, target, Packages(source=why), Seen.NOTHING)

    def _settle(self, spec: Spec, target: Target, found: Packages, seen: Seen) -> Packages:
        coming = None
        if seen is Seen.NOTHING or not self.after_install:
            coming = arrivals(spec, found.installed, self.markers(spec, target))
        return settle(spec.detect, found, seen, target.stated.packages, coming)
