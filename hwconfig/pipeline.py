"""The one way from overrides and a machine to a Plan. The hook, the commands and the API use it."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .data.cpu import cpu_arch
from .errors import HwconfigError
from .plan import plan
from .plan.cpu import features_to_try
from .plan.model import Plan
from .probe import cc, gpu_compilers
from .probe.environment import Environment, inspect
from .probe.frontend import Destination, find_destination
from .probe.machine import Host
from .probe.packages import probe_packages
from .project.spec import Spec
from .target.model import Gpu, Overrides, Packages, Target
from .target.overrides import read_overrides
from .target.packages import applicable, settle
from .target.resolve import resolve
from .target.settings import Setting, Settings, gather
from .target.toolchain import Compiler, Toolchain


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

    def environment(self, names: Sequence[str]) -> Environment | None:
        key, place = tuple(names), self.destination
        if key not in self._environments:
            setting = self.settings.get("python")
            origin = setting.source if setting else "the installer"
            found = inspect(place.python, names, place.environ, origin) if place.python else None
            self._environments[key] = found
        return self._environments[key]

    def stated(self, spec: Spec, earlier: Overrides | None = None) -> Overrides:
        return read_overrides(self.settings, spec.variants, self.host.arch, earlier)

    def target(self, spec: Spec, stated: Overrides, tolerant: bool = False) -> Target:
        return self._with_packages(spec, resolve(stated, self.host, spec.gpu, tolerant))

    def _with_packages(self, spec: Spec, target: Target) -> Target:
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
        environment = self.environment(spec.detect)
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
        if self.settings.get("python") and (environment := self.environment(spec.detect)):
            version = [str(part) for part in environment.version]
            markers["python_version"] = ".".join(version[:2])
            markers["python_full_version"] = ".".join(version)
        return markers

    def _compiler(self, spec: Spec, target: Target) -> Compiler | None:
        features, system = features_to_try(target, spec), platform.system()
        found = cc.probe_cc(target.cpu, features, self.host.arch, system, self.environ)
        return found if found and cc.builds_for(found, target.cpu.arch) else None

    def _toolchain(
        self, spec: Spec, target: Target, compiler: Compiler | None, for_nvcc: bool
    ) -> Toolchain:
        """GPU compilers are looked for only if something may be compiled with them."""
        arch, environ, notes = target.cpu.arch, self.environ, []
        if compiler is None and cpu_arch(arch).features:
            notes.append(f"no C compiler for {arch} was found, so CFLAGS were not tried on one")
        vendors = {"nvidia"} if for_nvcc else set()
        for extension in spec.extensions.values():
            unseen = [target.gpu.vendor or ""]
            vendors.update(unseen if extension.vendors is None else extension.vendors)
        if not target.gpu.present and "gpu" not in target.probed:
            vendors.clear()
        nvcc = hipcc = None
        if "nvidia" in vendors and target.gpu.vendor in (None, "nvidia"):
            environment = self.environment(spec.detect)
            site = [*map(Path, sys.path), *(environment.path if environment else ())]
            if path := gpu_compilers.find_nvcc(environ, site):
                nvcc = gpu_compilers.probe_nvcc(path, arch, self.host.arch, environ)
                if environ.get("CUDA_HOME") and not path.startswith(environ["CUDA_HOME"]):
                    notes.append("CUDA_HOME holds no nvcc, so another was used")
        if "amd" in vendors and target.gpu.vendor in (None, "amd"):
            hipcc = gpu_compilers.probe_hipcc(environ)
        return Toolchain(compiler, nvcc, hipcc, tuple(notes))

    def plan(self, spec: Spec, tolerant: bool = False, for_nvcc: bool = False) -> Plan:
        hardware = resolve(self.stated(spec), self.host, spec.gpu, tolerant)
        with ThreadPoolExecutor(1) as pool:  # both mostly wait for other programs
            compiler = pool.submit(self._compiler, spec, hardware)
            target = self._with_packages(spec, hardware)
        return plan(target, spec, self._toolchain(spec, target, compiler.result(), for_nvcc))


def accepted(result: Plan) -> Plan:
    """The plan, if nothing stops it."""
    if result.stops:
        raise HwconfigError(*result.stops[0].args)
    return result
