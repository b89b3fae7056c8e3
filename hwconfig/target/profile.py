"""Profiles, and fleets of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..errors import HwconfigError
from . import codec
from .archs import devices_in_order
from .model import Cpu, Driver, Gpu, Package, Packages, Profile
from .text import read_text

T = TypeVar("T")


def read_profile(path: Path, origin: str) -> Profile:
    what = f"the profile {path} (from {origin})"
    remedy = "Write one with `hwconfig probe -o FILE` on the target machine."
    return codec.loads(Profile, read_text(path, what), what, remedy)


def merge(fleet: Mapping[str, Profile], origin: str) -> Profile:
    """One profile for machines that must all run the same build. The keys name them in errors."""
    members = list(fleet.values())
    source = "a profile" if len(members) == 1 else f"a fleet of {len(members)} profiles"
    _require_one("CPU archs", fleet, origin, lambda profile: profile.cpu.arch)
    # A member with no GPU runs the same build, and its GPU code simply goes unused there.
    _require_one("GPU vendors", fleet, origin, lambda profile: profile.gpu.vendor)
    gpus = [profile for profile in members if profile.gpu.present] or members
    return Profile(
        _cpu([profile.cpu for profile in members], source),
        _gpu([profile.gpu for profile in members], source),
        Driver(
            _oldest([profile.driver.cuda for profile in gpus]),
            _oldest([profile.driver.hip for profile in gpus]),
            source,
        ),
        _packages([profile.packages for profile in members], source),
    )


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
    return min(known) if len(known) == len(versions) else None


def _agreed(values: list[T]) -> T | None:
    return values[0] if all(value == values[0] for value in values) else None


def _cpu(cpus: list[Cpu], source: str) -> Cpu:
    kinds = {cpu.features for cpu in cpus}
    known = sorted((kind for kind in kinds if kind is not None), key=sorted)
    if None in kinds:
        return Cpu(cpus[0].arch, source=source)
    name = _agreed([cpu.name for cpu in cpus])
    members = tuple(known) if len(known) > 1 else ()
    return Cpu(cpus[0].arch, frozenset.intersection(*known), name, source, members)


def _gpu(gpus: list[Gpu], source: str) -> Gpu:
    notes = {note for gpu in gpus for note in gpu.notes}
    if reasons := sorted(gpu.why for gpu in gpus if gpu.present is None):
        return Gpu(None, source=source, why=f"a profile could not tell: {reasons[0]}")
    present = [gpu for gpu in gpus if gpu.present]
    if not present:
        return replace(min(gpus, key=repr), source=source)
    if len(present) < len(gpus):
        notes.add("some machines of the fleet have no GPU; the constants describe those with one")
    devices = devices_in_order({device for gpu in present for device in gpu.devices})
    return Gpu(True, present[0].vendor, devices, source, notes=tuple(sorted(notes)))


def _packages(members: list[Packages | None], source: str) -> Packages | None:
    """What all members have. A package that only some have is absent: it cannot be relied on."""
    listed = [packages for packages in members if packages is not None]
    if not listed:
        return None
    by_name = {}
    for name in sorted({name for packages in listed for name in packages.by_name}):
        found = [packages.by_name[name] for packages in listed if name in packages.by_name]
        if len(found) < len(listed):
            by_name[name] = Package(False, why="only some machines of the fleet have it")
        else:
            by_name[name] = _agreed(found) or Package(True)
    first, *others = (packages.installed for packages in listed)
    return Packages(
        by_name,
        _agreed([packages.torch for packages in listed]),
        _agreed([packages.triton for packages in listed]),
        source,
        {name: v for name, v in first.items() if all(other.get(name) == v for other in others)},
    )
