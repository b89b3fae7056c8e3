"""Comparing versions by their release segment alone."""

from __future__ import annotations


def release_of(version: str) -> tuple[int, ...] | None:
    """(2, 9, 0) for `2.9.0a0+abc`; None if it is not a version."""
    import re

    match = re.match(r"v?(?:[0-9]+!)?([0-9]{1,18}(?:\.[0-9]{1,18})*)", version)
    if match is None:
        return None
    return tuple(map(int, match[1].split(".")))


def compare(
    found: tuple[int, ...], operator: str, wanted: tuple[int, ...], wildcard: bool = False
) -> bool:
    """`wildcard` means that `wanted` was written with `.*` after it."""
    size = max(len(found), len(wanted))
    left = found + (0,) * (size - len(found))
    right = wanted + (0,) * (size - len(wanted))
    if operator == "~=":
        return left >= right and left[: len(wanted) - 1] == wanted[:-1]
    if wildcard:
        left, right = left[: len(wanted)], wanted
    results = {
        "==": left == right,
        "!=": left != right,
        ">=": left >= right,
        "<=": left <= right,
        ">": left > right,
        "<": left < right,
    }
    return results[operator]
