"""What a frozen package takes to be true of any machine that it runs on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..rules.syntax import KEYWORDS
from ..target import archs
from ..target.variants import ladder
from .dispatch import conditions
from .model import Plan


class Assumed(NamedTuple):
    subject: str
    value: str  # as it was frozen
    rule: str
    within: str | None = None  # the constant that the rule defines


def assumed_rules(plan: Plan) -> Iterator[Assumed]:
    """Each rule that a constant or a choice rests on. Those that are not true assume nothing."""
    yield from _hardware(plan)
    for name, value in plan.builtin.items():
        is_capability = name.startswith("TRITON_") or name == "TORCH_GPU_USABLE"
        if is_capability and value is True and name not in plan.spec.own_constants:
            yield Assumed(name, "True", name)
    for name, rule in plan.spec.constants.items():
        if name.lower() in KEYWORDS:  # no rule can name it
            yield Assumed(name, "True", rule, within=name)
        else:
            yield Assumed(name, "True", name)
    for name, selection in plan.selections.items():
        if selection.case and selection.case.when:
            yield Assumed(name, repr(selection.value), selection.case.when, within=name)
    for op, choices in plan.dispatch[None].items():
        chosen = next((choice.candidate for choice in choices if choice.outcome.value), None)
        if chosen:
            for rule in conditions(chosen, plan.spec):
                yield Assumed(f"{op} ({chosen.use})", "chosen", rule)


def _hardware(plan: Plan) -> Iterator[Assumed]:
    facts, spec = plan.builtin, plan.spec
    # A loader steps down by itself. Without one, CPU_VARIANT is what the code goes by.
    if not any(extension.variants for extension in spec.extensions.values()):
        variant = facts["CPU_VARIANT"]
        features = ladder(plan.target.cpu.arch, spec.variants)[variant].features
        if features:
            rule = " and ".join(f"cpu.{name}" for name in sorted(features))
            yield Assumed("CPU_VARIANT", variant, rule)
    if facts["SM_ARCH"]:
        yield Assumed("SM_ARCH", str(facts["SM_ARCH"]), f"gpu.sm>={archs.dotted(facts['SM_ARCH'])}")
    if facts["GPU_FEATURES"]:
        names = sorted(facts["GPU_FEATURES"])
        rule = " and ".join(f"gpu.{name}" for name in names)
        yield Assumed("GPU_FEATURES", ", ".join(names), rule)
