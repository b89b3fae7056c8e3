"""One binary's GPU code, judged against one GPU."""

from __future__ import annotations

from collections.abc import Sequence

from ..runtime.fit.finding import Finding, Topic, Verdict
from ..runtime.versions import cuda_major, cuda_name
from ..target import archs
from ..target.module_needs import NO_GPU, FileNeeds

_OLDEST_FOR_CUDA_13 = 75


def gpu_code_findings(
    file: FileNeeds, vendor: str | None, arch: str | None, driver: int | None
) -> list[Finding]:
    def finding(verdict: Verdict, topic: Topic, reason: str, remedy: str = "") -> list[Finding]:
        return [Finding(verdict, topic, reason, file.name, remedy)]

    if vendor == "nvidia" and (too_new := _cuda_too_new(file, arch, driver)):
        return finding(Verdict.FAILS, Topic.CUDA_VERSION, *too_new)
    if not (file.code or file.compiles or file.unexamined):
        return []
    if vendor == NO_GPU:
        return finding(Verdict.RUNS, Topic.GPU_UNUSED, "its GPU code goes unused, with no GPU")
    if vendor is None or (vendor in file.vendors and arch is None):
        reason = "it holds GPU code, and the target's GPU arch is not known"
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason, "State it with --gpu.")
    if arch is None:  # other vendors' drivers translate CUDA or HIP, or have their own format
        reason = f"it holds code for NVIDIA's or AMD's GPUs, and the target's is {vendor}'s"
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason)

    if _code_runs(file, file.code, arch, driver):
        verdict, reason = _coverage(file, arch, driver)
        return finding(verdict, Topic.SERVES_GPU, reason)
    if vendor in file.vendors and file.compiles:
        return finding(Verdict.PROBABLY, Topic.SERVES_GPU, "it compiles its GPU code at run time")
    if vendor in file.vendors and file.unexamined:
        return finding(Verdict.UNKNOWN, Topic.UNREAD, f"it holds {file.unexamined}")
    if file.ptx_toolkit and driver and archs.covers(file.code, arch):
        remedy = f"Install a build for {arch}, or a driver for CUDA {cuda_name(file.ptx_toolkit)}."
        reason = _ptx_too_new(file.ptx_toolkit, arch, driver)
        return finding(Verdict.FAILS, Topic.CUDA_VERSION, reason, remedy)
    held = ", ".join(archs.in_order(file.code))
    remedy = f"Install a build for {arch}."
    if vendor not in file.vendors:
        other_vendor = "AMD" if vendor == "nvidia" else "NVIDIA"
        held = f"code only for {other_vendor}'s GPUs"
        remedy = f"Install a build for {arch}, or pass --ignore if it is to run on the CPU."
    reason = f"it holds {held}, and none of that runs on {arch}"
    return finding(Verdict.FAILS, Topic.NO_CODE, reason, remedy)


def _cuda_too_new(file: FileNeeds, arch: str | None, driver: int | None) -> tuple[str, str] | None:
    """The reason and the remedy."""
    major = cuda_major(file.cuda or 0)
    if arch and major >= 13 and (archs.sm_number(arch) or 0) < _OLDEST_FOR_CUDA_13:
        reason = f"it is built for CUDA {major}, which does not support {arch}"
        return reason, "Install a build for CUDA 12 or older."
    if not driver or cuda_major(driver) >= major:
        return None
    reason = f"it is built for CUDA {major}, and the driver supports only {cuda_name(driver)}"
    if arch and file.ptx_toolkit and _only_ptx_serves(file.code, arch):
        reason = _ptx_too_new(file.ptx_toolkit, arch, driver)
    return reason, f"Install a build for CUDA {cuda_major(driver)}, or a driver for CUDA {major}.0."


def _code_runs(file: FileNeeds, codes: Sequence[str], arch: str, driver: int | None) -> bool:
    # The version of its PTX binds none of its machine code.
    if _only_ptx_serves(codes, arch):
        return archs.covers(codes, arch, file.ptx_toolkit, driver)
    return archs.covers(codes, arch)


def _only_ptx_serves(codes: Sequence[str], arch: str) -> bool:
    machine_code = [code for code in codes if not archs.is_ptx(code)]
    return archs.covers(codes, arch) and not archs.covers(machine_code, arch)


def _ptx_too_new(toolkit: int, arch: str, driver: int) -> str:
    return (
        f"it serves {arch} only by PTX from CUDA {cuda_name(toolkit)}, which the target's driver"
        f" for CUDA {cuda_name(driver)} cannot compile"
    )


def _coverage(file: FileNeeds, arch: str, driver: int | None) -> tuple[Verdict, str]:
    lacking = 0
    for codes, count in file.modules.items():
        if not _code_runs(file, codes.split(), arch, driver):
            lacking += count
    if lacking:
        return Verdict.PROBABLY, f"it has code for {arch}, though not in every module"
    if _only_ptx_serves(file.code, arch):
        return Verdict.RUNS, f"it has PTX, which the driver compiles for {arch} at first use"
    return Verdict.RUNS, f"it has code for {arch}"
