"""What a frozen package takes to be true of any machine that it runs on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..data import cpu_arch, table
from ..target import archs
from ..target.driver import parse_cuda
from ..target.model import Target
from ..target.variants import ladder
from ..vocabulary import meanings, reach
from .dispatch import conditions
from .evaluate import Judge
from .model import Choice, Claim, Reliance
from .outcome import Outcome


def plan_reliance(
    judge: Judge,
    outcomes: Mapping[str, Outcome],
    dispatch: Mapping[str, tuple[Choice, ...]],
    code: tuple[str, ...],
) -> Reliance:
    target, spec = judge.target, judge.spec
    claims = [
        claim for claim in _claims(judge, outcomes, dispatch) if judge.overall(claim.rule).value
    ]
    used = reach([each for claim in claims for each in meanings(claim.rule, spec)], spec)

    def hold_on(other: Target) -> bool:
        return all(judge.about(other).overall(claim.rule).value for claim in claims)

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
    fitting = [arch for arch in served if all(judge.rule(c.rule, arch).value for c in claims)]

    oldest = None
    if target.driver.cuda and {"driver", "CUDA_DRIVER_VERSION"} & {each.name for each in used}:
        oldest = target.driver.cuda
        for version in sorted(filter(None, map(parse_cuda, table("gpu")["drivers"])), reverse=True):
            if version < oldest:
                if not hold_on(replace(target, driver=replace(target.driver, cuda=version))):
                    break
                oldest = version
    return Reliance(
        tuple(claims), tuple(features), archs.in_order([*target.gpu.archs, *fitting]), oldest
    )


def _claims(
    judge: Judge, outcomes: Mapping[str, Outcome], dispatch: Mapping[str, tuple[Choice, ...]]
) -> list[Claim]:
    target, spec = judge.target, judge.spec
    facts = judge.facts(target.gpu.archs)
    claims = [Claim("requires", spec.requires)] if spec.requires else []
    # A loader steps down by itself. Without one, CPU_VARIANT is what the code goes by.
    if not any(extension.variants for extension in spec.extensions.values()):
        rung = ladder(target.cpu.arch, spec.variants)[facts["CPU_VARIANT"].value]
        needs = " and ".join(f"cpu.{name}" for name in sorted(rung.features))
        claims += [Claim("CPU_VARIANT", needs)] if needs else []
    if target.gpu.present:
        claims.append(Claim("GPU_VENDOR", f"gpu.{target.gpu.vendor}"))
    if lowest := facts["SM_ARCH"].value:
        claims.append(Claim("SM_ARCH", f"gpu.sm>={archs.dotted(lowest)}"))
    if features := sorted(facts["GPU_FEATURES"].value):
        claims.append(Claim("GPU_FEATURES", " and ".join(f"gpu.{name}" for name in features)))
    claims += [
        Claim(name, name)
        for name in outcomes
        if name in spec.constants or (name.startswith("TRITON_") and facts[name].value is True)
    ]
    for op, choices in dispatch.items():
        if first := next((choice.candidate for choice in choices if choice.outcome.value), None):
            claims += [Claim(f"{op} ({first.use})", rule) for rule in conditions(first, spec)]
    return claims
