"""Why a project's rules keep it from being built for a target."""

from __future__ import annotations

from ..errors import HwconfigError
from ..rules.names import Kind, all_references, references
from .evaluate import RuleEvaluator
from .facts import settled_later


def plan_stops(evaluator: RuleEvaluator) -> list[HwconfigError]:
    stops = [_unknown_gpu(evaluator), _unmet_requirement(evaluator)]
    return [stop for stop in stops if stop]


def _unknown_gpu(evaluator: RuleEvaluator) -> HwconfigError | None:
    target = evaluator.target
    if target.gpu.present is not None or target.stated.portable:
        return None
    if not evaluator.usage.involves(Kind.GPU, all_references(evaluator.spec)):
        return None
    return HwconfigError(
        f"this project's rules involve the GPU, which is unknown: {target.gpu.why}.",
        "Set HWCONFIG_GPU to archs, a product, native for this machine's, or none.",
    )


def _unmet_requirement(evaluator: RuleEvaluator) -> HwconfigError | None:
    spec = evaluator.spec
    if not spec.requires:
        return None
    is_open = settled_later(evaluator.target, spec)
    outcome = evaluator.for_decisions(is_open).overall(spec.requires)
    if outcome.value:
        return None
    if outcome.value is None and (is_open or evaluator.awaits_compiler(outcome)):
        return None
    if outcome.value is None and evaluator.as_installed_now().overall(spec.requires).value:
        return None
    used = references(spec.requires, spec)
    if outcome.value is None:
        remedy = f"Settle it with {outcome.remedy}."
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
