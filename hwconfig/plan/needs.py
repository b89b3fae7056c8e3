"""What a package needs of a machine, as the data that the loader and the fit check take."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..data.cpu import cpu_arch
from ..data.vendors import VENDORS
from ..project import layout
from ..rules.names import Kind, all_references, references
from ..rules.syntax import KEYWORDS
from ..runtime.fit.distributions import import_names
from ..runtime.fit.machine_checks import describe_gpu
from ..runtime.schema import (
    Assumption,
    ExtensionNeeds,
    GpuNeeds,
    LoaderData,
    Machine,
    Needs,
    PackageNeeds,
)
from ..target import archs
from ..target.model import Gpu, Target
from ..target.variants import ladder
from .dispatch import conditions
from .evaluate import RuleEvaluator, evaluator_for
from .facts import machine_gpu, machine_of
from .model import Plan, project_name
from .record import Record
from .reducer import Reducer
from .torch import torch_build

_PROBED = ("nvidia", "amd", "intel", "apple")  # the vendors that are found with no command


class Assumed(NamedTuple):
    """A rule that a frozen package takes to be true of any machine that it runs on."""

    subject: str
    value: str  # as it was frozen
    rule: str
    within: str | None = None  # the constant that the rule defines


def plan_needs(plan: Plan, record: Record) -> Needs:
    """`record` says which files the package has."""
    spec, packages = plan.spec, plan.target.packages
    evaluator = evaluator_for(plan.target, spec, plan.compiled)
    reducer = Reducer(evaluator)
    requires = None
    if spec.requires:
        required = Assumed(subject="requires", value=spec.requires, rule=spec.requires)
        requires = _assumption(required, evaluator, reducer)
        if requires["on_gpu"]:  # a Mac may meet it with its GPU, or without
            as_compiled = reducer.reduce_for_compiling(spec.requires)
            requires["condition"] = ("any", requires["condition"], as_compiled)
    assumptions = []
    for assumed in _assumed_rules(plan):
        if evaluator.overall(assumed.rule, assumed.within).value:
            assumptions.append(_assumption(assumed, evaluator, reducer))
    extensions, skipped = {}, {}
    for name, build in plan.compiled.extensions.items():
        if build.binaries:
            extensions[name] = _extension(plan, record, name, reducer)
        else:
            skipped[name] = build.why
        for binary in build.binaries:
            reducer.cpu_features.update(binary.features)
    uses_torch = _uses(plan, "torch")
    uses_triton = _uses(plan, "triton") or bool(spec.math)
    gpu_matters = (
        bool(plan.target.gpu.present)
        or bool(requires and requires["on_gpu"])
        or (record.open and spec.gpu and plan.target.gpu.present is None)
    )
    table = cpu_arch(plan.target.cpu.arch)
    return {
        "project": project_name(plan),
        "cpu_arch": () if plan.any_cpu else (table.name, *table.aliases),
        "cpu_features": " ".join(sorted(reducer.cpu_features.difference(table.unlisted))),
        "gpu": _gpu(plan, gpu_matters),
        "extensions": extensions,
        "skipped": skipped,
        "packages": {name: _package(plan, name) for name in spec.detect},
        "uses_torch": uses_torch or uses_triton,
        "usable_torch": _usable_torch(plan),
        "torch_abi": packages.torch.cxx11_abi if packages.torch else None,
        "uses_triton": uses_triton and plan.builtin["TRITON_USABLE"] is not False,
        "triton_digest": packages.triton.digest if packages.triton else "",
        "requires": requires,
        "assumptions": tuple(assumptions),
        "named": reducer.named,
        "tabulated": " ".join(reducer.tabulated),
        "files": _files(record),
    }


def loader_data(plan: Plan, name: str, files: Mapping[str, str], cpu_check: str) -> LoaderData:
    """`files` holds each variant's. Paths are relative to the module that loads them."""
    build = plan.compiled.extensions[name]
    binaries = []
    for binary in build.binaries:
        binaries.append((binary.variant, files.get(binary.variant, ""), " ".join(binary.features)))
    return {
        "project": project_name(plan),
        "binaries": tuple(binaries),
        "cpu_check": cpu_check,
        "forced": _forced(plan, name),
        "code": build.code,
        "torch": build.torch,
        "torch_range": plan.spec.extensions[name].torch_range,
    }


def _forced(plan: Plan, name: str) -> dict[str, str]:
    """HWCONFIG_FORCE_VARIANT may be meant for another extension, and must not stop this one."""
    offered = plan.spec.extensions[name].variants
    if not offered:
        return {}
    own = plan.compiled.extensions[name].binaries
    built = {each.variant for build in plan.compiled.extensions.values() for each in build.binaries}
    has_no_choice = len(offered) == 1 and "all" not in offered
    forced = {}
    for level, variant in ladder(plan.target.cpu.arch, plan.spec.variants).items():
        if level in built or has_no_choice:
            below = [each.variant for each in own if variant.features.issuperset(each.features)]
            forced[level] = " ".join(below or [each.variant for each in own])
    return forced | {binary.variant: binary.variant for binary in own}


