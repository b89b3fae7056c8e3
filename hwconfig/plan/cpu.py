"""Which CPU variants to build, and the flags for each."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..data.cpu import cpu_arch
from ..errors import HwconfigError
from ..project.spec import Spec
from ..target.cflags import gnu_flags, msvc_flags
from ..target.model import Target
from ..target.toolchain import Compiler
from ..target.variants import BASELINE, Variant, best, ladder
from .model import Binary


def features_to_try(target: Target, spec: Spec) -> frozenset[str]:
    """Every feature that this build could ask of the compiler."""
    rungs = (variant.features for variant in ladder(target.cpu.arch, spec.variants).values())
    return cpu_arch(target.cpu.arch).usable(target.cpu.features or frozenset()).union(*rungs)


class CpuPlanner:
    def __init__(self, target: Target, spec: Spec, compiler: Compiler | None) -> None:
        self.target, self.compiler = target, compiler
        self.table = cpu_arch(target.cpu.arch)
        self.ladder = ladder(target.cpu.arch, spec.variants)
        self.rejected = compiler.rejected if compiler else frozenset()
        self.tune = compiler.tune if compiler else None
        self.wanted = self._wanted()

    def _wanted(self) -> list[tuple[str | None, frozenset[str]]]:
        """The machines to serve: each as its features, and the variant that was asked for."""
        cpu, stated = self.target.cpu, self.target.stated
        names: Iterable[str]
        if stated.variants and "all" not in stated.variants:
            names = [name for name in stated.variants if name in self.ladder]
        elif stated.variants or stated.portable or cpu.features is None:
            names = self.ladder
        elif "cpu" in self.target.probed:
            first = self.ladder[next(iter(self.table.ladder), BASELINE)].features
            moved = [first] if first <= cpu.features else []
            return [(None, cpu.features), *((None, f) for f in moved), (BASELINE, frozenset())]
        else:
            return [(stated.named_variant, each) for each in cpu.members or [cpu.features]]
        return [(name, self.ladder[name].features) for name in names]

    def variants(self, listed: Collection[str] = ("all",)) -> tuple[Binary, ...]:
        """The variants to build, best first, for an extension that offers those `listed`."""
        offered = {
            name: variant
            for name, variant in self.ladder.items()
            if ("all" in listed or name in listed) and not variant.features & self.rejected
        }
        chosen = {name if name in offered else best(offered, f) for name, f in self.wanted}
        # The kernel may refuse AMX to a process, which must then have something to step down to.
        free = {name: variant for name, variant in offered.items() if not self._permit(variant)}
        chosen |= {
            best(free, variant.features)
            for name, variant in offered.items()
            if name in chosen and name not in free
        }
        # The variant that the target itself loads is tuned for it, which turns no instruction on.
        own = best(offered, self.target.cpu.features or ())
        return tuple(
            self._binary(name, variant, self.tune if name == own else None)
            for name, variant in offered.items()
            if name in chosen
        )

    def _permit(self, variant: Variant) -> bool:
        return any(self.table.features[name].permit for name in variant.features)

    def plain(self) -> Binary:
        """All that the target has and the compiler can build."""
        features = self.table.usable((self.target.cpu.features or frozenset()) - self.rejected)
        name = best(self.ladder, features) or BASELINE
        return self._binary(name, Variant(features=features), self.tune, exact=True)

    def _binary(self, name: str, variant: Variant, tune: str | None, exact: bool = False) -> Binary:
        features, flags = variant.features, gnu_flags(self.table, variant.features, tune)
        if self.compiler and self.compiler.kind == "msvc":
            switch, emitted = msvc_flags(self.table, features, exact)
            features, flags = features | emitted, (switch,) if switch else ()
        return Binary(name, self.table.ordered(features), flags, variant.defines)

    def notes(self) -> list[str]:
        needed = frozenset().union(*(features for _, features in self.wanted))
        left_out = self.table.ordered(
            self.rejected & (needed | (self.target.cpu.features or set()))
        )
        if not left_out:
            return []
        return [
            f"{self.compiler} or its assembler cannot build {', '.join(left_out)}, so the flags and"
            " the variants go without"
        ]

    def stops(self) -> list[HwconfigError]:
        stated = self.target.stated
        source = "HWCONFIG_VARIANTS" if stated.variants else "HWCONFIG_CPU"
        if not self.wanted:
            return [
                HwconfigError(
                    f"none of {', '.join(stated.variants)} (from {source}) is a variant of"
                    f" {self.table.name}.",
                    f"Choose from {', '.join(self.ladder)}.",
                )
            ]
        return [
            HwconfigError(
                f"cannot build the variant {name} (from {source}): {self.compiler} or its assembler"
                f" rejects {', '.join(self.table.ordered(lacking))}.",
                "Point CC at a newer compiler with newer binutils, or choose a lower variant.",
            )
            for name in stated.variants or filter(None, [stated.named_variant])
            if name in self.ladder and (lacking := self.ladder[name].features & self.rejected)
        ]
