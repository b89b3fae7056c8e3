"""A plan's choices for each kind of device, as the data that dispatch and _hwruntime take."""

from __future__ import annotations

from ..runtime.gpu.devices import model_key
from ..runtime.schema import DeviceData, DispatchData, OpChoices
from .by_arch import NO_GPU, per_arch, per_device
from .dispatch import conditions
from .facts import describe_device
from .model import ArchPlan, Dispatch, Plan, project_name


def plan_devices(plan: Plan) -> dict[str, ArchPlan]:
    """By arch, by model where models of one arch may differ, and for "cpu"."""
    plans = per_arch(plan)
    plans["cpu"] = plans.pop(NO_GPU)
    for device, each in per_device(plan).items():
        plans[model_key(describe_device(device))] = each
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
        "gpus": tuple(map(describe_device, plan.target.gpu.devices)),
        "constants": overall,
        "differences": differences,
    }


def _same(left: object, right: object) -> bool:
    return type(left) is type(right) and left == right  # 1 is not True
