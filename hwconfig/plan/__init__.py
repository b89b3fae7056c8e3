"""From a Target, a Spec and a Toolchain to a Plan, with no I/O."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..data.constants import CONSTANTS
from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..project.spec import Spec, has_name
from ..rules.names import Reference, all_references, involves
from ..rules.truth import Outcome
from ..target import archs
from ..target.codec import FORMAT
from ..target.model import Target
from ..target.toolchain import Toolchain
from .cpu import CpuPlanner
from .dispatch import kept, plan_dispatch, waiting
from .evaluate import RuleEvaluator
from .extensions import ExtensionPlanner
from .facts import presence
from .gpu import plan_code
from .math import Math, plan_math
from .model import Compiled, Plan


def plan_build(target: Target, spec: Spec, toolchain: Toolchain, notes: Sequence[str] = ()) -> Plan:
    """What to compile, and the constants if all of it compiles. `notes` are on the toolchain."""
    gpu, code = plan_code(target.gpu, toolchain.nvcc)
    target = replace(target, gpu=gpu)
    cpu = CpuPlanner(target, spec, toolchain.cc)
    extensions = ExtensionPlanner(cpu, code, toolchain.nvcc)
    toolkit = toolchain.nvcc.version if toolchain.nvcc else None
    evaluator = RuleEvaluator(target, spec, toolkit, extensions)
    builds = {name: evaluator.build(name) for name in spec.extensions}
    compiled = Compiled(cpu.plain(), cpu.variants(), code, toolkit, builds, tuple(notes))
    plan = plan_constants(target, spec, toolchain, compiled)
    return replace(plan, stops=(*plan.stops, *extensions.stops, *cpu.stops()))


def plan_constants(target: Target, spec: Spec, toolchain: Toolchain, compiled: Compiled) -> Plan:
    """The constants for code that is already compiled."""
    gpu, _ = plan_code(target.gpu, toolchain.nvcc)
    target = replace(target, gpu=gpu)
    cpu = CpuPlanner(target, spec, toolchain.cc)
    evaluator = evaluator_for(target, spec, compiled)
    facts = evaluator.facts(gpu.archs)
    values = {name: fact.value for name, fact in facts.items()}
    outcomes = {name: fact.outcome for name, fact in facts.items()}
    own = {has_name(name): presence(name, each) for name, each in target.packages.by_name.items()}
    own.update({name: evaluator.overall(rule, name) for name, rule in spec.constants.items()})
    outcomes.update(own)

    dispatch = {None: plan_dispatch(evaluator, gpu.archs)} | {
        arch: plan_dispatch(evaluator, (arch,))
        for arch in archs.in_order([*gpu.archs, *map(archs.arch_of, compiled.code)])
    }
    math = plan_math(target, spec)
    notes = [*gpu.notes, *toolchain.notes, *compiled.notes, *cpu.notes(), *waiting(dispatch[None])]
    if math and gpu.present is None:
        notes.append(
            "the GPU is unknown, so _hwmath uses its own fallbacks until `hwconfig freeze`"
        )
    values.update(
        CPU_VARIANTS=tuple(binary.variant for binary in compiled.variants),
        GPU_TARGETS=compiled.code,
        CFLAGS=compiled.plain.flags,
        NVCC_FLAGS=archs.gencode(compiled.code),
        HIPCC_FLAGS=archs.offload_archs(compiled.code),
        DISPATCH=kept(dispatch[None]),
        BY_ARCH={
            arch: {**_for_arch(evaluator, arch), "DISPATCH": kept(choices)}
            for arch, choices in dispatch.items()
            if arch
        },
        SOURCES={
            "cpu": target.cpu.source,
            "gpu": gpu.source,
            "driver": target.driver.source,
            "packages": target.packages.source,
        },
        WHY={name: each.reason for name, each in outcomes.items() if not each.value}
        | {name: build.why for name, build in compiled.extensions.items() if not build.binaries}
        | {
            op: "; ".join(f"{c.candidate.use}: {c.outcome.reason}" for c in choices)
            for op, choices in dispatch[None].items()
            if not any(choice.kept for choice in choices)
        },
        NOTES=tuple(dict.fromkeys(notes)),
        FORMAT=FORMAT,
        FINGERPRINT="",
    )
    constants = {name: values[name] for name in CONSTANTS}
    constants.update({name: outcome.value for name, outcome in own.items()})
    if "FINGERPRINT" not in spec.constants:
        constants["FINGERPRINT"] = _fingerprint(constants, target, compiled, math)

    stops = list(_stops(evaluator))
    return Plan(
        target,
        spec,
        toolchain,
        compiled,
        constants,
        outcomes,
        dispatch,
        math,
        values["NOTES"],
        tuple(stops),
    )


def evaluator_for(target: Target, spec: Spec, built: Compiled) -> RuleEvaluator:
    """A evaluator of code that is already compiled."""
    return RuleEvaluator(target, spec, built.toolkit, lambda _, name: built.extensions[name])


def _for_arch(evaluator: RuleEvaluator, arch: str) -> dict[str, Any]:
    spec, facts = evaluator.spec, evaluator.facts((arch,))
    values = {n: facts[n].value for n, row in CONSTANTS.items() if row.by_arch}
    for name, rule in spec.constants.items():
        if name in values or involves("gpu", [Reference("own", name)], spec):
            values[name] = evaluator.rule(rule, arch, name).value
    return values


def _stops(evaluator: RuleEvaluator) -> Iterator[HwconfigError]:
    target, spec = evaluator.target, evaluator.spec
    needs_gpu = involves("gpu", all_references(spec), spec) and not target.stated.portable
    if needs_gpu and target.gpu.present is None:
        yield HwconfigError(
            f"this project's rules involve the GPU, which is unknown: {target.gpu.why}.",
            "Set HWCONFIG_GPU to archs, a product, native for this machine's, or none.",
        )
    outcome: Outcome | None = evaluator.overall(spec.requires) if spec.requires else None
    if outcome and not outcome.value:
        other = (
            "To build for another machine, state it: HWCONFIG_TARGET, HWCONFIG_CPU, HWCONFIG_GPU."
        )
        yield HwconfigError(
            f"{spec.name or 'the project'} requires {spec.requires!r}, which is {outcome.word}.",
            f"{outcome.reason}.",
            f"Settle it with {outcome.remedy}." if outcome.value is None else other,
        )


def _fingerprint(
    constants: Mapping[str, Any], target: Target, compiled: Compiled, math: Math | None
) -> str:
    facts = {k: v for k, v in constants.items() if k not in ("SOURCES", "WHY", "NOTES")}
    # Most of a CPU's flags are about its mitigations and its hypervisor, and come and go.
    own = cpu_arch(target.cpu.arch)
    matter = own.features.keys() or own.known
    facts["CPU_FEATURES"] = sorted((target.cpu.features or frozenset()) & matter)
    builds = {name: asdict(replace(build, why="")) for name, build in compiled.extensions.items()}
    text = json.dumps([facts, builds, math and asdict(math)], sort_keys=True, default=sorted)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
