"""The values of [tool.hwconfig.defines], for one variant."""

from __future__ import annotations

from dataclasses import replace

from ..errors import HwconfigError
from ..target.model import Cpu, Gpu
from .apple import target_for_compiling
from .evaluate import evaluator_for
from .model import Binary, Plan

Defines = dict[str, bool | int | float | str]


def plan_defines(plan: Plan, binary: Binary | None) -> Defines:
    """With no `binary`, the project lists no extension, and cpu.* is the target's CPU."""
    target = target_for_compiling(plan.target, plan.spec)
    if binary or target.stated.portable:
        features = frozenset(binary.features if binary else ())
        target = replace(target, cpu=Cpu(target.cpu.arch, features, source=target.cpu.source))
    if target.gpu.present is None and target.stated.portable:
        target = replace(target, gpu=Gpu(present=False, why="no GPU is stated"))
    evaluator = replace(evaluator_for(target, plan.spec, plan.compiled), any_cpu=False)

    defines: Defines = {}
    for name, cases in plan.spec.defines.items():
        selection = evaluator.select_among(cases)
        if selection.undecided:  # as for an extension's `when`
            selection = evaluator.as_installed_now().select_among(cases)
        if selection.undecided:
            _, outcome = selection.undecided[0]
            raise HwconfigError(
                f"cannot tell the value of tool.hwconfig.defines.{name}: {outcome.reason}.",
                f"To resolve this, use {outcome.remedy}.",
            )
        if selection.case:
            defines[name] = selection.value
    return defines
