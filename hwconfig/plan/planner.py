"""The two steps of planning: what to compile, and the constants for what was compiled."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..data.constants import CONSTANTS
from ..data.cpu import cpu_arch
from ..project.spec import Spec
from ..rules.truth import Outcome
from ..target import archs
from ..target.codec import FORMAT
from ..target.model import Target
from ..target.toolchain import Toolchain
from ..target.variants import BASELINE
from .apple import target_for_compiling
from .cpu import CpuPlanner
from .dispatch import kept, plan_dispatch, plan_scope, without_candidate
from .evaluate import RuleEvaluator, evaluator_for
from .extensions import ExtensionPlanner
from .facts import gpus_entry, presence
from .gpu import archs_served, plan_code
from .math import Math, plan_math
from .messages import failed_questions, plan_notes, plan_stops, plan_warnings
from .model import Compiled, Dispatch, Plan, Selection


def plan_build(
    target: Target,
    spec: Spec,
    toolchain: Toolchain,
    notes: Sequence[str] = (),
    toolkits_unknown: bool = False,
) -> Plan:
    """What to compile, and the constants if all of it compiles.

    `notes` are on the toolchain. `toolkits_unknown` says that no compiler was looked for.
    """
    target, code = plan_code(target, toolchain.nvcc)
    cpu = CpuPlanner(target, spec, toolchain.cc)
    compiled = Compiled(
        plain=cpu.plain(),
        variants=cpu.variants(),
        code=code,
        notes=tuple(notes),
        toolkits_unknown=toolkits_unknown,
    )
    if toolchain.nvcc:
        compiled = replace(compiled, toolkit=toolchain.nvcc.version)
    if toolchain.hipcc:
        compiled = replace(compiled, hip_toolkit=toolchain.hipcc.version)

    compile_for = target_for_compiling(target, spec)
    extensions = ExtensionPlanner(compile_for, spec, compiled, cpu, toolchain.nvcc)
    builds = {name: extensions.build(name) for name in spec.extensions}
    compiled = replace(compiled, extensions=builds, notes=(*notes, *extensions.notes))
    plan = plan_constants(target, spec, toolchain, compiled)
    return replace(plan, stops=(*plan.stops, *extensions.stops, *cpu.stops()))


def plan_constants(target: Target, spec: Spec, toolchain: Toolchain, compiled: Compiled) -> Plan:
    """The constants for code that is already compiled. `stops` says if they cannot be shipped."""
    target, _ = plan_code(target, toolchain.nvcc)
    gpu = target.gpu
    evaluator = evaluator_for(target, spec, compiled)
    facts = evaluator.facts(gpu.archs)
    flags = _flags(evaluator)
    selections = {name: evaluator.select(name, gpu.archs) for name in (*spec.values, *spec.probes)}
    outcomes = {name: fact.outcome for name, fact in facts.items()}
    outcomes.update(flags)
    for name in selections:
        outcomes.pop(name, None)  # the author's constant shadows a built-in one

    by_arch = {arch: plan_scope(evaluator, (arch,)) for arch in archs_served(gpu, compiled.code)}
    dispatch: dict[str | None, Dispatch] = {None: plan_dispatch(evaluator, gpu.archs)}
    for arch, each in by_arch.items():
        dispatch[arch] = each.dispatch
    math = plan_math(target, spec)
    warnings = (*plan_warnings(target), *failed_questions(target, spec))
    notes = tuple(dict.fromkeys([*plan_notes(evaluator, toolchain, dispatch[None]), *warnings]))

    builtin = {name: fact.value for name, fact in facts.items()}
    builtin.update(
        _compiler_constants(compiled, evaluator.any_cpu),
        DISPATCH=kept(dispatch[None]),
        BY_ARCH={arch: each.constants for arch, each in by_arch.items()},
        SOURCES=_sources(target),
        WHY=_why(outcomes, selections, compiled, dispatch[None]),
        NOTES=notes,
        FORMAT=FORMAT,
        FINGERPRINT="",
    )
    constants = {name: builtin[name] for name in CONSTANTS}
    constants.update({name: outcome.value for name, outcome in flags.items()})
    constants.update({name: selection.value for name, selection in selections.items()})
    fingerprint = _fingerprint(constants, target, compiled, math)
    if "FINGERPRINT" not in spec.own_constants:
        constants["FINGERPRINT"] = fingerprint
    return Plan(
        target=target,
        spec=spec,
        toolchain=toolchain,
        compiled=compiled,
        constants=constants,
        outcomes=outcomes,
        dispatch=dispatch,
        math=math,
        notes=notes,
        stops=tuple(plan_stops(evaluator)),
        selections=selections,
        builtin={**builtin, "FINGERPRINT": fingerprint},
        warnings=warnings,
        any_cpu=evaluator.any_cpu,
    )


def plan_for_compilers(plan: Plan) -> Plan:
    """The plan whose constants the sources see, as macros. It has the package's fingerprint."""
    target = target_for_compiling(plan.target, plan.spec)
    if target is plan.target:
        return plan
    seen = plan_constants(target, plan.spec, plan.toolchain, plan.compiled)
    return replace(seen, constants={**seen.constants, "FINGERPRINT": plan.constants["FINGERPRINT"]})


