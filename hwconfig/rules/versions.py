"""Comparing a version with a rule's specifier, by release segment alone."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable

from ..target.archs import parse_sm
from ..target.driver import cuda_release, parse_cuda
from .syntax import Comparison, RuleError

Release = tuple[int, ...]

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_EXAMPLES = {
    "version": "a version such as 3.4",
    "sm": "an arch such as 9.0 or 90",
    "cuda": "a CUDA version such as 12.8 or 12080, or a driver release such as 570.26",
    "bytes": "a number of bytes",
}


def release(version: str) -> Release | None:
    """(2, 9, 0) for `2.9.0a0+abc`."""
    match = re.match(r"v?(?:[0-9]+!)?([0-9]{1,18}(?:\.[0-9]{1,18})*)", version)
    return tuple(map(int, match[1].split("."))) if match else None


def bound(comparison: Comparison, kind: str) -> Release:
    """The release that a comparison names. `kind` says how its number is spelled."""
    text = comparison.value.removesuffix(".*")
    wild, exact = text != comparison.value, comparison.operator in ("==", "!=")
    if wild and not exact:
        raise RuleError(".* goes only with == and !=", comparison.position)
    found = None if "*" in text else _read(text.lower(), kind)
    if found is None:
        raise RuleError(f"expected {_EXAMPLES[kind]}", comparison.position)
    if kind in ("sm", "cuda") and text.isdigit() and int(text) == found[0]:
        if wild:
            return found[:1]
        if exact:
            raise RuleError(
                f"{text} could mean {text}.0 or every {text}.x",
                comparison.position,
                f"Write {text}.* or {text}.0.",
            )
    if comparison.operator == "~=" and len(found) < 2:
        raise RuleError("~= needs a version with two parts or more", comparison.position)
    return found


def _read(text: str, kind: str) -> Release | None:
    if kind == "sm":
        number = parse_sm(text)
        return divmod(number, 10) if number else None
    if kind == "cuda":
        version = parse_cuda(text)
        return cuda_release(version) if version else None
    if kind == "bytes" and not text.isdigit():
        return None
    return release(text)


def meets(found: Release, comparisons: Iterable[Comparison], kind: str) -> bool:
    return all(_meets(found, each, bound(each, kind)) for each in comparisons)


def _meets(found: Release, comparison: Comparison, wanted: Release) -> bool:
    size = max(len(found), len(wanted))
    left, right = (each + (0,) * (size - len(each)) for each in (found, wanted))
    if comparison.operator == "~=":
        return left >= right and left[: len(wanted) - 1] == wanted[:-1]
    if comparison.value.endswith(".*"):
        left, right = left[: len(wanted)], wanted
    return bool(_OPERATORS[comparison.operator](left, right))
