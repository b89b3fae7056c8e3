"""A package's binaries, judged against one GPU. No I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..runtime.versions import cuda_major, cuda_name
from ..target import archs
from ..target.model import Target
from ..target.module_needs import NO_GPU, FileNeeds, ModuleNeeds, Part
from .findings import Finding, Topic, Verdict, in_order, worst_verdict

_OLDEST_FOR_CUDA_13 = 75


def judge_target(
    needs: ModuleNeeds, target: Target, cpu_findings: Mapping[str, Sequence[Finding]]
) -> list[Finding]:
    """The findings for each of the target's GPUs, together."""
    vendor = target.gpu.vendor
    if target.gpu.present is None:
        vendor = None
    elif not target.gpu.present:
        vendor = NO_GPU
    findings = []
    for arch in target.gpu.archs or [None]:
        findings += judge_module(needs, vendor, arch, target.driver.cuda, cpu_findings)
    return findings


def module_runs(
    needs: ModuleNeeds, vendor: str | None, arch: str | None, driver: int | None
) -> tuple[bool | None, str]:
    """Whether the module runs, and why. `vendor` is NO_GPU where there is none."""
    findings = in_order(judge_module(needs, vendor, arch, driver))
    if not findings:
        return True, "its files need no particular GPU"
    worst = findings[0]
    if worst.verdict is Verdict.UNKNOWN:
        return None, str(worst)
    return worst.verdict is not Verdict.FAILS, str(worst)


def judge_module(
    needs: ModuleNeeds,
    vendor: str | None,
    arch: str | None,
    driver: int | None,
    cpu_findings: Mapping[str, Sequence[Finding]] | None = None,
) -> list[Finding]:
    """`cpu_findings` is by file. The caller supplies it, since it takes a decoder to read."""
    files = {file.name: file for file in needs.files}
    by_file = {name: list(found) for name, found in (cpu_findings or {}).items()}
    for file in needs.files:
        found = by_file.setdefault(file.name, [])
        found += _loading_findings(file, vendor)
        found += _gpu_findings(file, vendor, arch, driver)

    chosen = [(part, _best_build(part, files, by_file, vendor)) for part in needs.parts]
    serving = []
    for part, found in chosen:
        if _serves(found) and worst_verdict(found) is not Verdict.FAILS:
            serving.append(part)
    findings = []
    for part, found in chosen:
        others = [each for each in serving if each is not part]
        findings += _excused(part, found, files, serving=others)
    return findings


def _excused(
    part: Part, found: list[Finding], files: Mapping[str, FileNeeds], serving: list[Part]
) -> list[Finding]:
    """A part's findings, less the failures that its package survives."""
    is_unloadable = any(_fails_to_load(finding) for finding in found)
    findings = []
    for finding in found:
        file = files.get(finding.file, FileNeeds(finding.file))
        if finding.topic is Topic.SERVES_GPU and is_unloadable:
            continue
        if finding.verdict is not Verdict.FAILS:
            findings.append(finding)
        elif _can_do_without(finding, file, part, serving):
            verdict = Verdict.PROBABLY
            # A plug-in for a library that is not installed is too usual to be a doubt.
            if finding.topic is Topic.LOADING and (serving or not _serves(found)):
                verdict = Verdict.RUNS
            reason = f"{finding.reason}; the package seems to work without this file"
            findings.append(replace(finding, verdict=verdict, reason=reason, cure=""))
        elif part.bundled:
            reason = f"{finding.reason}; it lies outside the distribution's own package"
            findings.append(replace(finding, verdict=Verdict.PROBABLY, reason=reason, cure=""))
        else:
            findings.append(finding)
    return findings


def _fails_to_load(finding: Finding) -> bool:
    return finding.topic is Topic.LOADING and finding.verdict is Verdict.FAILS


def _serves(findings: Sequence[Finding]) -> bool:
    return any(finding.topic is Topic.SERVES_GPU for finding in findings)


def _loads(findings: Sequence[Finding]) -> bool:
    return not any(finding.topic is Topic.LOADING for finding in findings)


def _can_do_without(fault: Finding, file: FileNeeds, part: Part, serving: list[Part]) -> bool:
    """`serving` holds the package's other parts that run on the GPU."""
    if fault.topic is Topic.LOADING:
        return file.optional or not part.essential
    if fault.topic is Topic.CPU:
        return file.optional
    if file.optional and (fault.topic is Topic.NO_CODE or file.fault):
        return True
    if not part.essential:
        return bool(serving)
    # Kernels written for one generation of GPU sit beside general ones, and are called only there.
    specialized = any(archs.suffix_of(code) for code in file.code)
    return fault.topic is Topic.NO_CODE and specialized and any(each.essential for each in serving)


def _best_build(
    part: Part,
    files: Mapping[str, FileNeeds],
    by_file: Mapping[str, list[Finding]],
    vendor: str | None,
) -> list[Finding]:
    """The findings of the build that the package would do best to load."""
    for_this_gpu, for_no_gpu, for_other_gpus = [], [], []
    for build in part.builds:
        found: list[Finding] = []
        vendors: set[str] = set()
        for name in build:
            found += by_file.get(name, [])
            if name in files:
                vendors.update(files[name].vendors)
        if not vendors:
            for_no_gpu.append(found)
        elif vendor is None or vendor in vendors:
            for_this_gpu.append(found)
        else:
            for_other_gpus.append(found)

    # Of builds for several CUDA versions, the one whose libraries are installed is the one in use.
    loading = [found for found in for_this_gpu if _loads(found)]
    best = max(loading or for_this_gpu or for_no_gpu or for_other_gpus, key=_merit)
    if for_no_gpu and for_this_gpu and not loading and (_serves(best) or vendor is None):
        fault = next(finding for finding in best if finding.topic is Topic.LOADING)
        reason = f"only its build for the CPU loads: {fault.reason}"
        unused = replace(fault, verdict=Verdict.PROBABLY, topic=Topic.GPU_UNUSED, reason=reason)
        return [unused, *max(for_no_gpu, key=_merit)]
    if for_no_gpu and for_other_gpus and not for_this_gpu and vendor != NO_GPU:
        reason = "only its build for the CPU suits this machine"
        return [Finding(Verdict.RUNS, Topic.GPU_UNUSED, reason), *best]
    return best


def _merit(findings: list[Finding]) -> tuple[int, bool, int]:
    """Of two that fail, the one with less to say against it is nearer to running."""
    length = sum(len(finding.reason) for finding in findings)
    return worst_verdict(findings).rank, _serves(findings), -length


def _loading_findings(file: FileNeeds, vendor: str | None) -> list[Finding]:
    if file.unreadable:
        remedy = "Install the package again."
        return [Finding(Verdict.UNKNOWN, Topic.UNREAD, file.unreadable, file.name, remedy)]
    if file.fault:
        return [Finding(Verdict.FAILS, Topic.LOADING, file.fault, file.name, file.cure)]
    if file.links_driver and vendor not in (None, "nvidia"):
        reason = "it links NVIDIA's driver, and the target has no NVIDIA GPU"
        remedy = "If the machine that it will run on has such a GPU, state it with --gpu."
        return [Finding(Verdict.FAILS, Topic.LOADING, reason, file.name, remedy)]
    return []


def _gpu_findings(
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
