"""A Triton driver that describes the target's GPU and launches nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import triton
from triton.backends.compiler import GPUTarget

from ..messages import WorkerError
from .gpu import NeedsGpu, StandInGpu

_FACT_OF_PROPERTY = {
    "max_shared_mem": "shared_memory_per_block_optin",
    "multiprocessor_count": "sm_count",
}


def install_driver(gpu: StandInGpu) -> None:
    backend = "amd" if gpu.is_amd else "nvidia"
    if backend not in triton.backends.backends:
        raise WorkerError(
            f"Triton {triton.__version__} in this environment has no back end for {gpu.arch}.",
            f"Install a Triton that has the {backend} back end.",
        )
    triton.runtime.driver.set_active(_Driver(gpu))


class _Properties(Mapping[str, Any]):
    """Looks up each property when it is read, so that only those read are noted as assumed."""

    def __init__(self, gpu: StandInGpu) -> None:
        self._gpu = gpu
        self._known: dict[str, Any] = {"warpSize": gpu.warp_size, "max_num_regs": 65536}
        if gpu.is_amd:
            self._known["arch"] = gpu.arch

    def __getitem__(self, key: str) -> Any:
        if key in _FACT_OF_PROPERTY:
            return self._gpu.fact(_FACT_OF_PROPERTY[key])
        if key in ("sm_clock_rate", "mem_clock_rate", "mem_bus_width"):
            raise NeedsGpu(f"it reads the GPU's {key}")
        return self._known[key]

    def __iter__(self) -> Iterator[str]:
        return iter([*_FACT_OF_PROPERTY, *self._known])

    def __len__(self) -> int:
        return len(_FACT_OF_PROPERTY) + len(self._known)


class _Driver:
    def __init__(self, gpu: StandInGpu) -> None:
        self._gpu = gpu
        self.utils = self

    def get_current_target(self) -> GPUTarget:
        if self._gpu.is_amd:
            return GPUTarget("hip", self._gpu.arch, self._gpu.warp_size)
        return GPUTarget("cuda", int(self._gpu.arch[3:]), self._gpu.warp_size)

    def get_device_properties(self, device: int) -> _Properties:
        return _Properties(self._gpu)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return self._gpu.capability

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def is_active(self) -> bool:
        return True

    def get_benchmarker(self) -> Any:
        return self.get_empty_cache_for_benchmark

    def get_empty_cache_for_benchmark(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NeedsGpu("it times a kernel")
