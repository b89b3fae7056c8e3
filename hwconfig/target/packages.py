"""Which packages count as present, given that an installer adds some only after the build."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..runtime.gpu.detection import detect_intel
from ..runtime.versions import same_version
from .archs import only_integrated
from .model import Gpu, Package, Packages, Target


class Seen(enum.Enum):
    """How much of the destination could be looked at."""

    NOTHING = enum.auto()
    TOP_LEVEL = enum.auto()  # a profile lists packages, but not the modules inside them
    EVERYTHING = enum.auto()


@dataclass(frozen=True)
class Arrivals:
    """What an installer may add after the build. Import names are in lower case."""

    dependencies: Mapping[str, Package] = field(default_factory=dict)
    extras: frozenset[str] = frozenset()
    others: str = ""  # why any other package may come too; empty if none can
    # By distribution: what becomes of one that is installed, and may be replaced or removed.
    # None stands for a package with no distribution, such as one that is half installed.
    changes: Mapping[str | None, Package] = field(default_factory=dict)


def with_packages(target: Target, packages: Packages) -> Target:
    """The target with its packages. An Intel GPU counts only beside a torch that can use it."""
    target = replace(target, packages=packages)
    found_none = target.gpu.present is False or only_integrated(target.gpu.archs)
    has_xpu_torch = packages.torch and packages.torch.xpu
    if "gpu" in target.probed and found_none and has_xpu_torch and detect_intel():
        gpu = Gpu(present=True, vendor="intel", source="probed (torch is built for XPU)")
        return replace(target, gpu=gpu)
    return target


def settle(
    names: Sequence[str],
    found: Packages,
    seen: Seen,
    stated: Mapping[str, Package],
    arrivals: Arrivals | None = None,
) -> Packages:
    """The facts for `names`: as stated, else as the installer will leave them, else as found."""
    evidence = _Evidence(found, seen, stated, arrivals or Arrivals())
    by_name = {name: evidence.decide(name) for name in names}
    settled = replace(found, by_name=by_name, installed={})

    # The facts read from a package's files hold only for the copy that was found.
    if by_name.get("torch") is not found.by_name.get("torch"):
        settled = replace(settled, torch=None)
    if by_name.get("triton") is not found.by_name.get("triton"):
        settled = replace(settled, triton=None)
    for name in names:
        if _stated_key(name) in stated or _stated_key(name.partition(".")[0]) in stated:
            return replace(settled, source=f"HWCONFIG_PACKAGES, and otherwise {found.source}")
    return settled


def with_as_found(packages: Packages, as_found: Packages) -> Packages:
    """`packages`, with what would hold if the installer's command did nothing else.

    Whether to build something cannot stay unknown, so such decisions fall back on `as_found`.
    """
    by_name = {}
    for name, package in packages.by_name.items():
        now = as_found.by_name[name]
        by_name[name] = package if package == now else replace(package, as_found=now)
    return replace(packages, by_name=by_name, as_found=as_found)


@dataclass(frozen=True)
class _Evidence:
    found: Packages
    seen: Seen
    stated: Mapping[str, Package]
    arrivals: Arrivals

    def decide(self, name: str) -> Package:
        found = self.found.by_name.get(name)
        stated = self.stated.get(_stated_key(name))
        if stated:
            if found and _describes(stated, found):
                return found
            return stated
        if name.lower() in self.arrivals.dependencies:
            return self.arrivals.dependencies[name.lower()]
        if "." in name:
            inherited = self._from_parent(name)
            if inherited:
                return inherited
        if found:
            return self.arrivals.changes.get(found.distribution, found)
        return self._missing(name)

    def _from_parent(self, name: str) -> Package | None:
        """What a module's parent says about it; None if the files that were found decide."""
        parent_name = name.rpartition(".")[0]
        parent = self.decide(parent_name)
        if not parent.present:
            return Package(parent.present, why=parent.why)
        if parent is not self.found.by_name.get(parent_name):
            return Package(None, why=f"the files of {parent_name} were not seen")
        if self.seen is Seen.TOP_LEVEL and name not in self.found.by_name:
            return Package(None, why=f"the profile does not list the modules of {parent_name}")
        return None

    def _missing(self, name: str) -> Package:
        if self.seen is Seen.NOTHING:
            return Package(None, why=self.found.source)
        if name.lower() in self.arrivals.extras:
            return Package(None, why="it is not installed yet, and an extra may bring it")
        if self.arrivals.others:
            return Package(None, why=f"it is not installed yet, and {self.arrivals.others}")
        return Package(False, why="it is not installed")


def _stated_key(name: str) -> str:
    """HWCONFIG_PACKAGES also takes distributions' names, so it spells a dot as an underscore."""
    return name.lower().replace(".", "_")


def _describes(stated: Package, found: Package) -> bool:
    if not stated.present or not found.present:
        return False
    return stated.version is None or same_version(stated.version, found.version or "")
