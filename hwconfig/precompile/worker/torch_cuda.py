"""Makes torch.cuda answer for the target's GPU, in a torch that sees none."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

import torch

from .gpu import NeedsGpu, StandInGpu

_FACT_OF_PROPERTY = {
    "name": "name",
    "multi_processor_count": "sm_count",
    "shared_memory_per_block_optin": "shared_memory_per_block_optin",
    "L2_cache_size": "l2_cache_bytes",
    "total_memory": "memory",
}


def answer_for(gpu: StandInGpu) -> None:
    properties = _Properties(gpu)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "_exchange_device": 0,
        "_maybe_exchange_device": 0,
        "set_device": None,
        "init": None,
        "synchronize": None,
        "empty_cache": None,
        "is_current_stream_capturing": False,
        "is_bf16_supported": True,
        "get_device_properties": properties,
        "current_stream": _Stream(),
        "default_stream": _Stream(),
        "set_stream": None,
        "stream": contextlib.nullcontext(),
        # These are torch.accelerator's, which shares many of the names above.
        "current_accelerator": torch.device("cuda"),
        "current_device_index": 0,
        "set_device_index": None,
        "device_index": contextlib.nullcontext(),
    }
    for module in (torch.cuda, torch.accelerator):
        for name, answer in answers.items():
            if hasattr(module, name):
                setattr(module, name, _returning(answer))
    torch.cuda.get_device_capability = _returning(gpu.capability)
    torch.cuda.mem_get_info = lambda device=None: (gpu.fact("memory"), gpu.fact("memory"))
    torch.cuda.Stream = _Stream
    torch.cuda.Event = _Event
    torch.Generator = _Generator


def _returning(answer: object) -> Any:
    return lambda *args, **kwargs: answer


class _Properties:
    def __init__(self, gpu: StandInGpu) -> None:
        self._gpu = gpu
        self.major, self.minor = gpu.capability
        self.warp_size = gpu.warp_size
        self.gcnArchName = gpu.arch
        self.shared_memory_per_block = 65536 if gpu.is_amd else 49152
        self.max_threads_per_block = 1024

    def __getattr__(self, name: str) -> Any:
        if name in _FACT_OF_PROPERTY:
            return self._gpu.fact(_FACT_OF_PROPERTY[name])
        if name.startswith("_"):
            raise AttributeError(name)
        raise NeedsGpu(f"it reads the GPU's {name}")


class _Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, device="cpu")

    def record(self, stream: Any = None) -> None:
        pass

    wait = synchronize = record

    def elapsed_time(self, end: Any) -> NoReturn:
        raise NeedsGpu("it times a kernel")


class _Stream(torch.Stream):  # type: ignore[misc]
    cuda_stream = 0

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, device="cpu")

    def synchronize(self, other: Any = None) -> None:
        pass

    wait_event = wait_stream = synchronize

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Any = None) -> Any:
        return event or _Event()


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """Tensors with no data draw no numbers, so the CPU's generator serves every device."""

    def __new__(cls, device: Any = None) -> Any:
        return torch._C.Generator()
