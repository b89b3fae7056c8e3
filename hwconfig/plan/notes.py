"""What a build tells its user without stopping."""

from __future__ import annotations

from ..rules.names import Kind, all_references
from ..target import archs
from ..target.toolchain import Toolchain
from .cpu import CpuPlanner
from .dispatch import waiting
from .evaluate import RuleEvaluator
from .model import Dispatch
from .triton import chain_notes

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


def plan_warnings(evaluator: RuleEvaluator) -> tuple[str, ...]:
    """The notes that mean "this will not run here as built"."""
    gpu, code = evaluator.target.gpu, evaluator.compiled.code
    warnings = [*gpu.warnings, *chain_notes(evaluator.target)]
    builds = evaluator.compiled.extensions.values()
    if any(build.code for build in builds):
        compiled = {*code, *(each for build in builds for each in build.code)}
        for arch in gpu.archs:
            if not archs.covers(compiled, arch):
                warnings.append(f"none of the GPU code ({', '.join(code)}) runs on {arch}")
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
