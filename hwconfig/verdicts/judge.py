"""A package's binaries, judged against one GPU. No I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..runtime.fit.finding import Finding, Topic, Verdict, in_order, worst_verdict
from ..target import archs
from ..target.model import Target
from ..target.module_needs import NO_GPU, FileNeeds, ModuleNeeds, Part
from .gpu_code import gpu_code_findings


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
        found += gpu_code_findings(file, vendor, arch, driver)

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
        file = files.get(finding.subject, FileNeeds(finding.subject))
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
            findings.append(replace(finding, verdict=verdict, reason=reason, remedy=""))
        elif part.bundled:
            reason = f"{finding.reason}; it lies outside the distribution's own package"
            findings.append(replace(finding, verdict=Verdict.PROBABLY, reason=reason, remedy=""))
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
