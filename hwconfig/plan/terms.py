"""The outcome of each term that asks about the hardware or an installed package."""

from __future__ import annotations

from dataclasses import replace

from ..data.constants import Measure
from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import AMD_FEATURES
from ..data.vendors import VENDORS
from ..project.spec import Extension, Spec
from ..rules import versions
from ..rules.names import DTYPE_TERMS, Reference
from ..rules.syntax import Term
from ..rules.truth import Outcome, known, unknown
from ..runtime.versions import cuda_name, torch_fits
from ..target import archs, module_needs
from ..target.model import Device, Target, vendor_of
from ..target.variants import BASELINE, ladder
from ..verdicts.judge import module_runs
from . import facts
from .facts import Fact, fact, without_archs
from .model import Build

#: The gpu.* terms for a device's sizes: the field, and words for it and for its unit.
_SIZES = {
    "smem": ("shared_memory_per_block_optin", "shared memory", "bytes"),
    "memory": ("memory", "memory", "bytes of memory"),
    "sm_count": ("sm_count", "number of multiprocessors", "multiprocessors"),
    "warp_size": ("warp_size", "warp size", "threads in a warp"),
}


def compare(term: Term, found: Fact, measure: Measure | None) -> Outcome:
    """The outcome of a term about a fact, with or without comparisons."""
    if not term.comparisons or measure is None or found.value is None:
        return found.outcome
    release = versions.as_release(found.value, measure)
    if release is None:
        return unknown(f"{found.value!r} is not a version", "HWCONFIG_PACKAGES")
    holds = versions.meets(release, term.comparisons, measure)
    return replace(found.outcome, value=holds, if_installed=holds)


def package_term(term: Term, name: str, target: Target) -> Outcome:
    package = target.packages.by_name[name]
    present = facts.presence(name, package)
    if not term.comparisons or package.present is False:
        return present
    if package.version is None:
        why = package.why or "none is recorded"
        return unknown(f"its version is not known: {why}", f"HWCONFIG_PACKAGES={name}==VERSION")
    present = replace(present, reason=f"{name} is {package.version}")
    return compare(term, Fact(package.version, present), Measure.VERSION)


def runs_term(name: str, target: Target, device: Device | None) -> Outcome:
    """A module that is still to come counts as its presence does."""
    package, gpu = target.packages.by_name[name], target.gpu
    if package.pending or not package.present:
        return facts.presence(name, package)
    needs = target.packages.modules.get(name)
    if needs is None:  # it was stated, or came from a profile
        reason = f"the files of {name} were not examined"
        return Outcome(None, reason, if_installed=True, remedy="HWCONFIG_PYTHON")
    vendor = module_needs.NO_GPU if gpu.present is False else gpu.vendor
    arch = device.arch if device else None
    runs, reason = module_runs(needs, vendor, arch, target.driver.cuda)
    if runs is not None:
        return known(runs, reason)
    if device is None and gpu.present is not False:
        return unknown(reason, facts.REMEDY_GPU)
    return known(True, f"nothing shows that it fails ({reason})")  # as `doctor` would pass it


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


def gpu_term(term: Term, used: Reference, target: Target, device: Device | None) -> Outcome:
    gpu, name = target.gpu, used.name
    if name in VENDORS:
        if gpu.vendor == name:
            return known(True, f"the GPU is {name}'s")
        return without_archs(gpu)
    if name == "driver":
        return _driver(term, target)
    if device is None:
        return without_archs(gpu, *_vendors_asked(name))
    if name in _SIZES:
        return _size(term, used, device)
    reason = f"the GPU is {device.arch}"
    if name == "sm":
        number = archs.sm_number(device.arch)
        if number is None:
            return without_archs(gpu)
        return compare(term, fact(number, reason), Measure.SM)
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


def _vendors_asked(name: str) -> tuple[str, ...]:
    """The vendors for whose GPUs a term can be true."""
    if name in _SIZES or name in DTYPE_TERMS:
        return tuple(VENDORS)
    if name in AMD_FEATURES or name.startswith("gfx"):
        return ("amd",)
    return ("nvidia",)


def _driver(term: Term, target: Target) -> Outcome:
    if target.gpu.vendor != "nvidia":
        return without_archs(target.gpu)
    driver = facts.driver_fact(target, "nvidia")
    if driver.value:
        driver = fact(driver.value, f"the driver is for CUDA {cuda_name(driver.value)}")
    return compare(term, driver, Measure.CUDA)


def _size(term: Term, used: Reference, device: Device) -> Outcome:
    field, what, unit = _SIZES[used.name]
    size = getattr(device, field)
    if size is None:
        return unknown(f"the {what} of {device.arch} is not known", "HWCONFIG_TARGET")
    return compare(term, fact(size, f"{device.arch} has {size} {unit}"), used.compare)


def obstacles_to(
    build: Build, extension: Extension, target: Target, device: Device | None, toolkit: int | None
) -> list[Outcome]:
    """A false or an unknown outcome for each thing that may keep a built extension from working."""
    found = []
    if build.code and _needs_gpu_code(build, extension, target):
        if device is None:
            found.append(without_archs(target.gpu, "nvidia", "amd"))
        elif not archs.covers(build.code, device.arch, toolkit, target.driver.cuda):
            code = ", ".join(build.code)
            found.append(known(False, f"its code ({code}) does not run on {device.arch}"))
    features = target.cpu.features
    if features is not None and not any(features >= set(each.features) for each in build.binaries):
        found.append(known(False, "the CPU runs none of its variants"))
    torch = target.packages.torch
    if build.torch and torch:
        accepted = extension.torch_range
        if not torch_fits(build.torch, torch.version, accepted, has_gpu_code=bool(build.code)):
            reason = f"it was built for torch {accepted or build.torch}, not {torch.version}"
            found.append(known(False, reason))
    return found


def _needs_gpu_code(build: Build, extension: Extension, target: Target) -> bool:
    """Optional GPU code matters only where there may be a GPU of its vendor."""
    if not extension.gpu_optional or target.gpu.present is None:
        return True
    return target.gpu.vendor == vendor_of(build.code[0])
