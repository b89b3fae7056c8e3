"""Notices torch.compile, whose kernels Inductor generates only on a real GPU."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..messages import Report


def watch_torch_compile(report: Report) -> None:
    """Only a call counts, since libraries decorate many functions that a program never uses."""
    import torch

    real_compile = torch.compile

    def note(name: str) -> None:
        if name not in report.torch_compiled:
            report.torch_compiled.append(name)

    @functools.wraps(real_compile)
    def compile_eagerly(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile_eagerly, **options)
        eager = real_compile(model, **options)  # Dynamo is disabled in this process
        if options.get("disable") or options.get("backend") not in (None, "inductor"):
            return eager
        name = _name(model)
        if isinstance(eager, torch.nn.Module):
            eager.register_forward_pre_hook(lambda module, args: note(name))
            return eager

        @functools.wraps(eager)
        def noting(*args: Any, **kwargs: Any) -> Any:
            note(name)
            return eager(*args, **kwargs)

        return noting

    torch.compile = compile_eagerly


def inductor_has_run() -> bool:
    """For a run on the real GPU, where torch.compile is left alone."""
    metrics = sys.modules.get("torch._inductor.metrics")
    return bool(getattr(metrics, "generated_kernel_count", 0))


def _name(model: Any) -> str:
    if getattr(model, "__name__", "") == "_call_impl":  # from Module.compile()
        model = model.__self__
    named = model if hasattr(model, "__qualname__") else type(model)
    return f"{named.__module__}.{named.__qualname__}"
