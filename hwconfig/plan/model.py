"""The Plan: every decision, ready to be rendered and compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..errors import HwconfigError
from ..project.spec import Candidate, Spec
from ..rules.truth import Outcome
from ..target.model import Target
from ..target.toolchain import Toolchain


@dataclass(frozen=True)
class Binary:
    """One way to compile for the CPU."""

    variant: str
    features: tuple[str, ...] = ()  # all that the flags turn on, and so all that the loader checks
    flags: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Build:
    """What becomes of one extension. It is skipped, for `why`, if it has no binaries."""

    binaries: tuple[Binary, ...] = ()
    code: tuple[str, ...] = ()
    torch: str | None = None  # the version that it was built against
    why: str = ""


@dataclass(frozen=True)
class Compiled:
    """All that only a compiler can change. The record keeps it, and `freeze` leaves it alone."""

    plain: Binary
    variants: tuple[Binary, ...] = ()
    code: tuple[str, ...] = ()
    toolkit: int | None = None
    extensions: dict[str, Build] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    outcome: Outcome

    @property
    def kept(self) -> bool:
        return self.outcome.if_installed is True


@dataclass(frozen=True)
class Math:
    names: tuple[str, ...]
    modules: tuple[str, ...]  # the vendor's libdevice: the first of these that imports
    native: tuple[str, ...] | None  # the names that it has; None if that is found out at import
    fallbacks: frozenset[str]  # those to define, with the ones that they call


@dataclass(frozen=True)
class Assumption:
    """Something that the frozen package takes to be true, as a rule."""

    label: str
    rule: str


@dataclass(frozen=True)
class Assumptions:
    """The claims, and what they come to for a checker that cannot evaluate rules."""

    claims: tuple[Assumption, ...] = ()
    cpu_features: tuple[str, ...] = ()
    gpu_archs: tuple[str, ...] = ()  # the known archs on which all claims hold
    cuda_driver: int | None = None  # the oldest under which they hold


@dataclass(frozen=True)
class Plan:
    target: Target
    spec: Spec
    toolchain: Toolchain
    compiled: Compiled
    constants: dict[str, Any]
    outcomes: dict[str, Outcome]  # of each constant that is true, false or unknown
    dispatch: dict[str | None, dict[str, tuple[Choice, ...]]]  # by arch; None is the whole target
    math: Math | None
    assumptions: Assumptions
    notes: tuple[str, ...]
    stops: tuple[HwconfigError, ...]  # why this cannot be built; the first is reported
