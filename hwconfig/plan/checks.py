"""Checking that the toolkit, the archs, the host compiler, the driver and torch suit each other."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import HwconfigError
from ..project.spec import Extension
from ..runtime.versions import cuda_major, cuda_name
from ..target import archs
from ..target.archs import parse_cuda
from ..target.frameworks import Torch
from ..target.model import Target
from ..target.toolchain import Nvcc
from .gpu import unbuildable
from .model import Plan

_WITHOUT = "or set HWCONFIG_GPU=none to build without GPU code."
_WAIVED = "HWCONFIG_ALLOW waives"
_TOOLS = {"nvidia": ("nvcc", "CUDA_HOME"), "amd": ("hipcc", "ROCM_PATH")}


def before_compiling(plan: Plan, torch: Torch | None, users: frozenset[str]) -> list[str]:
    """Raises for the first check that fails and is not waived. Returns notes.

    `users` are the extensions that will be built against `torch`.
    """
    notes: list[str] = []
    nvcc = None
    if plan.target.gpu.vendor == "nvidia":
        nvcc = plan.toolchain.nvcc
    if vendors := plan.spec.define_vendors:
        _require_compiler(plan, "the project", Extension(vendors=vendors), plan.compiled.code)
    for name, build in plan.compiled.extensions.items():
        if not plan.spec.extensions[name].vendors:
            continue
        _require_compiler(plan, name, plan.spec.extensions[name], build.code)
        if build.code and nvcc:
            notes += _cuda(plan.target, name, build.code, nvcc)
        if build.code and torch and name in users:
            notes += _torch(plan.target, name, torch, nvcc)
    return notes


def stop_unless_waived(target: Target, check: str, problem: str, *remedies: str) -> str:
    """The note for a failed check that HWCONFIG_ALLOW names."""
    if check not in target.stated.allow:
        waiver = f"To build all the same, set HWCONFIG_ALLOW={check}."
        raise HwconfigError(f"{problem}.", *remedies, waiver)
    return f"{_WAIVED} {check}: {problem}"


def is_waiver(note: str) -> bool:
    """Whether `stop_unless_waived` wrote the note. Notes are stored as plain text."""
    return note.startswith(_WAIVED)


def _require_compiler(plan: Plan, name: str, extension: Extension, code: tuple[str, ...]) -> None:
    """A compiler with no GPU, or a GPU with no compiler, would give a silently CPU-only build."""
    gpu, missing = plan.target.gpu, _why_no_gpu(plan, extension)
    found = {"nvidia": plan.toolchain.nvcc, "amd": plan.toolchain.hipcc}
    for vendor in sorted(extension.vendors or ()):
        tool, home = _TOOLS[vendor]
        if found[vendor] and missing and not extension.gpu_optional:
            raise HwconfigError(
                f"{name} has GPU sources and {tool} is installed, but {missing}.",
                "State the GPU to build for, such as HWCONFIG_GPU=9.0 or HWCONFIG_GPU=h100,",
                _WITHOUT,
            )
        if code and vendor == gpu.vendor and not found[vendor]:
            raise HwconfigError(
                f"{name} must be compiled for {', '.join(code)}, but no working {tool} was found.",
                f"Install it or point {home} at it, {_WITHOUT}",
            )


def _why_no_gpu(plan: Plan, extension: Extension) -> str:
    """Why the probe found no GPU that the extension could be meant for; else an empty string."""
    gpu = plan.target.gpu
    torch = plan.target.packages.torch
    if "gpu" not in plan.target.probed or (torch and torch.xpu):  # that torch runs no CUDA or HIP
        return ""
    if gpu.vendor is None:
        return gpu.why or "no GPU was found"
    has_sources = gpu.vendor in (extension.vendors or ())
    if archs.only_integrated(gpu.archs) and not has_sources:
        return f"the only GPU found is the CPU's own graphics ({', '.join(gpu.archs)})"
    return ""


def _cuda(target: Target, name: str, code: tuple[str, ...], nvcc: Nvcc) -> Iterator[str]:
    toolkit, driver = cuda_name(nvcc.version), target.driver.cuda
    if errors := unbuildable(code, target.gpu, nvcc):
        raise errors[0]
    if not nvcc.libraries:
        raise HwconfigError(
            f"the CUDA {toolkit} toolkit has no static CUDA runtime for {target.cpu.arch}.",
            "Install cudart for that arch, or point CUDA_HOME at a toolkit that has it.",
        )
    if nvcc.host and nvcc.newest_host and int(nvcc.host.version.split(".")[0]) > nvcc.newest_host:
        yield stop_unless_waived(
            target,
            "host-compiler",
            f"nvcc {toolkit} accepts {nvcc.host.kind} up to {nvcc.newest_host}, and the host"
            f" compiler is {nvcc.host}",
            "Point CUDAHOSTCXX at an older one.",
        )
    for arch in target.gpu.archs:
        has_code = archs.covers(code, arch, nvcc.version)
        if has_code and not archs.covers(code, arch, nvcc.version, driver):
            yield stop_unless_waived(
                target,
                "old-driver",
                f"{name}, built by nvcc {toolkit}, would not run on {arch} under a driver for"
                f" CUDA {cuda_name(driver or 0)} ({target.driver.source})",
                "Machine code needs a driver of the toolkit's major version, and PTX one as new"
                " as the toolkit.",
                f"Upgrade the driver, point CUDA_HOME at an older toolkit, or add {arch}.",
            )


def _torch(target: Target, name: str, torch: Torch, nvcc: Nvcc | None) -> Iterator[str]:
    if nvcc:
        kind, built_for = "CUDA", torch.cuda
    else:
        kind, built_for = "ROCm", torch.hip
    if not built_for:
        problem = f"{name} is a {kind} extension for torch, and torch {torch.version} has no {kind}"
        remedy = f"Install a torch built for {kind}, {_WITHOUT}"
        yield stop_unless_waived(target, "cuda-mismatch", problem, remedy)
        return
    wanted = parse_cuda(built_for)
    if nvcc is None or not wanted or wanted == nvcc.version:
        return
    toolkit, major = cuda_name(nvcc.version), cuda_major(wanted)
    problem = f"nvcc is {toolkit}, and torch {torch.version} was built for CUDA {torch.cuda}"
    if major == cuda_major(nvcc.version):
        yield problem
    else:
        remedy = f"Point CUDA_HOME at a CUDA {major} toolkit, or install a matching torch."
        yield stop_unless_waived(target, "cuda-mismatch", problem, remedy)
