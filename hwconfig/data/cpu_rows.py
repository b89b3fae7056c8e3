"""What the table of CPUs holds for an arch, and for each of its features."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Feature(NamedTuple):
    """One row gives a feature's compile flag and its run-time check, so the two cannot drift."""

    flag: str = ""  # gcc's and clang's name: -m<flag> on x86-64, -march=...+<flag> on Arm
    # Whatever else either compiler turns on with the flag. A flag is used only when the target has
    # all of these, and the loader checks them too.
    implies: Sequence[str] = ()
    asm: str = ""  # one instruction, to learn whether the assembler is as new as the compiler
    cpuid: Sequence[int] = ()  # leaf, subleaf, register (0 eax, 1 ebx, 2 ecx, 3 edx) and bit
    xcr0: int = 0  # the register state that the OS must have enabled
    unlisted: bool = False  # /proc/cpuinfo never shows it, so only CPUID can say that it is absent
    permit: bool = False  # Linux hands the feature out only to a process that asks for it
    hwcap: Sequence[int] = ()  # the word (1 AT_HWCAP, 2 AT_HWCAP2) and bit
    sysctl: str = ""  # macOS's name for it
    base: str = ""  # the lowest -march on which compilers offer its intrinsics
    decoder: Sequence[str] = ()  # iced-x86's names for it


@dataclass(frozen=True)
class CpuArch:
    name: str
    aliases: Sequence[str] = ()
    elf: int = 0  # its e_machine
    triplet: str = ""
    march: str = ""  # the baseline's -march
    baseline: Sequence[str] = ()  # what every CPU of the arch has
    others: Sequence[str] = ()  # features with no flag of ours, which a rule may still name
    needs: Mapping[str, str] = field(default_factory=dict)  # what those cannot do without
    features: Mapping[str, Feature] = field(default_factory=dict)
    # More such features, which an audit reports and a loader can check for.
    other_checks: Mapping[str, Feature] = field(default_factory=dict)
    # More such features, which only the probe asks CPUID for.
    probed: Mapping[str, Feature] = field(default_factory=dict)
    # The variants. Each adds its features to the one before it.
    ladder: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # MSVC has only these switches, best first. Each stands for all the features that it may emit.
    msvc: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def known(self) -> frozenset[str]:
        rows = [*self.features, *self.other_checks, *self.probed]
        return frozenset([*self.baseline, *self.others, *rows])

    @property
    def unlisted(self) -> frozenset[str]:
        rows = {**self.features, **self.other_checks}
        return frozenset(name for name, row in rows.items() if row.unlisted)

    @property
    def decoded(self) -> dict[str, str]:
        """iced-x86's name for each of `other_checks`."""
        return {name: row.decoder[0] for name, row in self.other_checks.items()}

    def closure(self, features: Iterable[str]) -> frozenset[str]:
        """The features, and all that their flags turn on."""
        found = set(features)
        found.update([self.needs[name] for name in found if name in self.needs])
        for name in reversed(list(self.features)):  # a row implies only earlier rows
            if name in found:
                found.update(self.features[name].implies)
        return frozenset(found)

    def consistent(self, features: frozenset[str]) -> frozenset[str]:
        """The features, less each one that needs a feature which is not among them."""
        found = set(features)
        for name, row in self.features.items():
            if not found.issuperset(row.implies):
                found.discard(name)
        for name, needed in self.needs.items():
            if needed not in found:
                found.discard(name)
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
        for key, row in self.features.items():
            if name and row.flag == name:
                return key
        return None
