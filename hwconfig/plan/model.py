"""The Plan: every decision, ready to be rendered and compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import HwconfigError, quoted
from ..project.spec import Candidate, Spec
from ..rules.truth import Outcome
from ..rules.values import Case
from ..target.codec import ADDED
from ..target.model import Target
from ..target.toolchain import Toolchain
from .math import Math


@dataclass(frozen=True)
class Binary:
    """One way to compile for the CPU."""

    variant: str
    features: tuple[str, ...] = ()  # all that the flags turn on, and so all that the loader checks
    flags: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Build:
    """How one extension is built. With no binaries it is skipped, and `why` gives the reason."""

    binaries: tuple[Binary, ...] = ()
    code: tuple[str, ...] = ()
    torch: str | None = None  # the version that it was built against
    why: str = ""
    # The patterns of its `sources` that are compiled, each with the code that its files get.
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False, metadata=ADDED)
    # The archs that run `code` but lack the sources that are meant for them, with that pattern.
    left_out: dict[str, str] = field(default_factory=dict, hash=False, metadata=ADDED)


@dataclass(frozen=True)
class Compiled:
    """All that only a compiler can change. The record keeps it, and `freeze` leaves it alone."""

    plain: Binary
    variants: tuple[Binary, ...] = ()
    code: tuple[str, ...] = ()
    toolkit: int | None = None  # nvcc's version
    extensions: dict[str, Build] = field(default_factory=dict)
    notes: tuple[str, ...] = field(default=(), metadata=ADDED)  # on the compilers and the binaries
    hip_toolkit: int | None = field(default=None, metadata=ADDED)  # hipcc's version
    toolkits_unknown: bool = field(default=False, metadata=ADDED)  # no compiler was looked for
    other_binaries: bool = field(default=False, metadata=ADDED)  # the package's data holds some


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    outcome: Outcome

    @property
    def kept(self) -> bool:
        return self.outcome.if_installed is True


#: For each op, what becomes of each of its candidates.
Dispatch = dict[str, tuple[Choice, ...]]


@dataclass(frozen=True)
class Selection:
    """How an author's constant with values came by its value."""

    case: Case | None  # None if no case is true
    reason: str
    passed_over: tuple[tuple[Case, Outcome], ...] = ()

    @property
    def value(self) -> Any:
        if self.case is None:
            return None
        return self.case.value

    @cached_property
    def undecided(self) -> list[tuple[Case, Outcome]]:
        """The cases that were passed over because they are unknown."""
        return [(case, outcome) for case, outcome in self.passed_over if outcome.value is None]

    @property
    def why(self) -> str:
        """Its entry of WHY; empty if it has a value, and no earlier case is unknown."""
        if self.case is None:
            reasons = dict.fromkeys(outcome.reason for _, outcome in self.passed_over)
            return f"{self.reason}: {'; '.join(reasons)}" if reasons else self.reason
        return "; ".join(
            f"{quoted(case.value)} is passed over: {outcome.reason}"
            for case, outcome in self.undecided
        )


@dataclass(frozen=True)
class ArchPlan:
    """What depends on the GPU, for one kind of device."""

    constants: dict[str, Any]  # as in an entry of BY_ARCH
    dispatch: Dispatch


@dataclass(frozen=True)
class Plan:
    target: Target
    spec: Spec
    toolchain: Toolchain
    compiled: Compiled
    constants: dict[str, Any]
    outcomes: dict[str, Outcome]  # of each constant that is true, false or unknown
    dispatch: dict[str | None, Dispatch]  # by arch; None is the whole target
    math: Math | None
    notes: tuple[str, ...]
    stops: tuple[HwconfigError, ...]  # why this cannot be built; the first is reported
    selections: dict[str, Selection]  # of each of the author's constants with values
    builtin: dict[str, Any]  # the built-in constants, also those that the author's shadow
    warnings: tuple[str, ...]  # the notes that mean "this will not run here as built"
    any_cpu: bool  # it is tied to no CPU arch, so its wheel is tagged `any`


def project_name(plan: Plan) -> str:
    return plan.spec.name or plan.spec.package or "PACKAGE"
