"""The built-in constants that follow from the Target and the toolkits alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data.constants import CONSTANTS, Measure
from ..data.cpu import cpu_arch
from ..data.vendors import VENDORS
from ..project.spec import Spec
from ..rules.truth import Outcome, any_of, known, unknown
from ..runtime.fit.measures import (
    MEASURED_TERMS,
    Bound,
    Row,
    as_release,
    measure_holds,
    read_measure,
)
from ..runtime.schema import Machine, MachineGpu
from ..target import archs
from ..target.model import Device, Gpu, Package, Target
from ..target.variants import BASELINE, best, ladder
from .model import Compiled

REMEDY_CPU = "HWCONFIG_CPU"
REMEDY_GPU = "HWCONFIG_GPU"
REMEDY_DRIVER = "HWCONFIG_CUDA_DRIVER"
REMEDY_TOOLKIT = "a real build"

ANY_CPU = "the package is portable and holds no binary, so it may run on a CPU of any arch"


@dataclass(frozen=True)
class Fact:
    """A constant's value, and what it counts as in a rule."""

    value: Any
    outcome: Outcome


def fact(value: Any, reason: str, remedy: str = "") -> Fact:
    """With a `remedy`, the value stands for something unknown."""
    if remedy:
        return Fact(value, unknown(reason, remedy))
    return Fact(value, known(bool(value), reason))


def cpu_arch_is_open(target: Target, spec: Spec) -> bool:
    """Whether the package would get the tag `any`, if it held no binary."""
    is_our_wheel = spec.package is not None and not spec.other_backend
    return is_our_wheel and target.stated.portable and target.cpu.features is None


def presence(name: str, package: Package) -> Outcome:
    if package.present is None:
        remedy = f"HWCONFIG_PACKAGES={name} or HWCONFIG_PACKAGES=-{name}"
        return Outcome(
            None, package.why, if_installed=True, awaits=frozenset([name]), remedy=remedy
        )
    label = f"{name} {package.version or ''}".strip()
    outcome = known(package.present, package.why or f"{label} is present")
    if package.pending:
        return replace(outcome, awaits=frozenset([name]))
    return outcome


def unread(name: str, package: Package) -> Outcome:
    """The outcome of anything that needs a package's version or files, where we have neither."""
    if package.present is False:
        return known(False, f"{name} is absent: {package.why}")
    why = package.why or "its files were not seen"
    return unknown(f"{name} could not be read: {why}", f"HWCONFIG_PACKAGES={name}==VERSION")


def cpu_facts(target: Target, spec: Spec, any_cpu: bool) -> dict[str, Fact]:
    cpu = target.cpu
    if any_cpu:
        outcome = unknown(ANY_CPU, REMEDY_CPU)
        return {
            "CPU_ARCH": Fact(None, outcome),
            "CPU_NAME": Fact(None, outcome),
            "CPU_FEATURES": Fact(frozenset(), outcome),
            "CPU_VARIANT": Fact(BASELINE, outcome),
        }
    if cpu.features is None:
        features = frozenset(cpu_arch(cpu.arch).baseline)
        reason, remedy = f"the CPU is {cpu.source}", REMEDY_CPU
    else:
        features = cpu.features
        reason, remedy = f"the CPU is {cpu.name or cpu.arch}", ""
    name = fact(cpu.name, reason, remedy)
    if not cpu.name and not remedy:
        name = fact(None, "no known model fits")
    variant = best(ladder(cpu.arch, spec.variants), features) or BASELINE
    return {
        "CPU_ARCH": fact(cpu.arch, f"the CPU is {cpu.arch}"),
        "CPU_NAME": name,
        "CPU_FEATURES": fact(features, reason, remedy),
        "CPU_VARIANT": fact(variant, reason, remedy),
    }


def devices_of(gpu: Gpu, arch: str) -> list[Device]:
    """The target's models of an arch, or else a device of which only the arch is known."""
    return [device for device in gpu.devices if device.arch == arch] or [archs.device_for(arch)]


def without_archs(gpu: Gpu, *vendors: str) -> Outcome:
    """The outcome of a question about `vendors`' archs, for a GPU that lists none of them."""
    if gpu.present is None:
        return unknown(f"the GPU is unknown: {gpu.why}", REMEDY_GPU)
    if not gpu.present:
        return known(False, gpu.why or "there is no GPU")
    if gpu.vendor in vendors:
        return unknown(f"{gpu.source} names a vendor but no arch", REMEDY_GPU)
    return known(False, f"the GPU is {gpu.vendor}'s")


def gpu_presence(gpu: Gpu, scope: tuple[str, ...]) -> Outcome:
    if gpu.present:
        return known(True, f"the GPU is {', '.join(scope) or gpu.vendor}")
    return without_archs(gpu)


def machine_of(target: Target) -> Machine:
    """A Target, in the form in which terms are measured. No row needs the CPU's features."""
    packages = target.packages
    versions = {name: (each.present, each.version) for name, each in packages.by_name.items()}
    if packages.torch:  # its metadata may lack the local tag
        versions["torch"] = (True, packages.torch.version)
    return {
        "cpu_arch": target.cpu.arch,
        "cpu_features": {},
        "gpu": machine_gpu(target.gpu, probed="gpu" in target.probed),
        "gpu_machines": target.gpu_machines(),
        "cuda_driver": target.driver.cuda,
        "hip_driver": target.driver.hip,
        "packages": versions,
        "torch": dict(vars(packages.torch)) if packages.torch else None,
        "triton_digest": packages.triton.digest if packages.triton else "",
    }


