"""Which names a project may list under triton.math.

Any name is allowed, because some vendor's libdevice may have it. But a name that is one typing
error away from a known one is refused. An author who does mean it can write `math = true`.
"""

from __future__ import annotations

import builtins
import keyword
import re

from ..data.triton import MATH_FALLBACKS, OTHER_LIBDEVICE_NAMES

_KNOWN = (*MATH_FALLBACKS, *OTHER_LIBDEVICE_NAMES)
_TAKEN = frozenset({"annotations", "prefer_native", "tl", "triton", *vars(builtins)})


def math_name_problem(name: str) -> tuple[str, str] | None:
    """A clause to follow the name, and a hint. None for a name that some libdevice may have."""
    if name in _KNOWN:
        return None
    meant = _meant(name.lower())
    if meant:
        return "is not a known function", f"Did you mean {meant}?"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or keyword.iskeyword(name):
        return "is not a function's name", "List names as libdevice spells them, such as tanh."
    if name in _TAKEN:
        return "is a name that _hwmath needs for itself", "Leave it out."
    return None


def _meant(name: str) -> str | None:
    """The known name that is one slip away: a letter swapped, added, changed or dropped."""
    if name in _KNOWN:
        return name
    for at in range(len(name) - 1):
        swapped = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
        if swapped in _KNOWN:
            return swapped
    for known in _KNOWN:
        if known in _shortened(name) or name in _shortened(known):
            return known
    for known in _KNOWN:
        if _differ_by_one_letter(known, name):
            return known
    return None


def _differ_by_one_letter(left: str, right: str) -> bool:
    if len(left) != len(right):
        return False
    return sum(a != b for a, b in zip(left, right, strict=True)) == 1


def _shortened(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(len(word))]
