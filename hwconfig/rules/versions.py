"""Comparing a version, an arch or a size with a rule's specifier, by release segment alone."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..data.constants import Measure
from ..runtime.versions import compare, cuda_release, hip_number, hip_release, release_of
from ..target.archs import parse_sm
from ..target.driver import parse_cuda
from .syntax import Comparison, RuleError

Release = tuple[int, ...]

_WHOLE_NUMBER = re.compile(r"[0-9](?:_?[0-9]){0,17}")
_EXAMPLES = {
    Measure.VERSION: "a version such as 3.4",
    Measure.SM: "an arch such as 9.0 or 90",
    Measure.CUDA: "a CUDA version such as 12.8 or 12080, or a driver release such as 570.26",
    Measure.HIP: "a HIP version such as 6.2 or 60200000",
    Measure.BYTES: "a number of bytes",
    Measure.COUNT: "a whole number",
}


def as_release(value: int | str | Release, measure: Measure) -> Release | None:
    """A constant's value in the form that `meets` takes; None if it is not a version."""
    if isinstance(value, tuple):
        return value
    if isinstance(value, str):
        return release_of(value)
    if measure is Measure.SM:
        return divmod(value, 10)
    if measure is Measure.CUDA:
        return cuda_release(value)
    if measure is Measure.HIP:
        return hip_release(value)
    return (value,)


def bound(comparison: Comparison, measure: Measure) -> Release:
    """The release that a comparison names."""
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


def meets(found: Release, comparisons: Iterable[Comparison], measure: Measure) -> bool:
    for comparison in comparisons:
        wanted = bound(comparison, measure)
        compared = found
        if measure is Measure.HIP and len(wanted) < 3:
            compared = found[:2]  # the third part is a build number: 6.2.41134 is HIP 6.2
        wildcard = comparison.value.endswith(".*")
        if not compare(compared, comparison.operator, wanted, wildcard):
            return False
    return True


def _read(text: str, measure: Measure) -> Release | None:
    if "*" in text:
        return None
    if measure is Measure.SM:
        return _as_release_if_any(parse_sm(text), measure)
    if measure is Measure.CUDA:
        return _as_release_if_any(parse_cuda(text), measure)
    is_number = _WHOLE_NUMBER.fullmatch(text)
    if measure in (Measure.BYTES, Measure.COUNT):
        if not is_number:
            return None
        return (int(text),)
    if measure is Measure.HIP and is_number and int(text) >= hip_number(1):
        return as_release(int(text), measure)
    return release_of(text)


def _as_release_if_any(number: int | None, measure: Measure) -> Release | None:
    if number is None:
        return None
    return as_release(number, measure)
