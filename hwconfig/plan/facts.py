"""The built-in constants that follow from the Target alone."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from ..data.cpu import cpu_arch
from ..project.spec import Spec
from ..rules.truth import Outcome, known, unknown
from ..target import archs
from ..target.model import Device, Gpu, Package, Target
from ..target.variants import BASELINE, best, ladder

REMEDY_CPU = "HWCONFIG_CPU"
REMEDY_GPU = "HWCONFIG_GPU"
REMEDY_DRIVER = "HWCONFIG_CUDA_DRIVER"


@dataclass(frozen=True)
class Fact:
    """A constant's value, and what it counts as in a rule."""

    value: Any
    outcome: Outcome


def fact(value: Any, reason: str, remedy: str = "") -> Fact:
    """With a `remedy`, the value stands for something unknown."""
    return Fact(value, unknown(reason, remedy) if remedy else known(bool(value), reason))


def presence(name: str, package: Package) -> Outcome:
    awaits = frozenset({name} if package.pending or package.present is None else ())
    if package.present is None:
        remedy = f"HWCONFIG_PACKAGES={name} or HWCONFIG_PACKAGES=-{name}"
        return Outcome(None, package.why, True, awaits, remedy)
    reason = package.why or f"{name} {package.version or ''}".strip() + " is present"
    return replace(known(package.present, reason), awaits=awaits)


def unread(name: str, package: Package) -> Outcome:
    """The outcome of anything that needs a package's version or files, where we have neither."""
    if package.present is False:
        return known(False, f"{name} is absent: {package.why}")
    why = package.why or "its files were not seen"
    return unknown(f"{name} could not be read: {why}", f"HWCONFIG_PACKAGES={name}==VERSION")


def cpu_facts(target: Target, spec: Spec) -> dict[str, Fact]:
    cpu = target.cpu
    remedy = REMEDY_CPU if cpu.features is None else ""
    reason = f"the CPU is {cpu.source}" if remedy else f"the CPU is {cpu.name or cpu.arch}"
    features = frozenset(cpu_arch(cpu.arch).baseline) if cpu.features is None else cpu.features
    variant = best(ladder(cpu.arch, spec.variants), features) or BASELINE
    return {
        "CPU_ARCH": fact(cpu.arch, f"the CPU is {cpu.arch}"),
        "CPU_NAME": fact(cpu.name, reason if cpu.name or remedy else "no known model fits", remedy),
        "CPU_FEATURES": fact(features, reason, remedy),
        "CPU_VARIANT": fact(variant, reason, remedy),
    }


def devices_of(gpu: Gpu, arch: str) -> list[Device]:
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
    version = target.driver.cuda if vendor == "nvidia" else target.driver.hip
    if version is not None:
        return fact(version, f"the driver is {version} ({target.driver.source})")
    if target.gpu.present is None or target.gpu.vendor == vendor:
        remedy = REMEDY_DRIVER if vendor == "nvidia" else "HWCONFIG_TARGET"
        return fact(None, "the driver was neither probed nor stated", remedy)
    return Fact(None, without_archs(target.gpu))


def gpu_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    """`scope` holds the archs to describe: all of the target's, or one."""
    gpu = target.gpu
    there = known(True, f"the GPU is {', '.join(scope) or gpu.vendor}")
    present = there if gpu.present else without_archs(gpu)
    listed = there if scope else without_archs(gpu, "nvidia", "amd")
    numbers = [number for arch in scope if (number := archs.sm_number(arch))]
    features = frozenset.intersection(*map(archs.features_of, scope)) if scope else frozenset()
    return {
        "HAS_GPU": Fact(gpu.present, present),
        "GPU_VENDOR": Fact(gpu.vendor, present),
        "GPU_ARCHS": Fact(scope, listed),
        "SM_ARCH": Fact(
            min(numbers, default=None), there if numbers else without_archs(gpu, "nvidia")
        ),
        "GPU_FEATURES": fact(features, there.reason) if scope else Fact(features, listed),
        "GPUS": Fact(
            tuple(describe_device(d) for arch in scope for d in devices_of(gpu, arch)), listed
        ),
        "CUDA_DRIVER_VERSION": driver_fact(target, "nvidia"),
        "HIP_DRIVER_VERSION": driver_fact(target, "amd"),
    }


def describe_device(device: Device) -> dict[str, Any]:
    number = archs.sm_number(device.arch)
    capability = divmod(number, 10) if number else None
    first = {"name": device.name, "arch": device.arch, "compute_capability": capability}
    return {**first, **asdict(device)}


def package_facts(target: Target) -> dict[str, Fact]:
    packages = target.packages
    present = {name: each.version for name, each in packages.by_name.items() if each.present}
    return {"PACKAGES": fact(present, f"they are those of {packages.source}")}
