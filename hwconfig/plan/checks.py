"""Holding the toolkit, archs, host compiler, driver and torch against each other."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import HwconfigError
from ..target import archs
from ..target.driver import cuda_name, parse_cuda
from ..target.model import Torch
from ..toolchain import Nvcc
from .gpu import unbuildable
from .model import Build, Plan

#: A waivable check's name and its error; or, with no name, an error that nothing waives.
_Finding = tuple[str | None, HwconfigError]

_WITHOUT = "or set HWCONFIG_GPU=none to build without GPU code."


def before_compiling(plan: Plan, torch: Torch | None, users: frozenset[str]) -> list[str]:
    """Raises for the first check that fails and is not waived. Returns notes.

    `users` are the extensions that will be built against `torch`.
    """
    notes = []
    for check, error in _findings(plan, torch, users):
        if check == "note":
            notes.append(error.args[0])
        elif check in plan.target.stated.allow:
            notes.append(f"HWCONFIG_ALLOW waives {check}: {error.args[0].rstrip('.')}")
        else:
            waiver = f"To build all the same, set HWCONFIG_ALLOW={check}." if check else ""
            raise HwconfigError(*error.args, waiver)
    return notes


def _findings(plan: Plan, torch: Torch | None, users: frozenset[str]) -> Iterator[_Finding]:
    target, tools = plan.target, plan.toolchain
    for name, build in plan.compiled.extensions.items():
        extension = plan.spec.extensions[name]
        vendors = extension.vendors or frozenset()
        compilers = {"nvidia": tools.nvcc and "nvcc", "amd": tools.hipcc and "hipcc"}
        at_hand = next(filter(None, (compilers[vendor] for vendor in sorted(vendors))), None)
        if at_hand and "gpu" in target.probed and target.gpu.vendor is None:
            yield (
                None,
                HwconfigError(
                    f"{name} has GPU sources and {at_hand} is installed, but {target.gpu.why}.",
                    "State the GPU to build for, such as HWCONFIG_GPU=9.0 or HWCONFIG_GPU=h100,",
                    _WITHOUT,
                ),
            )
        if not (build.code and vendors):
            continue
        if not compilers[str(target.gpu.vendor)]:
            tool, home = (
                ("nvcc", "CUDA_HOME") if target.gpu.vendor == "nvidia" else ("hipcc", "ROCM_PATH")
            )
            yield (
                None,
                HwconfigError(
                    f"{name} must be compiled for {', '.join(build.code)}, but"
                    f" no working {tool} was found.",
                    f"Install it or point {home} at it, {_WITHOUT}",
                ),
            )
        elif tools.nvcc and target.gpu.vendor == "nvidia":
            yield from _cuda(plan, name, build, tools.nvcc)
        if torch and name in users:
            yield from _torch(name, torch, tools.nvcc if target.gpu.vendor == "nvidia" else None)


def _cuda(plan: Plan, name: str, build: Build, nvcc: Nvcc) -> Iterator[_Finding]:
    target, toolkit = plan.target, cuda_name(nvcc.version)
    for error in unbuildable(build.code, target.gpu, nvcc):
        yield None, error
    if not nvcc.libraries:
        yield (
            None,
            HwconfigError(
                f"the CUDA {toolkit} toolkit has no static CUDA runtime for {target.cpu.arch}.",
                "Install cudart for that arch, or point CUDA_HOME at a toolkit that has it.",
            ),
        )
    if nvcc.host and nvcc.newest_host and int(nvcc.host.version.split(".")[0]) > nvcc.newest_host:
        yield (
            "host-compiler",
            HwconfigError(
                f"nvcc {toolkit} accepts {nvcc.host.kind} up to {nvcc.newest_host}, and the host"
                f" compiler is {nvcc.host}.",
                "Point CUDAHOSTCXX at an older one.",
            ),
        )
    driver = target.driver.cuda
    for arch in target.gpu.archs:
        if archs.covers(build.code, arch) and not archs.covers(
            build.code, arch, nvcc.version, driver
        ):
            yield (
                "old-driver",
                HwconfigError(
                    f"{name}, built by nvcc {toolkit}, would not run on {arch} under a driver"
                    f" for CUDA {cuda_name(driver or 0)} ({target.driver.source}).",
                    "Machine code needs a driver of the toolkit's major version, and PTX one as"
                    " new as the toolkit.",
                    f"Upgrade the driver, point CUDA_HOME at an older toolkit, or add {arch}.",
                ),
            )


def _torch(name: str, torch: Torch, nvcc: Nvcc | None) -> Iterator[_Finding]:
    if not (torch.cuda if nvcc else torch.hip):
        kind = "CUDA" if nvcc else "ROCm"
        yield (
            "cuda-mismatch",
            HwconfigError(
                f"{name} is a {kind} extension for torch, and torch {torch.version} has no {kind}.",
                f"Install a torch built for {kind}, {_WITHOUT}",
            ),
        )
    elif nvcc and (wanted := parse_cuda(torch.cuda or "")) and wanted != nvcc.version:
        same_major = wanted // 1000 == nvcc.version // 1000
        yield (
            "note" if same_major else "cuda-mismatch",
            HwconfigError(
                f"nvcc is {cuda_name(nvcc.version)}, and torch {torch.version} was built for CUDA"
                f" {torch.cuda}" + ("" if same_major else "."),
                f"Point CUDA_HOME at a CUDA {wanted // 1000} toolkit, or install a matching torch.",
            ),
        )
