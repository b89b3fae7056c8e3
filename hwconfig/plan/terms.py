"""The outcome of each term that asks about the hardware or an installed package."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..data.constants import Measure
from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import AMD_FEATURES
from ..data.vendors import VENDORS
from ..errors import quoted
from ..project.spec import Extension, Spec
from ..rules.names import DTYPE_TERMS, Reference
from ..rules.syntax import RuleError, Term
from ..rules.truth import Outcome, known, unknown
from ..rules.values import answer_satisfies
from ..rules.versions import bounds
from ..runtime.fit.measures import gpu_code_works, lacks_sources, meets, package_row, torch_works
from ..runtime.schema import Machine
from ..target import archs, module_needs
from ..target.model import Answer, Device, Target, without_apple_gpu
from ..target.variants import BASELINE, ladder
from . import facts
from .facts import Fact, without_archs
from .model import Build

IS_SET = "HWCONFIG_SET sets it"


def toolkit_term(term: Term, used: Reference, found: Fact) -> Outcome:
    if found.value is None or used.compare is None:
        return found.outcome
    holds = meets(found.value, used.compare, bounds(term, used.compare))
    return replace(found.outcome, value=holds, if_installed=holds)


def package_term(term: Term, name: str, target: Target, machine: Machine) -> Outcome:
    package = target.packages.by_name[name]
    present = facts.presence(name, package)
    if not term.comparisons or package.present is False:
        return present
    if package.version is None:
        why = package.why or "none is recorded"
        return unknown(f"its version is not known: {why}", f"HWCONFIG_PACKAGES={name}==VERSION")
    row = package_row(name)
    outcome = facts.measured(row, bounds(term, Measure.VERSION), target, machine, None)
    return outcome if outcome.value is None else replace(outcome, awaits=present.awaits)


def runs_term(name: str, target: Target, device: Device | None) -> Outcome:
    """For a module that is not installed yet, the outcome is that of its presence."""
    package, gpu = target.packages.by_name[name], without_apple_gpu(target.gpu)
    if package.pending and package.as_found:  # the installer may replace its files, or not
        return Outcome(None, package.why, if_installed=True, remedy="hwconfig freeze")
    if package.pending or not package.present:
        return facts.presence(name, package)
    needs = target.packages.modules.get(name)
    if needs is None:  # it was stated, or came from a profile
        reason = f"the files of {name} were not examined"
        return Outcome(None, reason, if_installed=True, remedy="HWCONFIG_PYTHON")
    vendor = module_needs.NO_GPU if gpu.present is False else gpu.vendor
    arch = device.arch if device else None
    from ..verdicts.judge import module_runs  # it ships only with a project that needs it

    runs, reason = module_runs(needs, vendor, arch, target.driver.cuda)
    if runs is not None:
        return known(runs, reason)
    if device is None and gpu.present is not False:
        return unknown(reason, facts.REMEDY_GPU)
    return known(True, f"nothing shows that it fails ({reason})")  # as `doctor` would pass it


def has_term(path: str, target: Target) -> Outcome:
    top = path.partition(".")[0]
    package, answer = target.packages.by_name[top], target.answers.get(f"has.{path}")
    if package.present is False:
        return known(False, f"{top} is absent: {package.why}")
    if package.present is None or package.pending or answer is None:
        why = package.why or "the target's copy is not the one that is installed here"
        return unknown(f"{top} was not imported: {why}", "hwconfig freeze")
    if not answer.is_known:
        reason = answer.unasked or f"importing it failed: {answer.error}"
        return unknown(reason, "hwconfig freeze")
    return known(answer.value, "it exists" if answer.value else f"{top} has no such name")


def probe_answer(name: str, target: Target, spec: Spec) -> tuple[Any, Outcome]:
    """The value of a probe's constant, and what it counts as in a rule."""
    if name in target.stated.constants:
        value = target.stated.constants[name].value
        return value, known(bool(value), IS_SET)
    probe, answer = spec.probes[name], target.answers.get(name, Answer(unasked="it was not run"))
    if not answer.is_known:
        reason = f"{probe} failed: {answer.error}" if answer.error else answer.unasked
        return None, unknown(reason, f"HWCONFIG_SET={spec.package}.{name}=VALUE")
    return answer.value, known(bool(answer.value), f"{probe} returned {quoted(answer.value)}")


