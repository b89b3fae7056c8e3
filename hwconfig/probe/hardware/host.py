"""The machine that this code runs on, or a recorded one. Adaptive packages carry a copy."""

from __future__ import annotations

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...data.cpu import CPU_ARCHS, cpu_arch
from ...runtime.gpu.kfd import hip_version
from ...target.archs import only_integrated
from ...target.cpuinfo import NameCpu
from ...target.model import Cpu, Driver, Gpu
from .cpu import Cpuid, from_cpuinfo, probe_cpu, process_arch
from .nvidia import probe_nvidia
from .rocm import probe_rocm
from .vendors import probe_vendors

_SOURCE = "probed"


@dataclass(frozen=True)
class Host:
    """What needs more than the standard library is handed in; see `hardware.local_host`."""

    environ: Mapping[str, str]
    root: Path | None = None  # a recorded machine's files; nothing of this one is asked then
    name_cpu: NameCpu | None = None  # without it, the CPU has no name
    load_cpuid: Callable[[], Cpuid] | None = None  # without it, the CPU is unknown on Windows
    has_rocm_torch: Callable[[], bool] | None = None  # asked only on WSL, with no GPU in sight

    @cached_property
    def arch(self) -> str:
        return process_arch()

    @property
    def cross_arch(self) -> str | None:
        """The arch that crossenv or conda-build is building for, if it is not ours."""
        named = self.environ.get("_PYTHON_HOST_PLATFORM", "").rpartition("-")[2]
        arch = cpu_arch(named).name
        if arch in CPU_ARCHS and arch != self.arch:
            return arch
        return None

    def cpu(self) -> Cpu:
        if self.root:
            return from_cpuinfo(self.root, self.arch, self.name_cpu, trust_file=True)
        return probe_cpu(platform.system(), self.arch, self.environ, self.name_cpu, self.load_cpuid)

    def gpu(self) -> tuple[Gpu, Driver]:
        return self._gpu

    @cached_property
    def _gpu(self) -> tuple[Gpu, Driver]:
        if self.root:
            return _recorded_gpu(self.root)
        nvidia, cuda = probe_nvidia(self.environ)
        if nvidia.present:
            return nvidia, Driver(cuda=cuda, source=_SOURCE)
        amd = None
        # An NVIDIA card that cannot be seen may well sit beside an integrated AMD one.
        if nvidia.present is False:
            amd = probe_rocm(Path("/"), self.environ, self.has_rocm_torch)
        if amd is None or only_integrated(amd.archs):
            other = probe_vendors(self.environ)
            if other:
                return other, Driver(source=_SOURCE)
        if amd:
            return amd, _amd_driver(amd, Path("/"), self.environ)
        return nvidia, Driver(cuda=cuda, source=_SOURCE)


def _recorded_gpu(root: Path) -> tuple[Gpu, Driver]:
    amd = None
    if (root / "sys/class/kfd").is_dir():
        amd = probe_rocm(root, {})
    if amd:
        return amd, _amd_driver(amd, root, {})
    why = "a recorded machine has no CUDA driver to ask"
    return Gpu(None, source=_SOURCE, why=why), Driver(source=_SOURCE)


def _amd_driver(gpu: Gpu, root: Path, environ: Mapping[str, str]) -> Driver:
    if not gpu.present:
        return Driver(source=_SOURCE)
    return Driver(hip=hip_version(str(root), environ), source=_SOURCE)
