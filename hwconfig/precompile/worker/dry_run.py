"""Calls the function on a stand-in for the GPU, then compiles what it would have launched."""

from __future__ import annotations

import contextlib
import importlib.util
import shutil
from pathlib import Path

from ..messages import Report, WorkerRequest
from .compiling import compile_all
from .driver import install_driver
from .function import call_function
from .gpu import StandInGpu
from .helpers import HelperRecorder
from .inductor import watch_torch_compile
from .launches import Launches, collect_launches
from .libcuda import install_libcuda


def dry_run(request: WorkerRequest, report: Report) -> None:
    gpu = StandInGpu(request.arch, request.gpu)
    install_driver(gpu)
    launches = collect_launches()
    if not gpu.is_amd:
        install_libcuda(Path(request.driver_folder), gpu)
    _call(request, gpu, launches, report)
    shutil.rmtree(request.driver_folder)  # or it would be recorded as this machine's driver

    for fact, value in gpu.assumed.items():
        report.notes.append(
            f"the function read the GPU's {fact}, which the target does not give for {gpu.arch}; "
            f"{value!r} was assumed. If kernels depend on it, give a profile, or name one exact "
            "product from `hwconfig targets`."
        )
    recorder = HelperRecorder(is_amd=gpu.is_amd, load=False)
    if recorder.can_build():
        compile_all(launches, recorder, request, report)
    else:
        compile_all(launches, None, request, report)
        report.notes.append(
            f"Triton's C helpers for {gpu.arch} were not built, because libamdhip64.so is not "
            "installed here. The first run will need a C compiler."
        )
    report.stores_timings = launches.stores_timings


def _call(request: WorkerRequest, gpu: StandInGpu, launches: Launches, report: Report) -> None:
    if not importlib.util.find_spec("torch"):
        call_function(request, "cuda")
        return
    from .tensors import DEVICE, tensors_without_data
    from .torch_cuda import answer_for
    from .values import StandInValues

    answer_for(gpu)
    watch_torch_compile(report)
    values = StandInValues()
    if request.keep_going:
        launches.observers.append(values.forget_outputs)
    with (
        values if request.keep_going else contextlib.nullcontext(),
        tensors_without_data(report.notes, keep_values=request.keep_going),
    ):
        call_function(request, DEVICE)
    report.notes += values.notes()
