"""The machine that hwconfig runs on, or a recorded one."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..target.model import Cpu, Driver, Gpu
from .cpu import from_cpuinfo, probe_cpu, process_arch
from .nvidia import probe_nvidia
from .rocm import hip_version, probe_rocm
from .vendors import probe_vendors


@dataclass(frozen=True)
class Host:
    environ: Mapping[str, str]
    root: Path | None = None  # a recorded machine's files; nothing of this one is asked then

    @cached_property
    def arch(self) -> str:
        return process_arch()

    @property
    def cross_arch(self) -> str | None:
        """The arch that crossenv or conda-build is building for, if it is not ours."""
        named = self.environ.get("_PYTHON_HOST_PLATFORM", "").rpartition("-")[2]
        arch = cpu_arch(named).name
        return arch if arch in CPU_ARCHS and arch != self.arch else None

    def cpu(self) -> Cpu:
        if self.root:
            return from_cpuinfo(self.root, self.arch, trust_file=True)
        return probe_cpu(platform.system(), self.arch, self.environ)

    def gpu(self) -> tuple[Gpu, Driver]:
        return self._gpu

    @cached_property
    def _gpu(self) -> tuple[Gpu, Driver]:
        root, environ = self.root or Path("/"), {} if self.root else self.environ
        if self.root:
            why = "a recorded machine has no CUDA driver to ask"
            nvidia, version = Gpu(None, source="probed", why=why), None
        else:
            nvidia, version = probe_nvidia(environ)
        if nvidia.present:
            return nvidia, Driver(cuda=version, source="probed")
        amd = probe_rocm(root, environ)
        # An NVIDIA card that cannot be seen may well sit beside an integrated AMD one.
        if amd and (self.root or nvidia.present is False):
            hip = hip_version(root, environ) if amd.present else None
            return amd, Driver(hip=hip, source="probed")
        if other := probe_vendors(environ):
            return other, Driver(source="probed")
        return nvidia, Driver(cuda=version, source="probed")
