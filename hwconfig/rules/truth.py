"""True, false or unknown, always with a reason."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..runtime.fit.measures import TRUTH_WORDS

_LONGEST_REASON = 1000


@dataclass(frozen=True)
class Outcome:
    value: bool | None
    reason: str
    if_installed: bool | None  # the value if every package in `awaits` turns out to be present
    awaits: frozenset[str] = frozenset()
    remedy: str = ""  # the setting or step that would make an unknown value known

    def labelled(self, label: str) -> Outcome:
        reason = f"{label} is {self.word}: {self.reason}"
        return Outcome(self.value, reason, self.if_installed, self.awaits, self.remedy)

    @property
    def word(self) -> str:
        return TRUTH_WORDS[self.value]


#: Of a case or a candidate with no `when`.
UNCONDITIONAL = Outcome(True, "it has no condition", if_installed=True)


def known(value: bool, reason: str) -> Outcome:
    return Outcome(value, reason, value)


def unknown(reason: str, remedy: str) -> Outcome:
    return Outcome(None, reason, None, remedy=remedy)


def negate(outcome: Outcome) -> Outcome:
    return replace(
        outcome, value=_opposite(outcome.value), if_installed=_opposite(outcome.if_installed)
    )


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    return _combine(list(outcomes), decisive=False)


def any_of(outcomes: Iterable[Outcome]) -> Outcome:
    return _combine(list(outcomes), decisive=True)


def _combine(parts: list[Outcome], decisive: bool) -> Outcome:
    """One part with the `decisive` value decides the result."""
    if len(parts) == 1 and len(parts[0].reason) <= _LONGEST_REASON:
        return parts[0]
    value = _combined_value([part.value for part in parts], decisive)
    if_installed = _combined_value([part.if_installed for part in parts], decisive)
    deciding = [part for part in parts if part.value is value]
    # Of the unknown parts, report one that installing a package would not decide.
    first = min(deciding, key=lambda part: part.if_installed is (not decisive))
    if value is None or value is decisive:
        reason = first.reason
    else:
        reason = "; ".join(dict.fromkeys(part.reason for part in deciding))
    if len(reason) > _LONGEST_REASON:
        reason = f"{reason[:_LONGEST_REASON]}..."
    return Outcome(value, reason, if_installed, _awaited(parts), first.remedy)


def _combined_value(values: list[bool | None], decisive: bool) -> bool | None:
    if decisive in values:
        return decisive
    if None in values:
        return None
    return not decisive


def _awaited(parts: list[Outcome]) -> frozenset[str]:
    # One long set may be shared by many rules, so it is copied only to add to it.
    longest = max((part.awaits for part in parts), key=len)
    others = [part.awaits for part in parts if part.awaits is not longest]
    if all(each <= longest for each in others):
        return longest
    return longest.union(*others)


def _opposite(value: bool | None) -> bool | None:
    if value is None:
        return None
    return not value
