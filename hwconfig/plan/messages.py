"""What a build tells its user: notes, warnings, and the errors that stop it."""

from __future__ import annotations

from dataclasses import replace

from ..errors import HwconfigError
from ..project.spec import Spec
from ..rules.names import Kind, all_references, references
from ..target.model import Driver, Gpu, Target
from ..target.toolchain import Toolchain
from .cpu import CpuPlanner
from .dispatch import waiting
from .evaluate import RuleEvaluator
from .model import Dispatch
from .triton import framework_problems

#: NVIDIA's features that also have a term for any vendor.
_NEUTRAL_TERMS = {"bf16": "gpu.dtype.bf16", "fp8": "gpu.dtype.fp8", "fp4": "gpu.dtype.fp4"}


def plan_notes(evaluator: RuleEvaluator, toolchain: Toolchain, dispatch: Dispatch) -> list[str]:
    target, spec = evaluator.target, evaluator.spec
    notes = [*target.gpu.notes, *toolchain.notes, *evaluator.compiled.notes]
    if not evaluator.any_cpu:
        notes += CpuPlanner(target, spec, toolchain.cc).notes()
    if not spec.adaptive:  # an adaptive package needs no `freeze`
        notes += waiting(dispatch)
    if target.gpu.vendor == "amd":
        notes += _nvidia_only_terms(evaluator)
    return notes


def plan_warnings(target: Target) -> tuple[str, ...]:
    """The notes that mean "this will not run here as built"."""
    warnings = list(target.gpu.warnings)
    for arch in target.gpu.archs or [None]:
        warnings += [problem.reason for problem in framework_problems(target, arch)]
    return tuple(dict.fromkeys(warnings))


def failed_questions(target: Target, spec: Spec) -> list[str]:
    """A warning for each probe that failed, and one for each way in which an import failed."""
    by_error: dict[str, list[str]] = {}
    warnings = []
    for key, answer in target.answers.items():
        if answer.error and key in spec.probes:
            warnings.append(f"{key} is None, since {spec.probes[key]} failed: {answer.error}")
        elif answer.error:
            by_error.setdefault(answer.error, []).append(key)
    for error, keys in by_error.items():
        warnings.append(f"an import failed, which leaves {', '.join(keys)} unknown: {error}")
    return warnings


def _nvidia_only_terms(evaluator: RuleEvaluator) -> list[str]:
    used = {each.name for each in all_references(evaluator.spec) if each.kind is Kind.GPU}
    notes = []
    for name, neutral in _NEUTRAL_TERMS.items():
        if name in used:
            notes.append(
                f"gpu.{name} is about NVIDIA's GPUs, so it is false on AMD's;"
                f" {neutral} asks about any vendor's"
            )
    return notes


def plan_stops(evaluator: RuleEvaluator) -> list[HwconfigError]:
    stops = [_unknown_gpu(evaluator), _unmet_requirement(evaluator)]
    return [stop for stop in stops if stop]


def _unknown_gpu(evaluator: RuleEvaluator) -> HwconfigError | None:
    target = evaluator.target
    if target.gpu.present is not None or target.stated.portable or evaluator.spec.adaptive:
        return None
    if not evaluator.usage.involves(Kind.GPU, all_references(evaluator.spec)):
        return None
    return HwconfigError(
        f"this project's rules involve the GPU, which is unknown: {target.gpu.why}.",
        "Set HWCONFIG_GPU to an arch (9.0), a product (h100), native (this machine's GPU) or none.",
    )


def _unmet_requirement(evaluator: RuleEvaluator) -> HwconfigError | None:
    spec = evaluator.spec
    if not spec.requires:
        return None
    is_open, target = spec.adaptive, evaluator.target
    if is_open and "gpu" in target.probed and not target.gpu.present:
        later = Gpu(None, why="the package finds it at import")
        evaluator = evaluator.about(replace(target, gpu=later, driver=Driver()))
    outcome = evaluator.for_decisions(is_open).overall(spec.requires)
    if outcome.value:
        return None
    if outcome.value is None and (is_open or evaluator.awaits_compiler(outcome)):
        return None
    if outcome.value is None and evaluator.as_installed_now().overall(spec.requires).value:
        return None
    used = references(spec.requires, spec)
    if outcome.value is None:
        remedy = f"To resolve this, use {outcome.remedy}."
    elif evaluator.usage.involves(Kind.CPU, used) or evaluator.usage.involves(Kind.GPU, used):
        remedy = (
            "To build for another machine, state it: HWCONFIG_TARGET, HWCONFIG_CPU, HWCONFIG_GPU."
        )
    else:
        remedy = "Fix that, then build again."
    return HwconfigError(
        f"{spec.name or 'the project'} requires {spec.requires!r}, which is {outcome.word}.",
        f"{outcome.reason}.",
        remedy,
    )
