"""What one run can see: its settings, this machine and the environment being installed into."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..project.spec import Spec
from ..target.model import Gpu, Packages, Target
from ..target.packages import applicable, settle
from ..target.settings import Setting, Settings, gather
from .environment import Environment, inspect
from .frontend import Destination, find_destination
from .machine import Host
from .packages import probe_packages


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
        target = replace(target, packages=self.packages(spec, target))
        torch = target.packages.torch
        if "gpu" in target.probed and target.gpu.present is False and torch and torch.xpu:
            return replace(target, gpu=Gpu(True, "intel", source="probed (torch is built for XPU)"))
        return target

    def found_packages(self, spec: Spec, target: Target) -> tuple[Packages, bool]:
        """The packages where the build will run, and whether they could be seen at all."""
        profile, chosen = target.stated.profile, self.settings.get("python")
        if not chosen:
            if profile and profile.packages:
                return profile.packages, True
            if target.stated.portable and not self.after_install:
                return Packages(source="unknown: HWCONFIG_TARGET is portable"), False
            if target.cpu.arch != self.host.arch:
                return Packages(source="unknown: the build is for another CPU arch"), False
        environment = self.python_environment(spec.detect)
        if environment is None:
            return Packages(source=self.destination.source), False
        return probe_packages(environment, self.environ, self.destination.source), True

    def packages(self, spec: Spec, target: Target) -> Packages:
        found, seen = self.found_packages(spec, target)
        markers = self.markers(spec, target)
        if self.after_install and seen:
            spec = replace(spec, dependencies=(), extras=())
        return settle(
            spec.detect,
            found,
            seen,
            applicable(spec.dependencies, markers),
            applicable(spec.extras, markers),
            spec.distributions,
            target.stated.packages,
        )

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
