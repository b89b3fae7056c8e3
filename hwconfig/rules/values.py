"""An author's constants with values: their cases, their types, and comparing them in rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.constants import Measure
from ..errors import quoted, suggest
from ..runtime.fit.measures import meets
from ..runtime.versions import compare, release_of
from ..target.codec import with_tuples
from .syntax import Comparison, RuleError, Term
from .versions import bounds

_INTEGER = re.compile(r"[+-]?[0-9](?:_?[0-9]){0,19}")
_DECIMAL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Case:
    value: Any  # a number, a string, a truth value, or a tuple or a dict of values
    when: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", with_tuples(self.value))


def describe_cases(cases: Sequence[Case]) -> str:
    parts = []
    for case in cases:
        if case.when is None:
            parts.append(quoted(case.value))
        else:
            parts.append(f"{quoted(case.value)} when {case.when}")
    return ", else ".join(parts)


def type_of(cases: Sequence[Case]) -> str:
    """The constant's type, for a stub."""
    union = _union(case.value for case in cases)
    if all(case.when is not None for case in cases):
        return f"{union} | None"
    return union


def _union(values: Iterable[Any]) -> str:
    """Tuples count as one type, and so do dicts, whatever each holds."""
    names: set[str] = set()
    items: list[Any] = []
    entries: list[Any] = []
    for value in values:
        names.add(type(value).__name__)
        if isinstance(value, tuple):
            items.extend(value)
        elif isinstance(value, dict):
            entries.extend(value.values())
    types = sorted(names - {"tuple", "dict"})
    if "tuple" in names:
        types.append(f"tuple[{_member_type(items)}, ...]")
    if "dict" in names:
        types.append(f"dict[str, {_member_type(entries)}]")
    return " | ".join(types)


def _member_type(members: list[Any]) -> str:
    """Members of several types are Any, since a union would make every use of one an error."""
    types = {type(member) for member in members}
    if types == {int, float}:
        return "float"
    if len(types) != 1:
        return "Any"
    return _union(members)


def measure_of(cases: Sequence[Case]) -> Measure | None:
    """How a rule compares the constant; None if it can only ask whether it is true."""
    types = {type(case.value) for case in cases}
    if types <= {int, float}:
        return Measure.NUMBER
    if types == {str}:
        return Measure.TEXT
    return None


def check_comparison(comparison: Comparison, cases: Sequence[Case]) -> None:
    if isinstance(cases[0].value, str):
        _check_text(comparison, [case.value for case in cases])
    elif comparison.operator == "~=":
        raise RuleError(f"{comparison.operator} goes only with a version", comparison.position)
    else:
        _number(comparison)


def _check_text(comparison: Comparison, texts: list[str]) -> None:
    if comparison.operator not in ("==", "!="):
        raise RuleError("text is compared only with == and !=", comparison.position)
    wanted = comparison.text
    if wanted not in texts:
        problem = f"no case has the value {quoted(wanted)}"
        raise RuleError(problem, comparison.position, suggest(wanted, texts))


def satisfies(value: Any, term: Term) -> bool:
    """Whether a term about a constant is true when the constant has this value."""
    if value is None or not term.comparisons:
        return bool(value)
    for comparison in term.comparisons:
        wanted: Any = comparison.text if isinstance(value, str) else _number(comparison)
        if not compare((value,), comparison.operator, (wanted,)):
            return False
    return True


def answer_satisfies(value: Any, term: Term) -> bool:
    """The same for a probe's value, of any type. Raises RuleError if it cannot be compared so.

    Text such as "9.12.0", and a tuple of whole numbers, compare with a version.
    """
    if isinstance(value, tuple) and term.comparisons and {*map(type, value)} == {int}:
        value = ".".join(map(str, value))
    if value is None or not term.comparisons:
        return bool(value)
    if isinstance(value, str) and release_of(value) and release_of(term.comparisons[0].value):
        return bool(meets(value, Measure.VERSION, bounds(term, Measure.VERSION)))
    for each in term.comparisons:
        is_number = isinstance(value, (int, float)) and each.operator != "~="
        if not (is_number or (isinstance(value, str) and each.operator in ("==", "!="))):
            raise RuleError(f"it cannot be compared with {each.operator}", each.position)
    return satisfies(value, term)


def _number(comparison: Comparison) -> float:
    if _INTEGER.fullmatch(comparison.value):
        return int(comparison.value)
    if _DECIMAL.fullmatch(comparison.value):
        return float(comparison.value)
    raise RuleError("expected a number", comparison.position)
