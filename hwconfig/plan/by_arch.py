"""The constants and the ops of one GPU arch, of one model of GPU, and of no GPU."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..data.constants import CONSTANTS
from ..rules.names import Kind
from ..target import archs
from ..target.model import Device, Driver, Gpu, vendor_of
from .dispatch import kept, plan_dispatch
from .evaluate import RuleEvaluator, evaluator_for
from .model import ArchPlan, Plan

#: The key of `per_arch` for work that runs on the CPU.
NO_GPU = "none"

_BUILTIN = tuple(name for name, row in CONSTANTS.items() if row.by_arch)


def per_arch(plan: Plan) -> dict[str, ArchPlan]:
    """For every known arch of the target's vendor, or of the code compiled, and for NO_GPU."""
    evaluator = evaluator_for(plan.target, plan.spec, plan.compiled)
    names = [arch for arch in plan.dispatch if arch]
    for vendor in {plan.target.gpu.vendor, *map(vendor_of, names)}:
        if vendor:
            names += archs.known_archs(vendor)
    plans = plan_archs(evaluator, archs.in_order(names))
    no_gpu = Gpu(present=False, why="the device is a CPU")
    on_cpu = evaluator.about(replace(plan.target, gpu=no_gpu, driver=Driver()))
    plans[NO_GPU] = _plan_scope(on_cpu, (), _own_constants(evaluator))
    return plans


def per_device(plan: Plan) -> dict[Device, ArchPlan]:
    """For each model of GPU that shares its arch with another. Rules on sizes tell them apart."""
    evaluator = evaluator_for(plan.target, plan.spec, plan.compiled)
    plans = {}
    for device in plan.target.gpu.devices:
        if len(evaluator.devices((device.arch,))) > 1:
            scope = (device.arch,)
            plans[device] = _plan_scope(evaluator.only(device), scope, _own_constants(evaluator))
    return plans


def plan_archs(evaluator: RuleEvaluator, names: Iterable[str]) -> dict[str, ArchPlan]:
    own = _own_constants(evaluator)
    return {arch: _plan_scope(evaluator, (arch,), own) for arch in names}


def _own_constants(evaluator: RuleEvaluator) -> list[str]:
    """The author's constants that depend on the GPU, or shadow a built-in one that does."""
    names = [name for name in (*_BUILTIN, "DISPATCH") if name in evaluator.spec.own_constants]
    return names + evaluator.usage.constants_involving(Kind.GPU)


def _plan_scope(evaluator: RuleEvaluator, scope: tuple[str, ...], own: list[str]) -> ArchPlan:
    facts = evaluator.facts(scope)
    dispatch = plan_dispatch(evaluator, scope)
    constants = {name: facts[name].value for name in _BUILTIN}
    for name in own:
        if name in evaluator.spec.values:
            constants[name] = evaluator.select(name, scope).value
        else:
            constants[name] = evaluator.constant(name, scope).value
    constants.setdefault("DISPATCH", kept(dispatch))
    return ArchPlan(constants, dispatch)