def machine_gpu(gpu: Gpu, probed: bool) -> MachineGpu:
    return {
        "present": gpu.present,
        "vendor": gpu.vendor,
        "devices": [gpus_entry(device) for device in gpu.devices],
        "why": gpu.why,
        "probed": probed,
    }


def measured(
    row: Row, bounds: Sequence[Bound], target: Target, machine: Machine, device: Device | None
) -> Outcome:
    """The fit check's answer to a measured term, and the setting to give if it is unknown."""
    gpu = vars(device) if device else None
    holds, reason = measure_holds(row, machine, gpu, bounds)
    value, _, _ = read_measure(row, machine, gpu)
    if value is None:
        return replace(
            _why_unmeasured(row, target, device, reason), value=holds, if_installed=holds
        )
    if holds is None and row[2] == Measure.NAME:
        return unknown(f"the full name of the {value} is not known", "HWCONFIG_TARGET")
    if holds is None:
        return unknown(f"{value!r} is not a version", "HWCONFIG_PACKAGES")
    return known(holds, reason)


def _why_unmeasured(row: Row, target: Target, device: Device | None, reason: str) -> Outcome:
    """The Target knows more than the Machine of why a value is missing."""
    source, key, _, vendor, _ = row
    if source == "torch" and target.packages.torch:
        return known(False, f"torch is {target.packages.torch.version}")
    if source in ("package", "torch"):
        name = key if source == "package" else source
        return unread(name, target.packages.by_name[name])
    may_have_driver = source == "machine" and target.gpu.present is None
    if vendor not in ("", target.gpu.vendor) and not may_have_driver:
        return without_archs(target.gpu)
    if source != "device":
        remedy = REMEDY_DRIVER if vendor == "nvidia" else "HWCONFIG_TARGET"
        return unknown("the driver was neither probed nor stated", remedy)
    if device is None:
        return without_archs(target.gpu, *VENDORS)
    return unknown(reason, "HWCONFIG_TARGET")


def measured_facts(target: Target, machine: Machine) -> dict[str, Fact]:
    """The measured constants that are the same for each of the target's GPUs."""
    facts = {}
    for name, row in MEASURED_TERMS.items():
        source, _, unit, _, _ = row
        if name in CONSTANTS and source not in ("device", "build"):
            value, _, _ = read_measure(row, machine, None)
            if value and unit == Measure.MAJOR_MINOR:
                value = as_release(value, unit)
            facts[name] = Fact(value, measured(row, (), target, machine, None))
    return facts


def gpu_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    """`scope` holds the archs to describe: all of the target's, or one."""
    gpu = target.gpu
    present = gpu_presence(gpu, scope)
    listed = without_archs(gpu, "nvidia", "amd")
    features = Fact(frozenset(), listed)
    if scope:
        listed = present
        features = fact(frozenset.intersection(*map(archs.features_of, scope)), present.reason)
    lowest = Fact(None, without_archs(gpu, "nvidia"))
    if numbers := list(filter(None, map(archs.sm_number, scope))):
        lowest = Fact(min(numbers), present)
    devices: list[dict[str, Any]] = []
    for arch in scope:
        devices += map(gpus_entry, devices_of(gpu, arch))
    return {
        "HAS_GPU": Fact(gpu.present, present),
        "GPU_VENDOR": Fact(gpu.vendor, present),
        "GPU_ARCHS": Fact(scope, listed),
        "SM_ARCH": lowest,
        "GPU_FEATURES": features,
        "GPUS": Fact(tuple(devices), listed),
    }


def gpus_entry(device: Device) -> dict[str, Any]:
    """An entry of GPUS."""
    entry: dict[str, Any] = {"name": device.name, "arch": device.arch, "compute_capability": None}
    if number := archs.sm_number(device.arch):
        entry["compute_capability"] = divmod(number, 10)
    entry.update(vars(device))
    return entry


def package_facts(target: Target) -> dict[str, Fact]:
    packages = target.packages
    present = {name: each.version for name, each in packages.by_name.items() if each.present}
    reason = "some of the detected packages are present"
    if not present:
        reason = "none of the detected packages is known to be present"
    outcome = any_of(presence(name, each) for name, each in packages.by_name.items())
    return {"PACKAGES": Fact(present, replace(outcome, reason=reason))}


def toolkit_facts(compiled: Compiled) -> dict[str, Fact]:
    """The measured constants that describe the build, and so are the same on any machine."""
    facts = {}
    for name, (source, key, unit, _, tool) in MEASURED_TERMS.items():
        if source != "build":
            continue
        if compiled.toolkits_unknown:
            reason = "no compiler was looked for"
            facts[name] = Fact(
                None, Outcome(None, reason, if_installed=True, remedy=REMEDY_TOOLKIT)
            )
        elif version := getattr(compiled, key):
            release = as_release(version, unit) or ()
            facts[name] = fact(version, f"{tool} is {'.'.join(map(str, release[:2]))}")
        else:
            facts[name] = fact(None, f"the package was built without {tool}")
    return facts
