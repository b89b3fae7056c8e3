"""The machine that this code runs on, or a recorded one. Adaptive packages carry a copy."""

from __future__ import annotations

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...data.cpu import CPU_ARCHS, cpu_arch
from ...runtime.cpu import process_arch
from ...runtime.gpu.detection import DetectedGpu, detect_amd, detect_gpu
from ...target.archs import devices_in_order, only_integrated
from ...target.cpuinfo import NameCpu
from ...target.model import Cpu, Device, Driver, Gpu, vendor_gpu
from .cpu import from_cpuinfo, probe_cpu
from .nvidia import CudaProbe


@dataclass(frozen=True)
class Host:
    """A machine to probe. Helpers beyond the standard library come from `local.local_host`."""

    environ: Mapping[str, str]
    root: Path | None = None  # a recorded machine's files; nothing of this one is asked then
    name_cpu: NameCpu | None = None  # without it, the CPU has no name
    has_rocm_torch: Callable[[], bool] | None = None  # asked only on WSL, with no GPU in sight
    cuda_probe: CudaProbe | None = None  # one that the caller has already started

    @cached_property
    def arch(self) -> str:
        return cpu_arch(process_arch()).name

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
        return probe_cpu(platform.system(), self.arch, self.environ, self.name_cpu)

    def gpu(self, preferred: str | None = None) -> tuple[Gpu, Driver]:
        """On a machine with GPUs of several vendors, `preferred` says which vendor counts."""
        if self.root:
            return as_target(_recorded_gpu(self.root))
        found = detect_gpu(
            self.environ, lambda: self.cuda_report, preferred, only_integrated, self.has_rocm_torch
        )
        return as_target(found)

    @cached_property
    def cuda_report(self) -> dict[str, Any]:
        return (self.cuda_probe or CudaProbe(self.environ)).report()


def as_target(found: DetectedGpu) -> tuple[Gpu, Driver]:
    try:
        devices = devices_in_order(Device(**facts) for facts in found.devices)
    except ValueError as error:
        return as_target(DetectedGpu(None, why=f"the driver's answer makes no sense: {error}"))
    gpu = Gpu(
        present=found.present,
        vendor=found.vendor,
        devices=devices,
        source=found.source,
        why=found.why,
        notes=found.notes,
        warnings=found.warnings,
        masked=found.masked,
    )
    if found.vendor and not found.present:
        gpu = vendor_gpu(found.vendor, found.source)
    return gpu, Driver(found.cuda_driver, found.hip_driver, source="probed")


def _recorded_gpu(root: Path) -> DetectedGpu:
    if (root / "sys/class/kfd").is_dir() and (amd := detect_amd(str(root), {})):
        return amd
    return DetectedGpu(None, why="a recorded machine has no CUDA driver to ask")
