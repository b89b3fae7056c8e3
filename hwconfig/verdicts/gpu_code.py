"""Judges one binary's GPU code against one GPU."""

from __future__ import annotations

from collections.abc import Sequence

from ..runtime.fit.finding import Finding, Topic, Verdict
from ..runtime.gpu.coverage import covers, driver_suffices, toolkit_supports
from ..runtime.versions import cuda_major, cuda_name, cuda_number
from ..target import archs
from ..target.module_needs import NO_GPU, FileNeeds

COMPILES_GPU_CODE = "it compiles its GPU code at run time"

_ZSTD_DRIVER = cuda_number(12, 4)  # the first that unpacks a fatbin's zstd


def gpu_code_findings(
    file: FileNeeds, vendor: str | None, arch: str | None, driver: int | None, xnack: bool | None
) -> list[Finding]:
    def finding(verdict: Verdict, topic: Topic, reason: str, remedy: str = "") -> list[Finding]:
        return [Finding(verdict, topic, reason, file.name, remedy)]

    if vendor == "nvidia" and (too_new := _cuda_too_new(file, arch, driver)):
        return finding(Verdict.FAILS, Topic.CUDA_VERSION, *too_new)
    if not (file.code or file.lto or file.compiles or file.unexamined):
        return []
    if vendor == NO_GPU:
        return finding(Verdict.RUNS, Topic.GPU_UNUSED, "its GPU code goes unused, with no GPU")
    if vendor is None or (vendor in file.vendors and arch is None):
        reason = "it holds GPU code, and the target's GPU arch is not known"
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason, "State it with --gpu.")
    if arch is None:  # other vendors' drivers translate CUDA or HIP, or have their own format
        reason = f"it holds code for NVIDIA's or AMD's GPUs, and the target's is {vendor}'s"
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason)

    if arch in file.xnack_only and not xnack:
        reason = f"it holds only {arch}:xnack+, and "
        remedy = f"Run it with HSA_XNACK=1, or install a build for plain {arch}."
        if xnack is False:
            reason += "the target has XNACK off"
            return finding(Verdict.FAILS, Topic.NO_CODE, reason, remedy)
        reason += f"the target is not stated as {arch}:xnack+ or {arch}:xnack-"
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason, remedy)
    if _code_runs(file, file.code, arch, driver):
        return [_finding_with_code(file, arch, driver)]
    if (vendor in file.vendors and file.compiles) or _lto_links(file, arch):
        return finding(Verdict.RUNS, Topic.SERVES_GPU, COMPILES_GPU_CODE)
    if vendor in file.vendors and file.unexamined:
        return finding(Verdict.UNKNOWN, Topic.UNREAD, f"it holds {file.unexamined}")
    if _may_run(file, arch):
        reason = (
            f"whether its code runs on {arch} depends on which release of CUDA"
            f" {cuda_major(file.cuda or 0)} built it, and that could not be read"
        )
        return finding(Verdict.UNKNOWN, Topic.UNREAD, reason)
    if file.ptx_toolkit and driver and _only_ptx_serves(file, file.code, arch):
        remedy = f"Install a build for {arch}, or a driver for CUDA {cuda_name(file.ptx_toolkit)}."
        reason = _ptx_too_new(file.ptx_toolkit, arch, driver)
        return finding(Verdict.FAILS, Topic.CUDA_VERSION, reason, remedy)
    held = ", ".join(archs.in_order([*file.code, *file.lto]))
    remedy = f"Install a build for {arch}."
    if vendor not in file.vendors:
        other_vendor = "AMD" if vendor == "nvidia" else "NVIDIA"
        held = f"code only for {other_vendor}'s GPUs"
        remedy = f"Install a build for {arch}, or pass --ignore if it is to run on the CPU."
    reason = f"it holds {held}, and none of that runs on {arch}"
    return finding(Verdict.FAILS, Topic.NO_CODE, reason, remedy)


