"""Precompiles a function for each model of GPU that the target has."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..errors import HwconfigError, quoted
from ..probe.build_environment import BuildEnvironment
from ..probe.hardware import resources
from ..probe.hardware.local import hardware_target
from ..runtime.process import Result
from ..target.model import Device, Gpu
from .folder import prepare_folder, write_manifest
from .messages import Kernel, Report, WorkerRequest

_BYTES_PER_JOB = 2**30
_MOST_NAMES = 3

# The worker's environment may have no hwconfig, or another version. So this one is loaded under a
# private name, without running its __init__ or putting its parent folder on the path.
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
package = sys.modules["_hwconfig_precompile"] = type(sys)("_hwconfig_precompile")
folder, request, report = sys.argv[1:]
package.__path__ = [folder]
del sys.argv[1:]
from _hwconfig_precompile.precompile.worker.main import main
main(request, report)
"""

_STDERR = 2


@dataclass(frozen=True)
class Precompiled:
    #: The compile for each of the target's GPUs, then the tuning if there was one.
    runs: list[tuple[Device, Report]]
    #: What to set where the folder is used.
    variables: dict[str, str]
    notes: list[str]
    warnings: list[str]


def precompile(
    function: str, cache: Path, tune: bool, keep_going: bool, build_env: BuildEnvironment
) -> Precompiled:
    module, name = _split_function(function)
    target = hardware_target(build_env.settings, build_env.host)
    devices = _devices_of(target.gpu)
    real_device = None
    if tune:
        real_device = _device_to_tune_on(devices, build_env)
    python = _interpreter(build_env)
    jobs = _job_count(build_env.environ)
    prepare_folder(cache)

    # Libraries cache the GPU's properties on import, so each model needs a process of its own.
    side_by_side = min(jobs, len(devices))

    def run_for(device: Device, on_gpu: bool = False) -> Report:
        request = WorkerRequest(
            module=module,
            function=name,
            cache=str(cache),
            jobs=math.ceil(jobs / side_by_side),
            tune=on_gpu,
            keep_going=keep_going,
            arch=device.arch,
            gpu={**dataclasses.asdict(device), "cuda_driver": target.driver.cuda},
        )
        return _run_worker(python, request, build_env.environ)

    runs = []
    notes = []
    with ThreadPoolExecutor(side_by_side) as pool:
        for device, report in zip(devices, pool.map(run_for, devices), strict=True):
            if report.error and real_device and device.arch == real_device.arch:
                reason = report.error[0].rstrip(".:")
                notes.append(f"kernels were compiled one at a time: with no GPU, {reason}.")
            elif report.error:
                pool.shutdown(cancel_futures=True)
                raise HwconfigError(*report.error)
            else:
                runs.append((device, report))
    if real_device:
        report = run_for(real_device, on_gpu=True)
        if report.error:
            raise HwconfigError(*report.error)
        runs.append((real_device, report))

    warnings = _torch_compile_warnings(function, runs)
    _require_kernels(function, runs, warnings)
    for device, report in runs:
        notes += report.notes
        if not report.kernels:
            notes.append(f"{function} launches no Triton kernel on {device.arch}.")
        if real_device and device.arch != real_device.arch:
            notes.append(f"{device.arch} was not tuned: run --tune again on such a GPU.")
    manifest = write_manifest(cache, function, [(device.arch, report) for device, report in runs])

    variables = {"TRITON_CACHE_DIR": str(cache)}
    if manifest["libcuda_folders"]:
        variables["TRITON_LIBCUDA_PATH"] = manifest["libcuda_folders"][0][0]
    if tune:
        variables["TRITON_CACHE_AUTOTUNING"] = "1"
    return Precompiled(
        runs=runs, variables=variables, notes=list(dict.fromkeys(notes)), warnings=warnings
    )


