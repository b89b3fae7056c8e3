"""True, false or unknown, always with a reason."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Outcome:
    value: bool | None
    reason: str
    if_installed: bool | None  # the value if every package in `awaits` turns out to be present
    awaits: frozenset[str] = frozenset()
    remedy: str = ""  # the override that would settle an unknown value

    def labelled(self, label: str) -> Outcome:
        return replace(self, reason=f"{label} is {self.word}: {self.reason}")

    @property
    def word(self) -> str:
        return {True: "true", False: "false", None: "unknown"}[self.value]


def known(value: bool, reason: str) -> Outcome:
    return Outcome(value, reason, value)


def unknown(reason: str, remedy: str) -> Outcome:
    return Outcome(None, reason, None, remedy=remedy)


def negate(outcome: Outcome) -> Outcome:
    value, if_installed = (
        None if each is None else not each for each in (outcome.value, outcome.if_installed)
    )
    return replace(outcome, value=value, if_installed=if_installed)


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    parts = list(outcomes)
    value = _conjunction([part.value for part in parts])
    if_installed = _conjunction([part.if_installed for part in parts])
    deciding = [part for part in parts if part.value is value]
    # Among unknown parts, one that no arriving package can settle says the most.
    first = min(deciding, key=lambda part: part.if_installed is True)
    reasons = list(dict.fromkeys(part.reason for part in deciding)) if value else [first.reason]
    reason = "; ".join(reasons)
    if len(reason) > 1000:
        reason = f"{reason[:1000]}..."
    awaits = frozenset().union(*(part.awaits for part in parts))
    return Outcome(value, reason, if_installed, awaits, first.remedy)


def any_of(outcomes: Iterable[Outcome]) -> Outcome:
    return negate(all_of(map(negate, outcomes)))


def _conjunction(values: list[bool | None]) -> bool | None:
    return False if False in values else None if None in values else True
