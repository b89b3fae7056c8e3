"""The GPUs of this process. The first call starts the CUDA driver."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

from .cuda import CudaDriver, CudaError
from .kfd import visible_amd_agents

#: For each vendor, the function that describes the device with an ordinal.
DeviceReaders = dict[str | None, Callable[[int], dict[str, Any]]]

_STUB_LIBRARY, _NO_CUDA_DEVICE = 34, 100
_DRIVER_STATE: dict[Any, Any] = {}  # the driver, once it is loaded, and what it has said


def started_driver() -> CudaDriver:
    if "driver" not in _DRIVER_STATE:
        driver = CudaDriver()
        driver.call("cuInit", 0)
        _DRIVER_STATE["driver"] = driver
    started: CudaDriver = _DRIVER_STATE["driver"]
    return started


def device_count() -> int:
    """How many NVIDIA GPUs this process sees; 0 with no driver."""
    try:
        return started_driver().number("cuDeviceGetCount")
    except FileNotFoundError:
        return 0
    except CudaError as error:
        if error.code in (_STUB_LIBRARY, _NO_CUDA_DEVICE):
            return 0
        raise


def cuda_device(ordinal: int) -> dict[str, Any]:
    """What the driver says of a device. It is asked once."""
    if ("device", ordinal) not in _DRIVER_STATE:
        if not 0 <= ordinal < device_count():
            raise IndexError(f"no CUDA device {ordinal}: this process sees {device_count()}")
        found = started_driver().describe(ordinal)
        found["compute_capability"] = divmod(int(str(found["arch"])[3:]), 10)
        _DRIVER_STATE["device", ordinal] = found
    return dict(_DRIVER_STATE["device", ordinal])


def describe_device(
    device: Any, readers: DeviceReaders, vendor: str | None, frozen: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """The entry of `frozen` for what a device is here, with its gaps filled."""
    kind, ordinal = _parse_device(device)
    if kind != "cuda":
        raise ValueError(f"expected an NVIDIA or AMD GPU, and got {device!r}")
    info = readers.get(vendor, cuda_device)(ordinal)
    for entry in frozen:
        if model_key(entry) == model_key(info):
            info.update({key: value for key, value in entry.items() if value is not None})
            break
    return info


def model_key(gpu: dict[str, Any]) -> str:
    """Tells the models of one arch apart."""
    return f"{gpu['arch']} {gpu['name']} {gpu['sm_count']}"


def find_key(
    device: Any, readers: DeviceReaders, vendor: str | None, keys: Container[str]
) -> str | None:
    """What a device is, among `vendor`'s GPUs: its model if `keys` has that, else its arch.

    That is "cpu" for a device that is no GPU, and None for a vendor whose archs are not known.
    """
    kind, ordinal = _parse_device(device)
    if kind in ("cpu", "meta"):
        return "cpu"
    if kind != "cuda" or vendor not in readers:
        return None
    gpu = readers[vendor](ordinal)
    model = model_key(gpu)
    return model if model in keys else gpu["arch"]


def _parse_device(device: Any) -> tuple[str, int]:
    """The type and the ordinal of a torch.device, of its name, or of an ordinal."""
    if hasattr(device, "__index__"):
        return "cuda", device.__index__()
    kind, _, index = str(device).partition(":")
    if device is None or not kind.isidentifier() or not (index.isdecimal() or index == ""):
        raise TypeError(f"expected an ordinal or a torch.device, and got {device!r}")
    if index:
        return kind, int(index)
    if kind == "cuda":
        return kind, _current_torch_device()
    return kind, 0


def amd_device(ordinal: int) -> dict[str, Any]:
    if "amd" not in _DRIVER_STATE:
        agents = visible_amd_agents("/", os.environ) or ()
        _DRIVER_STATE["amd"] = [agent["device"] for agent in agents]
    gpus: list[dict[str, Any]] = _DRIVER_STATE["amd"]
    if not 0 <= ordinal < len(gpus):
        raise IndexError(f"no ROCm device {ordinal}: this process sees {len(gpus)}")
    return {"compute_capability": None, **gpus[ordinal]}


def _current_torch_device() -> int:
    """The ordinal that a bare "cuda" stands for."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        return int(cuda.current_device())
    return 0


def ensure_current_context(stream: Any = None, device: Any = None) -> None:
    """Bind this thread to a CUDA context, so that it can call the driver API.

    That is the context of `stream` (a handle, or an object with `cuda_stream`); else the primary
    context of `device` (an ordinal, or an object with `index`). Given neither, a bound context is
    kept, and otherwise the CUDA runtime's current device is used.
    """
    from ctypes import byref, c_void_p

    driver, bound, wanted = started_driver(), c_void_p(), c_void_p()
    driver.call("cuCtxGetCurrent", byref(bound))
    handle = int(getattr(stream, "cuda_stream", stream) or 0)
    if device is None:
        device = getattr(stream, "device", None)
    ordinal = getattr(device, "index", device)
    if handle > 2:  # 0, 1 and 2 are the default streams, which every context has
        driver.call("cuStreamGetCtx", c_void_p(handle), byref(wanted))
    elif ordinal is not None:
        wanted = _primary_context(ordinal)
    elif bound.value:
        return
    else:
        wanted = _primary_context(_runtime_device())
    if wanted.value != bound.value:
        driver.call("cuCtxSetCurrent", wanted)


def _primary_context(ordinal: int) -> Any:
    import threading
    from ctypes import byref, c_void_p

    with _DRIVER_STATE.setdefault("lock", threading.Lock()):
        if ("context", ordinal) not in _DRIVER_STATE:
            context, driver = c_void_p(), started_driver()
            device = driver.number("cuDeviceGet", ordinal)
            driver.call("cuDevicePrimaryCtxRetain", byref(context), device)
            _DRIVER_STATE["context", ordinal] = context
        return _DRIVER_STATE["context", ordinal]


def _runtime_device() -> int:
    """The current device of a CUDA runtime that is already loaded; a fresh one's would be 0."""
    import ctypes

    for name in ("libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"):
        try:
            runtime = ctypes.CDLL(name, mode=getattr(os, "RTLD_NOLOAD", 0))
        except OSError:
            continue
        device = ctypes.c_int()
        if runtime.cudaGetDevice(ctypes.byref(device)) == 0:
            return device.value
    return 0
