"""Judges a package's binaries against one GPU. Does no I/O.

Each part of the package (see binaries/parts.py) is judged by its best build. A failing part fails
the package, except in these cases:
- A plug-in or an optional file does not load.
- An essential part lacks code for the GPU, but most essential files have some.
- A plug-in lacks code for the GPU, but at least as many files have some.
- A file holds kernels for one generation of GPU, and another part runs on this GPU.
- The part belongs to another package that the distribution bundles.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..runtime.fit.elf import STACK_REASON, STACK_REMEDY
from ..runtime.fit.finding import Finding, Topic, Verdict, in_order, worst_verdict
from ..target import archs
from ..target.model import Target, without_apple_gpu
from ..target.module_needs import NO_GPU, FileNeeds, ModuleNeeds, Part
from .gpu_code import gpu_code_findings

_LACKS_GPU_CODE = (Topic.NO_CODE, Topic.CUDA_VERSION)


class _Build(NamedTuple):
    """One of a part's builds, with the findings for all of its files."""

    findings: list[Finding]
    vendors: set[str]  # whose GPUs it is built for
    is_for_this_arch: bool  # it holds machine code that was compiled for the GPU's own arch
    may_not_load: bool  # one of its files has a doubt

    def preference(self) -> tuple[int, bool, bool, int]:
        """The build with the best verdict is preferred, and among equals the closest fit."""
        verdict = worst_verdict(self.findings)
        return verdict.rank, _serves_gpu(self.findings), self.is_for_this_arch, -len(self.findings)


def judge_target(
    needs: ModuleNeeds, target: Target, cpu_findings: Mapping[str, Sequence[Finding]]
) -> list[Finding]:
    """The findings for each of the target's GPUs, together."""
    gpu = without_apple_gpu(target.gpu)
    vendor = gpu.vendor
    if gpu.present is None:
        vendor = None
    elif not gpu.present:
        vendor = NO_GPU
    findings = []
    for arch in gpu.archs or [None]:
        xnack = gpu.xnack.get(arch or "")
        findings += judge_module(needs, vendor, arch, target.driver.cuda, cpu_findings, xnack)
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
    xnack: bool | None = None,
) -> list[Finding]:
    """Judges a package's files. The caller supplies `cpu_findings`, which need a decoder."""
    files = {file.name: file for file in needs.files}
    by_file = {name: list(found) for name, found in (cpu_findings or {}).items()}
    for file in needs.files:
        found = by_file.setdefault(file.name, [])
        found += _loading_findings(file, vendor)
        found += gpu_code_findings(file, vendor, arch, driver, xnack)

    chosen = []
    for part in needs.parts:
        builds = [_judged_build(names, files, by_file, arch) for names in part.builds]
        chosen.append((part, _findings_of_best(builds, vendor)))
    on_gpu = []
    for part, found in chosen:
        if _serves_gpu(found) and worst_verdict(found) is not Verdict.FAILS:
            on_gpu.append(part)
    # An essential part may lack GPU code only if most essential files have some. For a plug-in, the
    # files of all parts count.
    essential = [(part, found) for part, found in chosen if part.essential]
    spares_essential = not needs.loose and _gpu_majority(essential, files, vendor) > 0
    spares_plug_ins = _gpu_majority(chosen, files, vendor) >= 0
    findings = []
    for part, found in chosen:
        others_on_gpu = [each for each in on_gpu if each is not part]
        most_serve = spares_essential if part.essential else spares_plug_ins
        findings += _effect_on_package(part, found, files, others_on_gpu, most_serve)
    return findings


def _gpu_majority(
    chosen: list[tuple[Part, list[Finding]]], files: Mapping[str, FileNeeds], vendor: str | None
) -> int:
    """Returns the number of files that have code for the GPU, minus the number that lack it.

    A file that the package would not call on this GPU anyway is not counted as lacking.
    """
    serving, lacking = set(), set()
    for part, found in chosen:
        if _loading_failure(found):
            continue
        for finding in found:
            if finding.topic is Topic.SERVES_GPU:
                serving.add(finding.subject)
            elif finding.topic in _LACKS_GPU_CODE and not part.bundled:
                file = files[finding.subject]
                if vendor in file.vendors and not (file.optional or _is_specialized(file)):
                    lacking.add(file.name)
    return len(serving) - len(lacking)


def _is_specialized(file: FileNeeds) -> bool:
    """Whether a file is for one GPU generation: even its oldest arch has `a` or `f` code."""
    oldest = min((archs.sm_number(code) or 0 for code in file.code), default=0)
    return any(archs.suffix_of(code) for code in file.code if archs.sm_number(code) == oldest)


