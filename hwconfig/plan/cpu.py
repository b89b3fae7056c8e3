"""Which CPU variants to build, and the flags for each."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..project.spec import Spec
from ..target.cflags import gnu_flags, msvc_flags
from ..target.model import Target
from ..target.toolchain import Compiler
from ..target.variants import BASELINE, Variant, best, ladder
from .model import Binary


class _CpuKind(NamedTuple):
    """A kind of CPU that the build should serve."""

    features: frozenset[str]
    variant: str | None = None  # the one that was asked for


def features_to_try(target: Target, spec: Spec) -> frozenset[str]:
    """Every feature that this build could ask of the compiler."""
    features = cpu_arch(target.cpu.arch).usable(target.cpu.features or frozenset())
    for variant in ladder(target.cpu.arch, spec.variants).values():
        features |= variant.features
    return features


class CpuPlanner:
    def __init__(self, target: Target, spec: Spec, compiler: Compiler | None) -> None:
        self._target = target
        self._compiler = compiler
        self._table = cpu_arch(target.cpu.arch)
        self._ladder = ladder(target.cpu.arch, spec.variants)
        self._features = target.cpu.features or frozenset()
        self._rejected: frozenset[str] = frozenset()
        self._tune = None
        if compiler:
            self._rejected, self._tune = compiler.rejected, compiler.tune
        self._machines = self._machines_to_serve()

    def plain(self) -> Binary:
        """All that the target has and the compiler can build."""
        features = self._table.usable(self._features - self._rejected)
        name = best(self._ladder, features) or BASELINE
        return self._binary(name, Variant(features=features), self._tune, exact=True)

    def variants(self, listed: Collection[str] = ("all",)) -> tuple[Binary, ...]:
        """The variants to build, best first, for an extension that offers those `listed`."""
        offered = {}
        for name, variant in self._ladder.items():
            if ("all" in listed or name in listed) and not variant.features & self._rejected:
                offered[name] = variant
        chosen = self._choose(offered)
        # The variant that the target itself loads is tuned for it, which turns no instruction on.
        own = best(offered, self._features)
        binaries = []
        for name, variant in offered.items():
            if name in chosen:
                tune = self._tune if name == own else None
                binaries.append(self._binary(name, variant, tune))
        return tuple(binaries)

    def notes(self) -> list[str]:
        needed = self._features.union(*(machine.features for machine in self._machines))
        left_out = self._table.ordered(self._rejected & needed)
        if not left_out:
            return []
        return [
            f"{self._compiler} or its assembler cannot build {', '.join(left_out)}, so the flags"
            " and the variants leave that out"
        ]

    def stops(self) -> list[HwconfigError]:
        stated = self._target.stated
        if not self._machines:
            problem = (
                f"none of {', '.join(stated.variants)} (from HWCONFIG_VARIANTS) is a variant of"
                f" {self._table.name}."
            )
            return [HwconfigError(problem, f"Choose from {', '.join(self._ladder)}.")]
        names, source = stated.variants, "HWCONFIG_VARIANTS"
        if not names and stated.named_variant:
            names, source = (stated.named_variant,), "HWCONFIG_CPU"
        errors = []
        for name in names:
            lacking = self._ladder.get(name, Variant()).features & self._rejected
            if lacking:
                problem = (
                    f"cannot build the variant {name} (from {source}): {self._compiler} or its"
                    f" assembler rejects {', '.join(self._table.ordered(lacking))}."
                )
                hint = (
                    "Point CC at a newer compiler with newer binutils, or choose a lower variant."
                )
                errors.append(HwconfigError(problem, hint))
        return errors

    def _machines_to_serve(self) -> list[_CpuKind]:
        cpu, stated = self._target.cpu, self._target.stated
        if stated.variants or stated.portable or cpu.features is None:
            names = list(self._ladder)
            if stated.variants and "all" not in stated.variants:
                names = [name for name in stated.variants if name in self._ladder]
            return [_CpuKind(self._ladder[name].features, name) for name in names]
        if "cpu" not in self._target.probed:
            members = cpu.members or [cpu.features]
            return [_CpuKind(features, stated.named_variant) for features in members]
        # A probed build may be moved, so it also gets the two lowest variants.
        machines = [_CpuKind(cpu.features), _CpuKind(frozenset(), BASELINE)]
        first_step = self._ladder[next(iter(self._table.ladder), BASELINE)].features
        if first_step <= cpu.features:
            machines.append(_CpuKind(first_step))
        return machines

    def _choose(self, offered: dict[str, Variant]) -> set[str | None]:
        chosen: set[str | None] = set()
        for machine in self._machines:
            if machine.variant in offered:
                chosen.add(machine.variant)
            else:
                chosen.add(best(offered, machine.features))
        # The kernel may refuse AMX to a process, which must then have something to step down to.
        free = {name: each for name, each in offered.items() if not self._needs_permission(each)}
        for name, variant in offered.items():
            if name in chosen and name not in free:
                chosen.add(best(free, variant.features))
        return chosen

    def _needs_permission(self, variant: Variant) -> bool:
        return any(self._table.features[name].permit for name in variant.features)

    def _binary(self, name: str, variant: Variant, tune: str | None, exact: bool = False) -> Binary:
        features = variant.features
        if self._compiler and self._compiler.kind == "msvc":
            switch, emitted = msvc_flags(self._table, features, exact)
            features |= emitted
            flags: tuple[str, ...] = (switch,) if switch else ()
        else:
            flags = gnu_flags(self._table, features, tune)
        return Binary(name, self._table.ordered(features), flags, variant.defines)
