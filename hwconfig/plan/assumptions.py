"""What a frozen package takes to be true of any machine that it runs on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..data.cpu import cpu_arch
from ..data.gpu import DRIVER_RELEASES
from ..rules.names import reach, references
from ..rules.truth import Outcome
from ..target import archs
from ..target.driver import parse_cuda
from ..target.model import Target
from ..target.variants import ladder
from . import evaluator_for
from .dispatch import conditions
from .evaluate import RuleEvaluator
from .model import Choice, Plan


@dataclass(frozen=True)
class Assumption:
    """Something that the frozen package takes to be true, as a rule."""

    label: str
    rule: str


@dataclass(frozen=True)
class Assumptions:
    """The claims, and what they come to for a checker that cannot evaluate rules."""

    claims: tuple[Assumption, ...] = ()
    cpu_features: tuple[str, ...] = ()
    gpu_archs: tuple[str, ...] = ()  # the known archs on which all claims hold
    cuda_driver: int | None = None  # the oldest under which they hold


def plan_assumptions(plan: Plan) -> Assumptions:
    evaluator = evaluator_for(plan.target, plan.spec, plan.compiled)
    outcomes, dispatch, code = plan.outcomes, plan.dispatch[None], plan.compiled.code
    target, spec = evaluator.target, evaluator.spec
    claims = [
        claim
        for claim in _claims(evaluator, outcomes, dispatch)
        if evaluator.overall(claim.rule).value
    ]
    used = reach([each for claim in claims for each in references(claim.rule, spec)], spec)

    def hold_on(other: Target) -> bool:
        return all(evaluator.about(other).overall(claim.rule).value for claim in claims)

    cpu, own, rungs = target.cpu, cpu_arch(target.cpu.arch), ladder(target.cpu.arch, spec.variants)
    named = {own.spelling(each.name) or "" for each in used if each.kind == "cpu"}
    named.update(*(rungs[e.name].features for e in used if e.kind == "cpu" and e.name in rungs))
    features = []
    for name in sorted(own.closure(named) & (cpu.features or set()) - set(own.baseline)):
        rest = frozenset(f for f in cpu.features or () if name not in own.closure([f]))
        if not hold_on(replace(target, cpu=replace(cpu, features=rest))):
            features.append(name)

    others = archs.known_archs() if target.gpu.archs and target.gpu.vendor == "nvidia" else ()
    served = (arch for arch in others if archs.covers(code, arch))
    fitting = [arch for arch in served if all(evaluator.rule(c.rule, arch).value for c in claims)]

    oldest = None
    if target.driver.cuda and {"driver", "CUDA_DRIVER_VERSION"} & {each.name for each in used}:
        oldest = target.driver.cuda
        for version in sorted(filter(None, map(parse_cuda, DRIVER_RELEASES)), reverse=True):
            if version < oldest:
                if not hold_on(replace(target, driver=replace(target.driver, cuda=version))):
                    break
                oldest = version
    return Assumptions(
        tuple(claims), tuple(features), archs.in_order([*target.gpu.archs, *fitting]), oldest
    )


def _claims(
    evaluator: RuleEvaluator,
    outcomes: Mapping[str, Outcome],
    dispatch: Mapping[str, tuple[Choice, ...]],
) -> list[Assumption]:
    target, spec = evaluator.target, evaluator.spec
    facts = evaluator.facts(target.gpu.archs)
    claims = [Assumption("requires", spec.requires)] if spec.requires else []
    # A loader steps down by itself. Without one, CPU_VARIANT is what the code goes by.
    if not any(extension.variants for extension in spec.extensions.values()):
        rung = ladder(target.cpu.arch, spec.variants)[facts["CPU_VARIANT"].value]
        needs = " and ".join(f"cpu.{name}" for name in sorted(rung.features))
        claims += [Assumption("CPU_VARIANT", needs)] if needs else []
    if target.gpu.present:
        claims.append(Assumption("GPU_VENDOR", f"gpu.{target.gpu.vendor}"))
    if lowest := facts["SM_ARCH"].value:
        claims.append(Assumption("SM_ARCH", f"gpu.sm>={archs.dotted(lowest)}"))
    if features := sorted(facts["GPU_FEATURES"].value):
        claims.append(Assumption("GPU_FEATURES", " and ".join(f"gpu.{name}" for name in features)))
    claims += [
        Assumption(name, name)
        for name in outcomes
        if name in spec.constants or (name.startswith("TRITON_") and facts[name].value is True)
    ]
    for op, choices in dispatch.items():
        if first := next((choice.candidate for choice in choices if choice.outcome.value), None):
            claims += [Assumption(f"{op} ({first.use})", rule) for rule in conditions(first, spec)]
    return claims
