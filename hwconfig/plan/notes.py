"""What a build tells its user without stopping."""

from __future__ import annotations

from ..rules.names import Kind, all_references
from ..target.model import Target
from ..target.toolchain import Toolchain
from .cpu import CpuPlanner
from .dispatch import waiting
from .evaluate import RuleEvaluator
from .facts import settled_later
from .model import Dispatch
from .triton import framework_problems

#: NVIDIA's features that also have a term for any vendor.
_NEUTRAL_TERMS = {"bf16": "gpu.dtype.bf16", "fp8": "gpu.dtype.fp8", "fp4": "gpu.dtype.fp4"}


def plan_notes(evaluator: RuleEvaluator, toolchain: Toolchain, dispatch: Dispatch) -> list[str]:
    target, spec = evaluator.target, evaluator.spec
    notes = [*target.gpu.notes, *toolchain.notes, *evaluator.compiled.notes]
    if not evaluator.any_cpu:
        notes += CpuPlanner(target, spec, toolchain.cc).notes()
    if not settled_later(target, spec):  # an open package needs no `freeze`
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
