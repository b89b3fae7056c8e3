"""What torch and Triton need beyond their binaries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, cast

from ..data.distributions import TORCH_CUDA_12_CODE
from ..plan.triton import has_back_end, triton_problem
from ..probe.packages.environment import Environment
from ..probe.packages.interpreter import describe_interpreter
from ..runtime.fit import triton_cache
from ..runtime.fit.finding import Finding, Topic, Verdict
from ..runtime.gpu.coverage import covers, driver_suffices, toolkit_supports
from ..runtime.gpu.torch_support import torch_fleet_problem, torch_problem, torch_toolkit
from ..runtime.versions import cuda_number
from ..target.frameworks import Torch, Triton
from ..target.model import Target
from ..verdicts.gpu_code import COMPILES_GPU_CODE
from .installation import Installation
from .rows import Row

if TYPE_CHECKING:
    from ..runtime.fit.triton_cache import PythonDescription


def torch_findings(torch: Torch, target: Target) -> list[Finding]:
    gpu = target.gpu
    if not gpu.present:
        return []
    for_cpu = not (torch.cuda or torch.hip or torch.xpu)
    unused = _archs_left_unused(torch, target)
    findings = []
    for arch in gpu.archs or [None]:
        if problem := torch_problem(asdict(torch), gpu.vendor, arch, target.driver.cuda):
            reason, remedy = problem
            if for_cpu or arch in unused:
                findings.append(Finding(Verdict.RUNS, Topic.GPU_UNUSED, reason, remedy=remedy))
            else:
                findings.append(Finding(Verdict.FAILS, Topic.TORCH, reason, remedy=remedy))
        elif not for_cpu:
            reason = f"it has code for {arch or gpu.vendor}"
            findings.append(Finding(Verdict.RUNS, Topic.SERVES_GPU, reason))
    return findings


def with_torch_exchanged(
    rows: list[Row], torch: Torch | None, target: Target, installation: Installation
) -> list[Row]:
    """If CUDA 13 is too new and torch's CUDA 12 build would work, makes that build the cure."""
    archs, driver = target.gpu.archs, target.driver.cuda
    if not (torch and archs and target.cpu.arch == "x86_64"):
        return rows
    toolkit = torch_toolkit(asdict(torch))
    if not all(covers(TORCH_CUDA_12_CODE, arch, cuda_number(12, 6), driver) for arch in archs):
        return rows
    if driver_suffices(toolkit, driver) and all(toolkit_supports(toolkit, each) for each in archs):
        return rows
    replaced, command = installation.exchange_torch()

    def cured(finding: Finding) -> Finding:
        is_too_new = finding.fails and finding.topic in (Topic.CUDA_VERSION, Topic.TORCH)
        return replace(finding, remedy=command) if is_too_new else finding

    return [
        replace(row, findings=tuple(map(cured, row.findings))) if row.name in replaced else row
        for row in rows
    ]


def with_gpus_that_torch_uses(torch: Torch, target: Target) -> Target:
    """The target, less the GPUs that torch leaves unused beside one that it can use."""
    unused = _archs_left_unused(torch, target)
    devices = tuple(each for each in target.gpu.devices if each.arch not in unused)
    return replace(target, gpu=replace(target.gpu, devices=devices))


def _archs_left_unused(torch: Torch, target: Target) -> set[str]:
    """The archs that torch cannot use, provided that every machine also has one that it can."""
    facts, vendor, driver = asdict(torch), target.gpu.vendor, target.driver.cuda
    if torch_fleet_problem(facts, vendor, target.gpu_machines(), driver):
        return set()
    return {arch for arch in target.gpu.archs if torch_problem(facts, vendor, arch, driver)}


def triton_findings(
    triton: Triton, target: Target, environment: Environment, environ: Mapping[str, str]
) -> list[Finding]:
    gpu = target.gpu
    if gpu.present is None:
        reason = "it compiles for the GPU, and the target's is not known"
        return [Finding(Verdict.UNKNOWN, Topic.TRITON, reason, remedy="State it with --gpu.")]
    if not gpu.present:
        return [Finding(Verdict.RUNS, Topic.GPU_UNUSED, "it goes unused, with no GPU")]

    faults = []
    back_end = has_back_end(triton, str(gpu.vendor))
    if back_end.value is False:
        faults.append((back_end.reason, "Install a Triton that has one."))
    for arch in gpu.archs:
        if problem := triton_problem(triton, arch, target.driver.cuda):
            faults.append(problem)

    findings = [Finding(Verdict.RUNS, Topic.SERVES_GPU, COMPILES_GPU_CODE)]
    result = describe_interpreter(environment.python, environ)
    python = cast("PythonDescription | None", result.report())
    if python is None:
        reason = f"{environment.python} {result.failure}, so Triton's cache was not checked"
        findings.append(Finding(Verdict.UNKNOWN, Topic.TRITON, reason))
    else:
        faults += triton_cache.triton_faults(environ, triton.version, gpu.archs, python)
        for found, remedy in triton_cache.torch_compile_warnings(environ, python):
            findings.append(
                Finding(Verdict.PROBABLY, Topic.TRITON, found, remedy=_as_sentence(remedy))
            )
    for found, remedy in faults:
        findings.append(Finding(Verdict.FAILS, Topic.TRITON, found, remedy=_as_sentence(remedy)))
    return findings


def _as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
