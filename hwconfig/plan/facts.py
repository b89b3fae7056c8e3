"""The built-in constants that follow from the Target and the toolkits alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ..data.constants import Measure
from ..data.cpu import cpu_arch
from ..project.spec import Spec
from ..rules.truth import Outcome, known, unknown
from ..rules.versions import as_release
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


def settled_later(target: Target, spec: Spec) -> bool:
    """Whether the package will work out, on its user's machine, what this build cannot know."""
    if not spec.adaptive:
        return False
    if target.stated.portable or target.stated.fleet or len(target.gpu.archs) > 1:
        return True
    return any(each.pending or not each.present for each in target.packages.by_name.values())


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


def driver_fact(target: Target, vendor: str) -> Fact:
    if vendor == "nvidia":
        version, remedy = target.driver.cuda, REMEDY_DRIVER
    else:
        version, remedy = target.driver.hip, "HWCONFIG_TARGET"
    if version is not None:
        return fact(version, f"the driver is {version} ({target.driver.source})")
    if target.gpu.present is None or target.gpu.vendor == vendor:
        return fact(None, "the driver was neither probed nor stated", remedy)
    return Fact(None, without_archs(target.gpu))


def gpu_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    """`scope` holds the archs to describe: all of the target's, or one."""
    gpu = target.gpu
    present = without_archs(gpu)
    if gpu.present:
        present = known(True, f"the GPU is {', '.join(scope) or gpu.vendor}")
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
        devices += map(describe_device, devices_of(gpu, arch))
    return {
        "HAS_GPU": Fact(gpu.present, present),
        "GPU_VENDOR": Fact(gpu.vendor, present),
        "GPU_ARCHS": Fact(scope, listed),
        "SM_ARCH": lowest,
        "GPU_FEATURES": features,
        "GPUS": Fact(tuple(devices), listed),
        "CUDA_DRIVER_VERSION": driver_fact(target, "nvidia"),
        "HIP_DRIVER_VERSION": driver_fact(target, "amd"),
    }


def describe_device(device: Device) -> dict[str, Any]:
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
    return {"PACKAGES": fact(present, reason)}


def toolkit_facts(compiled: Compiled) -> dict[str, Fact]:
    if compiled.toolkits_unknown:
        reason = "no compiler was looked for"
        missing = Fact(None, Outcome(None, reason, if_installed=True, remedy=REMEDY_TOOLKIT))
        return {"NVCC_VERSION": missing, "HIPCC_VERSION": missing}
    return {
        "NVCC_VERSION": _toolkit_fact("nvcc", compiled.toolkit, Measure.CUDA),
        "HIPCC_VERSION": _toolkit_fact("hipcc", compiled.hip_toolkit, Measure.HIP),
    }


def _toolkit_fact(tool: str, version: int | None, measure: Measure) -> Fact:
    if version is None:
        return fact(None, f"the package was built without {tool}")
    release = as_release(version, measure) or ()
    return fact(version, f"{tool} is {'.'.join(map(str, release[:2]))}")
