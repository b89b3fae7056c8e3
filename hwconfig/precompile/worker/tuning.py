"""Calls the function on the real GPU, so that autotuners measure and store their results.

Triton keys the results by arch and not by product, so they suit the product that was measured.
"""

from __future__ import annotations

import importlib.util
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from ..messages import Kernel, Report, WorkerError, WorkerRequest
from .compiling import add_helpers
from .function import call_function
from .helpers import HelperRecorder, store_helper
from .inductor import inductor_has_run
from .launches import kernel_name


def tune(request: WorkerRequest, report: Report) -> None:
    recorder = HelperRecorder(is_amd=request.arch.startswith("gfx"), load=True)
    device = _real_device(request)
    _count_kernels(report)
    unstored = _count_tunings(report)
    call_function(request, device)
    if not isinstance(device, str):
        import torch

        torch.cuda.synchronize()
    if inductor_has_run():
        report.torch_compiled.append(f"{request.module}.{request.function}")
    add_helpers(map(store_helper, dict.fromkeys(recorder.helpers)), request, report)
    report.tuned_on = str(request.gpu["name"] or request.arch)
    for name in sorted(unstored):
        report.notes.append(
            f"{name} will be tuned again in each process: Triton stores no result for an "
            "autotuner with an empty key, or with a config that has a pre_hook."
        )


def _real_device(request: WorkerRequest) -> Any:
    device: Any = "cuda"
    if importlib.util.find_spec("torch"):
        import torch

        if not torch.cuda.is_available():
            raise WorkerError(
                f"--tune needs the GPU, and torch {torch.__version__} cannot use it.",
                "Run `hwconfig doctor` to see why, or drop --tune.",
            )
        device = torch.device("cuda", 0)
    found = str(triton.runtime.driver.active.get_current_target().arch)
    if found != request.arch.removeprefix("sm_"):
        raise WorkerError(
            f"--tune is for {request.arch}, and Triton's first device has arch {found}.",
            "Choose the GPU with CUDA_VISIBLE_DEVICES.",
        )
    return device


def _count_kernels(report: Report) -> None:
    def listen(*, src: Any, cache_hit: bool, **_: Any) -> None:
        kernel = report.kernels.setdefault(kernel_name(src), Kernel())
        if cache_hit:
            kernel.cached += 1
        else:
            kernel.compiled += 1

    triton.knobs.compilation.listener = listen


def _count_tunings(report: Report) -> set[str]:
    """Gives the names of the kernels whose results Triton does not store, as they are found."""
    check_disk_cache = Autotuner.check_disk_cache
    unstored = set()

    def counted(tuner: Any, tuning_key: Any, configs: Any, bench_fn: Any) -> Any:
        if tuning_key and not any(config.pre_hook for config in configs):
            report.tuned_count += 1
        else:
            unstored.add(tuner.base_fn.__name__)
        return check_disk_cache(tuner, tuning_key, configs, bench_fn)

    Autotuner.check_disk_cache = counted
    return unstored
