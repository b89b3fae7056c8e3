"""Reading the version, the arch or the size that a rule compares with."""

from __future__ import annotations

import re
from typing import Any

from ..data.constants import Measure
from ..runtime.fit.measures import Bound, as_release
from ..runtime.versions import hip_number, release_of
from ..target.archs import parse_cuda, parse_sm
from .syntax import Comparison, RuleError, Term

Release = tuple[Any, ...]

_WHOLE_NUMBER = re.compile(r"[0-9](?:_?[0-9]){0,17}")
_EXAMPLES = {
    Measure.VERSION: "a version such as 3.4",
    Measure.MAJOR_MINOR: "a version such as 3.4",
    Measure.SM: "an arch such as 9.0 or 90",
    Measure.CUDA: "a CUDA version such as 12.8 or 12080, or a driver release such as 570.26",
    Measure.HIP: "a HIP version such as 6.2 or 60200000",
    Measure.BYTES: "a number of bytes",
    Measure.COUNT: "a whole number",
}


def bounds(term: Term, measure: Measure | None) -> list[Bound]:
    """A term's comparisons, in the form that the planner and the fit check evaluate."""
    return [
        (each.operator, bound(each, measure or Measure.VERSION), each.value.endswith(".*"))
        for each in term.comparisons
    ]


def bound(comparison: Comparison, measure: Measure) -> Release:
    """The release that a comparison names. For a GPU's name, it holds only the pattern."""
    if measure is Measure.NAME:
        if comparison.operator not in ("==", "!="):
            raise RuleError("a name is compared only with == and !=", comparison.position)
        return (comparison.text,)
    text = comparison.value.removesuffix(".*")
    wildcard = text != comparison.value
    exact = comparison.operator in ("==", "!=")
    if wildcard and not exact:
        raise RuleError(".* goes only with == and !=", comparison.position)
    wanted = _read(text.lower(), measure)
    if wanted is None:
        raise RuleError(f"expected {_EXAMPLES[measure]}", comparison.position)
    only_major = text.isdigit() and text.lstrip("0") == str(wanted[0])
    if only_major and measure in (Measure.SM, Measure.CUDA):
        if wildcard:
            return wanted[:1]
        if exact:
            raise RuleError(
                f"{text} could mean {text}.0 or every {text}.x",
                comparison.position,
                f"Write {text}.* or {text}.0.",
            )
    if comparison.operator == "~=" and len(wanted) < 2:
        raise RuleError("~= needs a version with two parts or more", comparison.position)
    return wanted


def _read(text: str, measure: Measure) -> Release | None:
    if "*" in text:
        return None
    if measure in (Measure.SM, Measure.CUDA):
        number = parse_sm(text) if measure is Measure.SM else parse_cuda(text)
        return None if number is None else as_release(number, measure)
    is_number = _WHOLE_NUMBER.fullmatch(text)
    if measure in (Measure.BYTES, Measure.COUNT):
        if not is_number:
            return None
        return (int(text),)
    if measure is Measure.HIP and is_number and int(text) >= hip_number(1):
        return as_release(int(text), measure)
    return release_of(text)
