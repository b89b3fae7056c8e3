"""Reading profiles, and merging several into one for a fleet.

A fleet has the CPU features that all members share, every member's GPU archs, the least memory of
each model, and the oldest driver among the members with a GPU. Members with no GPU get their CPU
variant, but the GPU constants describe the others.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..errors import HwconfigError
from ..target import codec
from ..target.archs import devices_in_order, in_order, only_integrated
from ..target.model import Cpu, Device, Driver, Gpu, Package, Packages, Profile, without_apple_gpu
from ..text import read_text

T = TypeVar("T")


def read_profile(path: Path, origin: str) -> Profile:
    what = f"the profile {path} (from {origin})"
    remedy = "Write one with `hwconfig probe -o FILE` on the target machine."
    return codec.loads(Profile, read_text(path, what), what, remedy)


def merge(fleet: Mapping[str, Profile], origin: str) -> Profile:
    """One profile for machines that must all run the same build. The keys name them in errors."""
    source = "a profile"
    if len(fleet) > 1:
        source = f"a fleet of {len(fleet)} profiles"
    fleet = _without_idle_graphics(fleet)
    members = list(fleet.values())
    _require_one("CPU archs", fleet, origin, lambda profile: profile.cpu.arch)
    # A member with no GPU runs the same build, and its GPU code simply goes unused there.
    _require_one("GPU vendors", fleet, origin, lambda profile: profile.gpu.vendor)
    with_gpu = [profile for profile in members if profile.gpu.present] or members
    packages = _packages([profile.packages for profile in members], source)
    if packages and packages.torch and packages.torch.device_wheels:
        torch = replace(packages.torch, archs=_archs_with_device_wheels(members))
        packages = replace(packages, torch=torch)
    return Profile(
        cpu=_cpu([profile.cpu for profile in members], source),
        gpu=_gpu([profile.gpu for profile in members], source),
        driver=Driver(
            cuda=_oldest([profile.driver.cuda for profile in with_gpu]),
            hip=_oldest([profile.driver.hip for profile in with_gpu]),
            source=source,
        ),
        packages=packages,
    )


def _without_idle_graphics(fleet: Mapping[str, Profile]) -> Mapping[str, Profile]:
    """Beside another vendor's GPUs, a Mac or a member with only a Ryzen's graphics has no GPU."""
    if len({profile.gpu.vendor for profile in fleet.values()} - {None}) < 2:
        return fleet
    members = {}
    for name, profile in fleet.items():
        members[name] = replace(profile, gpu=without_apple_gpu(profile.gpu))
        if only_integrated(profile.gpu.archs):
            members[name] = replace(profile, gpu=Gpu(False, why="it has only integrated graphics"))
    return members


def _require_one(
    what: str, fleet: Mapping[str, Profile], origin: str, fact: Callable[[Profile], str | None]
) -> None:
    examples: dict[str, str] = {}
    for name, profile in fleet.items():
        if value := fact(profile):
            examples.setdefault(value, name)
    if len(examples) > 1:
        found = ", ".join(f"{value} in {name}" for value, name in examples.items())
        raise HwconfigError(
            f"the fleet (from {origin}) mixes {what}: {found}.", "Build once for each."
        )


def _oldest(versions: list[int | None]) -> int | None:
    known = [version for version in versions if version is not None]
    if len(known) < len(versions):
        return None
    return min(known)


def _agreed(values: list[T]) -> T | None:
    if any(value != values[0] for value in values):
        return None
    return values[0]


def _cpu(cpus: list[Cpu], source: str) -> Cpu:
    kinds = set()
    for cpu in cpus:
        if cpu.features is None:
            return Cpu(cpu.arch, source=source)
        kinds.add(cpu.features)
    name = _agreed([cpu.name for cpu in cpus])
    shared = Cpu(cpus[0].arch, frozenset.intersection(*kinds), name, source)
    if len(kinds) == 1:
        return shared
    return replace(shared, members=tuple(sorted(kinds, key=sorted)))


def _gpu(gpus: list[Gpu], source: str) -> Gpu:
    reasons = sorted(gpu.why for gpu in gpus if gpu.present is None)
    if reasons:
        return Gpu(None, source=source, why=f"a profile could not tell: {reasons[0]}")
    present = [gpu for gpu in gpus if gpu.present]
    if not present:
        return replace(min(gpus, key=repr), source=source)
    notes: set[str] = set()
    devices: list[Device] = []
    members: set[tuple[str, ...]] = set()
    for gpu in gpus:
        notes.update(gpu.notes)
        devices += gpu.devices
        members.update(map(in_order, gpu.members or [gpu.archs]))
    if len(present) < len(gpus):
        notes.add("some machines of the fleet have no GPU; the constants describe those with one")
    vendor = present[0].vendor
    merged = Gpu(True, vendor, devices_in_order(devices), source, notes=tuple(sorted(notes)))
    if all(len(archs) < 2 for archs in members):
        return merged
    return replace(merged, members=tuple(sorted(filter(None, members))))


def _packages(members: list[Packages | None], source: str) -> Packages | None:
    """What all members have. A package that only some have is absent: it cannot be relied on."""
    listed = [packages for packages in members if packages is not None]
    if not listed:
        return None
    names: set[str] = set()
    for packages in listed:
        names.update(packages.by_name)
    by_name = {}
    for name in sorted(names):
        found = [packages.by_name[name] for packages in listed if name in packages.by_name]
        presence = {package.present for package in found}
        if len(found) == len(listed) and (agreed := _agreed(found)):
            by_name[name] = agreed
        elif len(found) < len(listed) or False in presence:
            by_name[name] = Package(False, why="only some machines of the fleet have it")
        elif None in presence:
            by_name[name] = Package(None, why="a profile of the fleet leaves it unknown")
        else:
            by_name[name] = Package(True)
    return Packages(
        by_name=by_name,
        torch=_agreed([packages.torch for packages in listed]),
        triton=_agreed([packages.triton for packages in listed]),
        source=source,
        installed=_shared_items([packages.installed for packages in listed]),
        modules=_shared_items([packages.modules for packages in listed]),
    )


def _archs_with_device_wheels(members: list[Profile]) -> tuple[str, ...]:
    """Each machine needs torch's device wheels only for its own GPUs."""
    installed: set[str] = set()
    lacking: set[str] = set()
    for profile in members:
        if profile.packages and profile.packages.torch:
            own = profile.packages.torch.archs or ()
            installed.update(own)
            lacking.update(set(profile.gpu.archs).difference(own))
    return in_order(installed - lacking)


def _shared_items(mappings: list[dict[str, T]]) -> dict[str, T]:
    shared = {}
    for name, value in mappings[0].items():
        if all(other.get(name) == value for other in mappings):
            shared[name] = value
    return shared