def _cuda_too_new(file: FileNeeds, arch: str | None, driver: int | None) -> tuple[str, str] | None:
    """Returns the reason and the remedy if the file's CUDA is too new for the GPU or driver."""
    major = cuda_major(file.cuda or 0)
    if arch and not toolkit_supports(file.cuda, arch):
        reason = f"it is built for CUDA {major}, which does not support {arch}"
        return reason, "Install a build for CUDA 12 or older."
    if not driver or driver_suffices(file.cuda, driver):
        return None
    reason = f"it is built for CUDA {major}, and the driver supports only {cuda_name(driver)}"
    if arch and file.ptx_toolkit and _only_ptx_serves(file, file.code, arch):
        reason = _ptx_too_new(file.ptx_toolkit, arch, driver)
    return reason, f"Install a build for CUDA {cuda_major(driver)}, or a driver for CUDA {major}.0."


def _code_runs(file: FileNeeds, codes: Sequence[str], arch: str, driver: int | None) -> bool:
    # A file may link code from several toolkits, so its PTX has a version of its own.
    toolkit = file.ptx_toolkit if _only_ptx_serves(file, codes, arch) else file.cuda
    return covers(codes, arch, toolkit, driver)


def _only_ptx_serves(file: FileNeeds, codes: Sequence[str], arch: str) -> bool:
    ptx = [code for code in codes if archs.is_ptx(code)]
    return covers(ptx, arch) and not covers(set(codes).difference(ptx), arch, file.cuda)


def _lto_links(file: FileNeeds, arch: str) -> bool:
    """LTO code serves the archs that PTX of its number would. The driver does not compile it."""
    return covers([code.replace("lto_", "compute_") for code in file.lto], arch)


def _may_run(file: FileNeeds, arch: str) -> bool:
    """Whether the file's exact CUDA release is unknown, and some release's code would run."""
    if not file.cuda or file.ptx_toolkit or file.names_release:
        return False
    return covers(file.code, arch, cuda_number(cuda_major(file.cuda), 99))


def _ptx_too_new(toolkit: int, arch: str, driver: int) -> str:
    return (
        f"it serves {arch} only by PTX from CUDA {cuda_name(toolkit)}, which the target's driver"
        f" for CUDA {cuda_name(driver)} cannot compile"
    )


def _finding_with_code(file: FileNeeds, arch: str, driver: int | None) -> Finding:
    """For a file that holds code for the arch."""
    without_zstd = [code for code in file.code if code not in file.zstd]
    if driver and driver < _ZSTD_DRIVER and not _code_runs(file, without_zstd, arch, driver):
        needed = cuda_name(_ZSTD_DRIVER)
        reason = (
            f"its GPU code is compressed in a way that needs a driver for CUDA {needed}, and the"
            f" driver supports only {cuda_name(driver)}"
        )
        remedy = f"Install a driver for CUDA {needed}, or a build without nvcc's --compress-mode."
        return Finding(Verdict.FAILS, Topic.CUDA_VERSION, reason, file.name, remedy)

    verdict, reason = Verdict.RUNS, f"it has code for {arch}"
    if lacking := _modules_missed(file, arch, driver):
        total, name = sum(file.modules.values()), file.name.rpartition("/")[2]
        verdict = Verdict.PROBABLY
        reason = f"code for {arch} is missing from {lacking} of the {total} modules in {name}"
    elif _only_ptx_serves(file, file.code, arch):
        reason = f"it has PTX, which the driver compiles for {arch} at first use"
    return Finding(verdict, Topic.SERVES_GPU, reason, file.name)


def _modules_missed(file: FileNeeds, arch: str, driver: int | None) -> int:
    """How many modules lack code for the arch, or 0 if they seem to be meant for other GPUs.

    Libraries hold modules that they call only on certain GPUs. So a lack counts only if it is in
    at least half of the modules, and some other GPU can run them all.
    """
    modules = [(codes.split(), count) for codes, count in file.modules.items()]
    lacking = sum(count for codes, count in modules if not _code_runs(file, codes, arch, driver))
    if 2 * lacking < sum(file.modules.values()):
        return 0
    for other in map(archs.arch_of, file.code):
        if all(covers(codes, other) for codes, _ in modules):
            return lacking
    return 0
