"""What one run can see: its settings, this machine and the environment being installed into."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..project import requirements
from ..project.spec import Spec
from ..target.model import Packages, Target
from ..target.packages import Seen, settle, with_packages
from ..target.settings import Setting, Settings, gather
from .environment import Environment, inspect
from .frontend import Destination, find_destination
from .machine import Host
from .packages import installed_packages, probe_packages


@dataclass(frozen=True)
class BuildEnvironment:
    """One run's view of the world. What it has probed, it does not probe again."""

    settings: Settings
    environ: Mapping[str, str]
    after_install: bool = False  # the package and its dependencies are in place
    _environments: dict[tuple[str, ...], Environment | None] = field(default_factory=dict)

    @classmethod
    def open(
        cls, explicit: Sequence[Setting] = (), project: Path | None = None
    ) -> BuildEnvironment:
        """A front end runs hooks in the source folder; $PWD is still where the user typed."""
        environ = dict(os.environ)
        here = Path.cwd()
        in_hook = project is not None and project.resolve() == here and environ.get("PWD")
        folders = [Path(environ["PWD"])] if in_hook else []
        folders += [here, *([project] if project else [])]
        return cls(gather(environ, explicit, folders), environ)

    @cached_property
    def host(self) -> Host:
        return Host(self.environ)

    @cached_property
    def destination(self) -> Destination:
        found = find_destination(self.environ)
        if setting := self.settings.get("python"):
            on_path = None if self.settings.find(setting.value) else shutil.which(setting.value)
            python = Path(on_path) if on_path else self.settings.path(setting)
            return Destination(python, "the environment in HWCONFIG_PYTHON", found.environ)
        return found

    def python_environment(self, names: Sequence[str]) -> Environment | None:
        key, place = tuple(names), self.destination
        if key not in self._environments:
            setting = self.settings.get("python")
            origin = setting.source if setting else "the installer"
            found = inspect(place.python, names, place.environ, origin) if place.python else None
            self._environments[key] = found
        return self._environments[key]

    def with_packages(self, spec: Spec, target: Target) -> Target:
        return with_packages(target, self._packages(spec, target))

    def _packages(self, spec: Spec, target: Target) -> Packages:
        stated = target.stated.packages
        found, seen = self._packages_elsewhere(target)
        if found is None:
            source = self.destination.source
            environment = self.python_environment(spec.detect)
            if environment is None:
                found, seen = Packages(source=source), Seen.NOTHING
            elif self.after_install:
                return installed_packages(spec, environment, self.environ, stated, source)
            else:
                found, seen = probe_packages(environment, self.environ, source), Seen.EVERYTHING
        if self.after_install and seen is not Seen.NOTHING:
            return settle(spec.detect, found, seen, stated)
        arrivals = requirements.arrivals(spec, found.installed, self.markers(spec, target))
        return settle(spec.detect, found, seen, stated, arrivals)

    def _packages_elsewhere(self, target: Target) -> tuple[Packages | None, Seen]:
        """What is known of another machine's packages; None if the destination's count."""
        if self.settings.get("python"):
            return None, Seen.NOTHING
        profile = target.stated.profile
        if profile and profile.packages:
            return profile.packages, Seen.TOP_LEVEL
        if target.stated.portable and not self.after_install:
            return Packages(source="unknown: HWCONFIG_TARGET is portable"), Seen.NOTHING
        if target.cpu.arch != self.host.arch:
            return Packages(source="unknown: the build is for another CPU arch"), Seen.NOTHING
        return None, Seen.NOTHING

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