def _assumption(assumed: Assumed, evaluator: RuleEvaluator, reducer: Reducer) -> Assumption:
    used = references(assumed.rule, evaluator.spec, assumed.within)
    return {
        "subject": assumed.subject,
        "value": assumed.value,
        "condition": reducer.reduce(assumed.rule, assumed.within),
        "on_gpu": evaluator.usage.involves(Kind.GPU, used),
    }


def _from_package(record: Record, path: str) -> str:
    """A path below the site folder, as seen from the package's own."""
    return posixpath.relpath(f"/{path}", f"/{layout.in_package(record.spec.package, '.')}")


def _extension(plan: Plan, record: Record, name: str, reducer: Reducer) -> ExtensionNeeds:
    extension, folder = plan.spec.extensions[name], name.rpartition(".")[0]
    files = {}
    for variant, file in record.binaries.get(name, {}).items():
        files[variant] = _from_package(record, layout.in_package(folder, file))
    module = f"{name.replace('.', '/')}.py"
    return {
        "loader": loader_data(plan, name, files, _cpu_check(record)),
        "module": _from_package(record, module) if module in record.files else "",
        "when": reducer.reduce_for_compiling(extension.when) if extension.when else None,
        "gpu_optional": extension.gpu_optional,
        "left_out": plan.compiled.extensions[name].left_out,
        "has_fallback": record.open and _is_guarded(plan, name),
    }


def _cpu_check(record: Record) -> str:
    """The file name of the module that asks the CPU; empty if the package has none."""
    for file in record.files:
        name = posixpath.basename(file)
        if name.startswith(f"{layout.CPU_CHECK}."):
            return name
    return ""


def _is_guarded(plan: Plan, name: str) -> bool:
    """Whether dispatch or a rule asks if the extension works, and so can do without it."""
    for candidates in plan.spec.dispatch.values():
        if any(plan.spec.extension_of(candidate) == name for candidate in candidates):
            return True
    return any(each.kind is Kind.BUILT and each.name == name for each in all_references(plan.spec))


def _gpu(plan: Plan, matters: bool) -> GpuNeeds:
    gpu = plan.target.gpu
    return {
        "present": gpu.present,
        "vendor": gpu.vendor,
        "archs": gpu.archs,
        "description": gpu_summary(gpu),
        "code": plan.compiled.code,
        "toolkit": plan.compiled.toolkit,
        "matters": matters,
        "detectable": gpu.vendor in (None, *_PROBED) or bool(VENDORS[str(gpu.vendor)].command),
    }


def _usable_torch(plan: Plan) -> dict[str, Any] | None:
    """What the fit check needs to know of the torch for which TORCH_GPU_USABLE is true."""
    torch = torch_build(plan.target)
    is_shadowed = "TORCH_GPU_USABLE" in plan.spec.own_constants
    if torch is None or is_shadowed or not plan.builtin["TORCH_GPU_USABLE"]:
        return None
    keys = ("version", "cuda", "hip", "xpu", "archs", "device_wheels")
    return {key: torch[key] for key in keys if torch.get(key)}


def _package(plan: Plan, name: str) -> PackageNeeds:
    package, stated = plan.target.packages.by_name[name], plan.target.stated.packages
    return {
        "present": package.present,
        "version": package.version,
        "left_out": name.lower() in stated and not stated[name.lower()].present,
    }


def _uses(plan: Plan, package: str) -> bool:
    """Whether the project shows that it relies on torch, or on Triton. Both are always detected."""
    spec = plan.spec
    if package == "torch" and any(build.torch for build in plan.compiled.extensions.values()):
        return True
    for requirement in spec.dependencies:
        distribution = re.split(r"[^\w.-]", requirement)[0]
        if package in import_names(distribution, spec.distributions):
            return True
    for used in all_references(spec):
        if used.kind is Kind.PACKAGE and used.name == package:
            return True
        if used.kind is Kind.BUILTIN and used.name.startswith(f"{package.upper()}_"):
            return True
    return False


def _files(record: Record) -> dict[str, str]:
    files = {}
    for file in record.files:
        path = _from_package(record, file)
        # In a source tree, what lies outside the package may be anywhere.
        if not (record.editable and path.startswith("../")):
            files[path] = record.verified.get(file, "")
    return files


def _assumed_rules(plan: Plan) -> Iterator[Assumed]:
    """The true rules that constants and dispatch rely on. A false or unknown one is left out."""
    yield from _assumed_hardware(plan)
    for name, value in plan.builtin.items():
        if name.startswith("TRITON_") and value is True and name not in plan.spec.own_constants:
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


def _assumed_hardware(plan: Plan) -> Iterator[Assumed]:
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


def as_machine(target: Target, needs: Needs) -> Machine:
    """A Target in the form that the fit check takes, with the CPU features that `needs` names."""
    machine = machine_of(target)
    if target.cpu.features is not None:
        names = needs["cpu_features"].split()
        if target.stated.cpu:  # a probe cannot see these, but a model's name tells
            names += cpu_arch(target.cpu.arch).unlisted
        machine["cpu_features"] = {name: name in target.cpu.features for name in names}
    return machine


def gpu_summary(gpu: Gpu) -> str:
    """A target's GPUs, in the words of the fit check."""
    return describe_gpu(machine_gpu(gpu, probed=False))
