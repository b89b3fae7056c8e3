"""Hardware knowledge, read from the TOML files beside this module."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib as tomllib
else:
    import tomli as tomllib

__all__ = ["CpuArch", "Feature", "cpu_arch", "cpu_archs", "table", "tomllib"]


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Feature:
    """One row of cpu.toml, which explains the fields."""

    flag: str = ""
    implies: Sequence[str] = ()
    asm: str = ""
    cpuid: Sequence[int] = ()
    xcr0: int = 0
    permit: bool = False
    hwcap: Sequence[int] = ()
    sysctl: str = ""
    base: str = ""
    decoder: Sequence[str] = ()


@dataclass(frozen=True)
class CpuArch:
    name: str
    aliases: Sequence[str] = ()
    elf: int = 0
    triplet: str = ""
    march: str = ""
    baseline: Sequence[str] = ()
    others: Sequence[str] = ()
    features: Mapping[str, Feature] = field(default_factory=dict)
    decoded: Mapping[str, str] = field(default_factory=dict)
    ladder: Mapping[str, Sequence[str]] = field(default_factory=dict)
    msvc: Mapping[str, Sequence[str]] = field(default_factory=dict)
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def known(self) -> frozenset[str]:
        return frozenset([*self.baseline, *self.others, *self.features])

    def closure(self, features: Iterable[str]) -> frozenset[str]:
        """The features, and all that their flags turn on."""
        found = set(features)
        for name in reversed(list(self.features)):  # a row implies only earlier rows
            if name in found:
                found.update(self.features[name].implies)
        return frozenset(found)

    def usable(self, features: frozenset[str]) -> frozenset[str]:
        """Those features that can be turned on without turning on any that is not among them."""
        return frozenset(f for f in self.features if self.closure([f]) <= features)

    def ordered(self, features: Iterable[str]) -> tuple[str, ...]:
        wanted = set(features)
        return tuple(name for name in self.features if name in wanted)

    def spelling(self, name: str) -> str | None:
        """Linux's name for a feature given by that name or by the compiler's."""
        if name in self.known:
            return name
        return next((key for key, row in self.features.items() if name and row.flag == name), None)


@cache
def cpu_archs() -> dict[str, CpuArch]:
    archs = {}
    for name, row in table("cpu").items():
        features = {key: Feature(**value) for key, value in row.get("features", {}).items()}
        archs[name] = CpuArch(name, **{**row, "features": features})
    return archs


def cpu_arch(name: str) -> CpuArch:
    """The table for an arch, by any of its names; an empty one for an arch that we do not know."""
    name = name.lower()
    known = (arch for arch in cpu_archs().values() if name in (arch.name, *arch.aliases))
    return next(known, CpuArch(name))
