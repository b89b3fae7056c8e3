"""The Plan: every decision, ready to be rendered and compiled."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..errors import HwconfigError
from ..project.spec import Candidate, Spec
from ..rules.truth import Outcome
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
    notes: tuple[str, ...] = field(default=(), metadata=ADDED)  # on the compilers and the binaries


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    outcome: Outcome

    @property
    def kept(self) -> bool:
        return self.outcome.if_installed is True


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
    notes: tuple[str, ...]
    stops: tuple[HwconfigError, ...]  # why this cannot be built; the first is reported
