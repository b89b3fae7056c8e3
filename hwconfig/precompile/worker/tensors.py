"""Tensors that say they are on the GPU, and hold no data.

They live on torch's meta device. Libraries assert `is_cuda` and choose kernels by `device.type`, so
outside torch's own operators they must pass for CUDA tensors.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import TorchDispatchMode

from .gpu import NeedsValues, lacks_data

DEVICE = torch.device("cuda", 0)
_META = torch.device("meta")

_DISGUISE = {
    torch.Tensor.device.__get__: DEVICE,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.is_meta.__get__: False,
    torch.Tensor.get_device: 0,
}

_READ_DATA = (torch.Tensor.numpy, torch.Tensor.__format__)  # their errors do not say why

_FROM_PYTHON = (torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor)

_AUTOCAST_NOTE = (
    "torch.autocast does not cast tensors that hold no data, so a real run may launch kernels for "
    "other dtypes. Give the tensors those dtypes, or use --tune."
)

# The Python functions behind custom operators, by the operator's name.
_custom_kernels: dict[str, Callable[..., Any]] = {}
_notes: set[str] = set()


@contextlib.contextmanager
def tensors_without_data(notes: list[str], keep_values: bool) -> Iterator[None]:
    _AsCuda.keeps_values = keep_values
    _keep_disguise_in_backward()
    _redirect_default_device()
    _note_custom_kernels()
    with _AsCuda():
        yield
    notes.extend(_notes)


def _call_keeping_values(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Passes Python numbers through the CPU, because a meta tensor would lose their values."""
    if func is torch.Tensor.__format__ and args[0].is_meta and args[0].dim() == 0:
        return format(args[0].item(), args[1])
    if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
        args = (args[0], _lists_as_tensors(args[1]), *args[2:])
    if func is torch.Tensor.new_tensor:
        kwargs.setdefault("device", args[0].device)
    if func in _FROM_PYTHON and args and not isinstance(args[-1], torch.Tensor):
        device = kwargs.get("device") or torch.get_default_device()
        if torch.device(device) == _META:
            on_cpu = func(*args, **{**kwargs, "device": "cpu"})
            return on_cpu.detach().to(_META).requires_grad_(on_cpu.requires_grad)
    return func(*args, **kwargs)


def _lists_as_tensors(index: Any) -> Any:
    if type(index) is tuple:
        return tuple(map(_lists_as_tensors, index))
    if isinstance(index, list) and index and all(isinstance(each, int) for each in index):
        return torch.tensor(index, device="cpu")
    return index


def _redirected(device: Any) -> Any:
    if isinstance(device, torch.device) and device.type == "cuda":
        return _META
    if isinstance(device, str) and device.partition(":")[0] == "cuda":
        return _META
    if type(device) is int:
        return _META
    return device


class _AsCuda(TorchFunctionMode):  # type: ignore[misc]
    """Makes meta tensors look like CUDA tensors, except inside torch's own operators."""

    keeps_values = False  # for --keep-going

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _DISGUISE and args[0].is_meta:
            return _DISGUISE[func]
        if func is torch.device:
            return func(*args, **kwargs)
        if func is torch.Tensor.cuda:
            return args[0].to(_META)
        if func in (torch.Tensor.pin_memory, torch.Tensor.record_stream):
            return args[0]
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], _redirected(args[1]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = _redirected(kwargs["device"])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if torch.is_autocast_enabled("cuda"):
            _notes.add(_AUTOCAST_NOTE)

        try:
            if _custom_kernels and isinstance(
                func, torch._ops.OpOverload | torch._ops.OpOverloadPacket
            ):
                with _RunCustomKernels():
                    return func(*args, **kwargs)
            if self.keeps_values:
                return _call_keeping_values(func, args, kwargs)
            return func(*args, **kwargs)
        except (RuntimeError, TypeError) as error:
            if lacks_data(error) or func in _READ_DATA:
                name = getattr(func, "__name__", func)
                raise NeedsValues(f"`{name}` needs a tensor's real values") from None
            raise


class _RunCustomKernels(TorchDispatchMode):  # type: ignore[misc]
    """Runs a custom operator's real function. torch would run its fake, which launches nothing."""

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kernel = _custom_kernels.get(func.name())
        if kernel is None:
            return func(*args, **(kwargs or {}))
        with torch._C._EnableTorchFunction(), _AsCuda():
            return kernel(*args, **(kwargs or {}))


def _note_custom_kernels() -> None:
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        name = op_name if isinstance(op_name, str) else op_name.name()
        if "::" not in name:
            name = f"{library.ns}::{name}"
        key = dispatch_key or library.dispatch_key
        if key == "CUDA":
            _custom_kernels[name] = fn
        elif key == "CompositeExplicitAutograd":
            _custom_kernels.setdefault(name, fn)
        return register(library, op_name, fn, dispatch_key, **options)

    torch.library.Library.impl = impl


def _keep_disguise_in_backward() -> None:
    """Keeps tensors looking like CUDA tensors in the Python code that backward() calls."""
    run_backward = torch.autograd._engine_run_backward

    def disguised(*args: Any, **kwargs: Any) -> Any:
        with _AsCuda():
            return run_backward(*args, **kwargs)

    torch.autograd._engine_run_backward = disguised


def _redirect_default_device() -> None:
    """For torch.set_default_device and `with torch.device(...)`, which act beneath our mode."""
    initialize = DeviceContext.__init__
    DeviceContext.__init__ = lambda context, device: initialize(context, _redirected(device))