def probe_term(term: Term, name: str, target: Target, spec: Spec) -> Outcome:
    """A probe that returns None says that there is no such thing, so no comparison holds."""
    value, outcome = probe_answer(name, target, spec)
    if outcome.value is None:
        return outcome
    try:
        return known(answer_satisfies(value, term), f"{name} is {quoted(value)}")
    except RuleError as error:
        return unknown(f"{name} is {quoted(value)}: {error}", "a rule that suits that value")


def cpu_term(name: str, target: Target, spec: Spec, any_cpu: bool) -> Outcome:
    """`name` is an arch, a feature or a variant."""
    if any_cpu and name != BASELINE:
        return unknown(facts.ANY_CPU, facts.REMEDY_CPU)
    cpu, table = target.cpu, cpu_arch(target.cpu.arch)
    if name in CPU_ARCHS:
        return known(name == cpu.arch, f"the CPU is {cpu.arch}")
    if feature := table.spelling(name):
        needed = frozenset([feature])
    elif variant := ladder(cpu.arch, spec.variants).get(name):
        needed = variant.features
    else:
        return known(name == cpu.arch, f"the CPU is {cpu.arch}")
    missing = needed.difference(cpu.features or (), table.baseline)
    if not missing:
        return known(True, "the CPU has it")
    if cpu.features is None:
        return unknown(f"the CPU is {cpu.source}", facts.REMEDY_CPU)
    return known(False, f"the CPU lacks {', '.join(sorted(missing))}")


def gpu_term(name: str, target: Target, device: Device | None) -> Outcome:
    """`name` is a vendor, an AMD arch, a data type or a feature."""
    gpu = target.gpu
    if name in VENDORS:
        if gpu.vendor == name:
            return known(True, f"the GPU is {name}'s")
        return without_archs(gpu)
    if device is None:
        return without_archs(gpu, *vendors_asked(name))
    reason = f"the GPU is {device.arch}"
    if name.startswith("gfx"):
        return known(name == device.arch, reason)
    if name in DTYPE_TERMS:
        has = archs.has_dtype(device.arch, DTYPE_TERMS[name])
    elif name in AMD_FEATURES:
        has = archs.has_amd_feature(device.arch, name)
    else:
        has = archs.has_feature(device.arch, name)
    if has is None:
        return unknown(f"{device.arch} is newer than hwconfig's tables", "a newer hwconfig")
    return known(has, reason)


def vendors_asked(name: str) -> tuple[str, ...]:
    """The vendors for whose GPUs a term can be true."""
    if name in DTYPE_TERMS:
        return tuple(VENDORS)
    if name in AMD_FEATURES or name.startswith("gfx"):
        return ("amd",)
    return ("nvidia",)


def gpu_code_term(
    build: Build,
    extension: Extension,
    toolkit: int | None,
    target: Target,
    machine: Machine,
    device: Device | None,
) -> Outcome:
    gpu = vars(device) if device else None
    works, reason = gpu_code_works(build.code, extension.gpu_optional, toolkit, machine, gpu)
    if works is None:
        return without_archs(target.gpu, "nvidia", "amd")
    if works and device and device.arch in build.left_out:
        return known(False, lacks_sources(build.left_out[device.arch], device.arch))
    return known(works, reason or "there is no GPU")


def obstacles_to(
    build: Build, extension: Extension, target: Target, machine: Machine
) -> list[Outcome]:
    """A false outcome for the CPU and for torch, if they keep a built extension from loading."""
    found = []
    features = target.cpu.features
    if features is not None and not any(features >= set(each.features) for each in build.binaries):
        found.append(known(False, "the CPU runs none of its variants"))
    if not torch_works(build.torch, extension.torch_range, build.code, machine):
        present, version = machine["packages"]["torch"]
        reason = f"it was built for torch {extension.torch_range or build.torch}"
        if present:
            found.append(known(False, f"{reason}, not {version}"))
        else:  # dispatch still tries the extension, in case that torch is installed later
            reason += ", which is not installed"
            found.append(Outcome(False, reason, if_installed=True, awaits=frozenset(["torch"])))
    return found