def _run_worker(python: str, request: WorkerRequest, environ: Mapping[str, str]) -> Report:
    """What the worker prints goes to stderr, to keep stdout for the report."""
    environ = {**environ, "TRITON_CACHE_DIR": request.cache}
    if request.tune:
        environ["TRITON_CACHE_AUTOTUNING"] = "1"
    else:
        environ["CUDA_VISIBLE_DEVICES"] = ""
        environ["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile's own kernels need the real GPU

    with tempfile.TemporaryDirectory(prefix="hwconfig-precompile-") as scratch:
        report_path = Path(scratch, "report.json")
        if not request.tune:
            # An adaptive package asks the driver that was on the path when its process started.
            driver = Path(scratch, "hwconfig-libcuda")
            driver.mkdir()
            search_path = filter(None, [str(driver), environ.get("LD_LIBRARY_PATH")])
            environ["LD_LIBRARY_PATH"] = os.pathsep.join(search_path)
            request = dataclasses.replace(request, driver_folder=str(driver))
        package = Path(__file__).parent.parent
        request_json = json.dumps(dataclasses.asdict(request))
        command = [python, "-c", _BOOTSTRAP, str(package), request_json, str(report_path)]
        try:
            child = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, stdout=_STDERR)
        except OSError as error:
            raise HwconfigError(f"{python} did not start: {error.strerror}.") from None
        if not report_path.exists():
            lines = [
                f"{python} {Result(child.returncode).failure} while precompiling "
                f"{request.module}:{request.function} for {request.arch}."
            ]
            if child.returncode < 0 and not request.tune:
                lines.append(
                    "Compiled code can crash on tensors with no data: leave such calls out."
                )
            return Report(error=lines)
        report = Report(**json.loads(report_path.read_text(encoding="utf-8")))
    stored_kernels: dict[str, dict[str, int]] = vars(report)["kernels"]
    report.kernels = {name: Kernel(**counts) for name, counts in stored_kernels.items()}
    return report


def _split_function(text: str) -> tuple[str, str]:
    module, _, name = text.partition(":")
    words = [*module.split("."), *name.split(".")]
    if module.endswith(".py") or not all(word.isidentifier() for word in words):
        raise HwconfigError(
            f"{quoted(text)} is not MODULE:FUNCTION.",
            "Give an import name and a function in it, such as app.warm:launch_all. "
            "For warm.py in the current folder, that is warm:launch_all.",
        )
    return module, name


def _devices_of(gpu: Gpu) -> tuple[Device, ...]:
    if gpu.devices:
        return gpu.devices
    if gpu.present and gpu.vendor not in ("nvidia", "amd"):
        raise HwconfigError(
            f"cannot precompile for {gpu.vendor} ({gpu.source}): only NVIDIA and AMD are supported."
        )
    raise HwconfigError(
        f"there is no GPU arch to precompile for ({gpu.why or gpu.source}).",
        "State one, such as --gpu h100, or give a profile with --target.",
    )


def _device_to_tune_on(devices: tuple[Device, ...], build_env: BuildEnvironment) -> Device:
    archs = [device.arch for device in devices]
    here, _ = build_env.host.gpu()
    for device in here.devices:
        if device.arch in archs:
            return device
    raise HwconfigError(
        f"--tune times kernels on a real {' or '.join(dict.fromkeys(archs))}, "
        f"and this machine has {', '.join(here.archs) or 'no GPU that can be seen'}.",
        "Run it on that GPU, or drop --tune: the autotuner then measures on the first run.",
    )


def _interpreter(build_env: BuildEnvironment) -> str:
    place = build_env.destination.python
    environment = build_env.python_environment([])
    # For a bare folder of packages, or another CPU's environment, our own interpreter listed it.
    if place is None or environment is None or not Path(environment.python).is_relative_to(place):
        raise HwconfigError(
            f"{place or 'the environment'} has no Python that runs on this machine.",
            "Give --python an interpreter, or the folder of a virtual environment.",
        )
    return environment.python


def _job_count(environ: Mapping[str, str]) -> int:
    stated = resources.stated_count("MAX_JOBS", environ)
    if stated:
        return stated
    memory = resources.memory()
    if memory is None:
        return resources.cores()
    return max(1, min(resources.cores(), memory // _BYTES_PER_JOB))


def _torch_compile_warnings(function: str, runs: list[tuple[Device, Report]]) -> list[str]:
    for _, report in runs:
        if report.torch_compiled:
            names = ", ".join(report.torch_compiled[:_MOST_NAMES])
            if len(report.torch_compiled) > _MOST_NAMES:
                names += f" and {len(report.torch_compiled) - _MOST_NAMES} more"
            return [
                f"{function} uses torch.compile (in {names}). Inductor's kernels are not "
                "precompiled, and need a C compiler at run time. Keep gcc and Python's headers "
                "where the program runs, or set TORCHDYNAMO_DISABLE=1 there to run eagerly."
            ]
    return []


def _require_kernels(function: str, runs: list[tuple[Device, Report]], warnings: list[str]) -> None:
    if not any(report.kernels for _, report in runs):
        found = f"{function} launched no Triton kernel, so there is nothing to precompile."
        if warnings:
            raise HwconfigError(found, *warnings)
        raise HwconfigError(
            found,
            "Make its tensors on the device that it is given, and call the ops on them.",
            "A package that hwconfig built dispatches for the GPU that it was frozen for: "
            "`hwconfig explain OP PACKAGE` says what it chose.",
        )