def _flags(evaluator: RuleEvaluator) -> dict[str, Outcome]:
    """Each HAS_<NAME>, and each of the author's constants that is a rule."""
    packages = evaluator.target.packages.by_name
    flags = {}
    for name, package in evaluator.spec.presence_constants.items():
        flags[name] = presence(package, packages[package])
    for name in evaluator.spec.constants:
        flags[name] = evaluator.constant(name, evaluator.target.gpu.archs)
    return flags


def _compiler_constants(compiled: Compiled, any_cpu: bool) -> dict[str, tuple[str, ...]]:
    constants = {
        "CPU_VARIANTS": tuple(binary.variant for binary in compiled.variants),
        "CFLAGS": compiled.plain.flags,
        "GPU_TARGETS": compiled.code,
        "NVCC_FLAGS": archs.gencode(compiled.code),
        "HIPCC_FLAGS": archs.offload_archs(compiled.code),
    }
    if any_cpu:  # the others are those of the builder's arch
        constants.update(CPU_VARIANTS=(BASELINE,), CFLAGS=())
    return constants


def _sources(target: Target) -> dict[str, str]:
    return {
        "cpu": target.cpu.source,
        "gpu": target.gpu.source,
        "driver": target.driver.source,
        "packages": target.packages.source,
    }


def _why(
    outcomes: Mapping[str, Outcome],
    selections: Mapping[str, Selection],
    compiled: Compiled,
    dispatch: Dispatch,
) -> dict[str, str]:
    why = {name: outcome.reason for name, outcome in outcomes.items() if not outcome.value}
    for name, selection in selections.items():
        if selection.why:
            why[name] = selection.why
    for name, build in compiled.extensions.items():
        if not build.binaries:
            why[name] = build.why
    why.update(without_candidate(dispatch))
    return why


def _fingerprint(
    constants: Mapping[str, Any], target: Target, compiled: Compiled, math: Math | None
) -> str:
    facts = dict(constants)
    for name in ("SOURCES", "WHY", "NOTES"):
        facts.pop(name)
    # Most of a CPU's flags are about its mitigations and its hypervisor, and come and go.
    table = cpu_arch(target.cpu.arch)
    relevant = table.features.keys() or table.known
    facts["CPU_FEATURES"] = sorted((target.cpu.features or frozenset()) & relevant)
    # A GPU's memory moves with the driver and with ECC.
    facts["GPUS"] = [gpus_entry(replace(each, memory=None)) for each in target.gpu.devices]
    builds = {name: asdict(replace(build, why="")) for name, build in compiled.extensions.items()}
    for build in builds.values():
        if not build["sources"] and not build["left_out"]:  # as before there were such fields
            del build["sources"], build["left_out"]
    text = json.dumps([facts, builds, math and asdict(math)], sort_keys=True, default=sorted)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