def _effect_on_package(
    part: Part,
    found: list[Finding],
    files: Mapping[str, FileNeeds],
    others_on_gpu: list[Part],
    most_serve: bool,
) -> list[Finding]:
    """Returns a part's findings, with a milder verdict for each failure that the package survives.

    `others_on_gpu` holds the package's other parts that run on the GPU. `most_serve` says that
    enough files have code for the GPU that this part may lack it.
    """
    fails_to_load = _loading_failure(found) is not None
    findings = []
    for finding in found:
        file = files.get(finding.subject, FileNeeds(finding.subject))
        if finding.topic is Topic.SERVES_GPU and fails_to_load:
            continue
        if file.doubt and finding.reason == file.doubt:
            # A plug-in may lack a library, unless it holds the package's only code for the GPU.
            is_needed = part.essential and not (file.optional or part.bundled)
            is_only_gpu_code = _serves_gpu(found) and not others_on_gpu
            if is_needed or is_only_gpu_code:
                findings.append(finding)
        elif not finding.fails:
            findings.append(finding)
        elif _can_do_without(finding, file, part, others_on_gpu, most_serve):
            verdict = Verdict.PROBABLY
            # Plug-ins often need a library that is not installed, so that is not a warning.
            if finding.topic is Topic.LOADING and (others_on_gpu or not _serves_gpu(found)):
                verdict = Verdict.RUNS
            reason = f"{finding.reason}; the package seems to work without this file"
            findings.append(replace(finding, verdict=verdict, reason=reason, remedy=""))
        elif part.bundled:
            reason = f"{finding.reason}; it lies outside the distribution's own package"
            findings.append(replace(finding, verdict=Verdict.PROBABLY, reason=reason, remedy=""))
        else:
            findings.append(finding)
    return findings


def _loading_failure(findings: Sequence[Finding]) -> Finding | None:
    return next((each for each in findings if each.topic is Topic.LOADING and each.fails), None)


def _serves_gpu(findings: Sequence[Finding]) -> bool:
    return any(finding.topic is Topic.SERVES_GPU for finding in findings)


def _can_do_without(
    failure: Finding, file: FileNeeds, part: Part, others_on_gpu: list[Part], most_serve: bool
) -> bool:
    if failure.topic is Topic.LOADING:
        return file.optional or not part.essential
    if failure.topic is Topic.CPU:
        return file.optional
    if file.optional and (failure.topic is Topic.NO_CODE or file.fault):
        return True
    if not any(each.essential or not part.essential for each in others_on_gpu):
        return False
    # Kernels written for one generation of GPU sit beside general ones, and are called only there.
    return most_serve or (failure.topic is Topic.NO_CODE and _is_specialized(file))


def _judged_build(
    names: Sequence[str],
    files: Mapping[str, FileNeeds],
    by_file: Mapping[str, list[Finding]],
    arch: str | None,
) -> _Build:
    its_files = [files[name] for name in names if name in files]
    codes = [code for file in its_files for code in file.code]
    return _Build(
        findings=[finding for name in names for finding in by_file.get(name, [])],
        vendors={vendor for file in its_files for vendor in file.vendors},
        is_for_this_arch=arch is not None and any(code.startswith(arch) for code in codes),
        may_not_load=any(file.doubt for file in its_files),
    )


def _findings_of_best(builds: list[_Build], vendor: str | None) -> list[Finding]:
    """The findings of the build that the package would do best to load."""
    for_this_gpu, for_cpu, for_other_gpus = [], [], []
    for build in builds:
        if not build.vendors:
            for_cpu.append(build)
        elif vendor is None or vendor in build.vendors:
            for_this_gpu.append(build)
        else:
            for_other_gpus.append(build)

    if not for_this_gpu:
        best = _preferred(for_cpu or for_other_gpus)
        if for_cpu and for_other_gpus and vendor != NO_GPU:
            reason = "only its build for the CPU suits this machine"
            return [Finding(Verdict.RUNS, Topic.GPU_UNUSED, reason), *best]
        return best

    # Of builds for several CUDA versions, the one whose libraries are installed is the one in use.
    loading = [build for build in for_this_gpu if not _loading_failure(build.findings)]
    complete = [build for build in loading if not build.may_not_load]
    best = _preferred(complete or loading or for_this_gpu)
    failure = _loading_failure(best)
    may_serve_gpu = vendor is None or _serves_gpu(best)
    if failure and may_serve_gpu and for_cpu:
        reason = f"only its build for the CPU loads: {failure.reason}"
        unused = replace(failure, verdict=Verdict.PROBABLY, topic=Topic.GPU_UNUSED, reason=reason)
        return [unused, *_preferred(for_cpu)]
    return best


def _preferred(builds: list[_Build]) -> list[Finding]:
    return max(builds, key=_Build.preference).findings


def _loading_findings(file: FileNeeds, vendor: str | None) -> list[Finding]:
    if file.unreadable:
        remedy = "" if file.other_format else "Install the package again."
        return [Finding(Verdict.UNKNOWN, Topic.UNREAD, file.unreadable, file.name, remedy)]
    if file.fault:
        return [Finding(Verdict.FAILS, Topic.LOADING, file.fault, file.name, file.cure)]
    if file.links_driver and vendor not in (None, "nvidia"):
        reason = "it links NVIDIA's driver, and the target has no NVIDIA GPU"
        remedy = "If the machine that it will run on has such a GPU, state it with --gpu."
        return [Finding(Verdict.FAILS, Topic.LOADING, reason, file.name, remedy)]
    if file.doubt:
        return [Finding(Verdict.UNKNOWN, Topic.UNREAD, file.doubt, file.name, file.cure)]
    if file.executable_stack:  # where glibc is known to refuse it, that is the file's fault
        reason = f"it {STACK_REASON}"
        return [Finding(Verdict.RUNS, Topic.EXECUTABLE_STACK, reason, file.name, STACK_REMEDY)]
    return []
