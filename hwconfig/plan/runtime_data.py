"""A plan's choices for each kind of device, as the data that dispatch and _hwruntime take."""

from __future__ import annotations

from dataclasses import replace

from ..runtime.gpu.devices import model_key
from ..runtime.schema import DeviceData, DispatchData, OpChoices
from ..target import archs
from ..target.model import Driver, Gpu, vendor_of
from .dispatch import conditions, plan_scope
from .evaluate import evaluator_for
from .facts import gpus_entry
from .model import ArchPlan, Dispatch, Plan, project_name


def plan_devices(plan: Plan) -> dict[str, ArchPlan]:
    """The choices for each arch, for "cpu", and for each model that shares its arch with another.

    The archs are all that are known of the target's vendor, or of the code that was compiled.
    """
    evaluator = evaluator_for(plan.target, plan.spec, plan.compiled)
    names = [arch for arch in plan.dispatch if arch]
    for vendor in {plan.target.gpu.vendor, *map(vendor_of, names)}:
        if vendor:
            names += archs.known_archs(vendor)
    plans = {arch: plan_scope(evaluator, (arch,)) for arch in archs.in_order(names)}
    no_gpu = Gpu(present=False, why="the device is a CPU")
    plans["cpu"] = plan_scope(
        evaluator.about(replace(plan.target, gpu=no_gpu, driver=Driver())), ()
    )
    for device in plan.target.gpu.devices:
        scope = (device.arch,)
        if len(evaluator.devices(scope)) > 1:  # rules on sizes tell such models apart
            plans[model_key(vars(device))] = plan_scope(evaluator.only(device), scope)
    return plans


def dispatch_data(plan: Plan, devices: dict[str, ArchPlan], is_open: bool) -> DispatchData:
    tables = [_table(plan, plan.dispatch[None], with_reasons=True)]
    indices = {}
    for key, each in devices.items():
        # Reasons name the arch. Without them, archs that choose alike share a table.
        table = _table(plan, each.dispatch, with_reasons=key in plan.dispatch)
        if table not in tables:
            tables.append(table)
        indices[key] = tables.index(table)
    return {
        "project": project_name(plan),
        "open": is_open,
        "tables": tuple(tables),
        "no_gpu": indices.pop("cpu"),
        "archs": indices,
    }


def _table(plan: Plan, dispatch: Dispatch, with_reasons: bool) -> dict[str, OpChoices]:
    table: dict[str, OpChoices] = {}
    for op, choices in dispatch.items():
        candidates, reasons = [], []
        for choice in choices:
            use = choice.candidate.use
            if choice.kept:
                candidates.append((use, tuple(sorted(choice.outcome.awaits))))
            elif with_reasons:
                reasons.append(f"{use}: {choice.outcome.reason}")
            else:
                rules = " and ".join(conditions(choice.candidate, plan.spec))
                reasons.append(f"{use}: it needs {rules}")
        table[op] = {
            "candidates": tuple(candidates),
            "reasons": tuple(reasons),
            "module": not any(choice.candidate.attribute for choice in choices),
        }
    return table


def device_data(plan: Plan, devices: dict[str, ArchPlan]) -> DeviceData:
    # All of the author's are there, so that a call site survives a rule that loses its GPU term.
    names = [*devices["cpu"].constants, *plan.spec.own_constants]
    overall = {name: plan.constants[name] for name in names}
    differences = {}
    for key, each in devices.items():
        differences[key] = {k: v for k, v in each.constants.items() if not _same(v, overall[k])}
    return {
        "vendor": plan.target.gpu.vendor,
        "gpus": tuple(map(gpus_entry, plan.target.gpu.devices)),
        "constants": overall,
        "differences": differences,
    }


def _same(left: object, right: object) -> bool:
    return type(left) is type(right) and left == right  # 1 is not True
