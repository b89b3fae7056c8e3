"""Comparing versions by their release segment, and the arithmetic of CUDA and HIP versions."""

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


def same_version(frozen: str, found: str) -> bool:
    """Metadata, a pin or a setting may leave out the local part, such as +cu130."""
    return frozen in (found, found.partition("+")[0]) or frozen.partition("+")[0] == found


def torch_fits(built_for: str, found: str, accepted_range: str | None, has_gpu_code: bool) -> bool:
    """Whether an extension that was built against one torch loads with another.

    `accepted_range`, such as ">=2.10", is given for torch's stable ABI. Otherwise the release must
    be the same, and with GPU code so must the local tag, which names the CUDA or ROCm.
    """
    if accepted_range:
        return _in_range(found, accepted_range)
    if has_gpu_code:
        return built_for == found
    return built_for.partition("+")[0] == found.partition("+")[0]


def _in_range(version: str, accepted: str) -> bool:
    found = release_of(version)
    for clause in accepted.replace(" ", "").split(","):
        number = clause.lstrip("<>=!~")
        operator, wanted = clause[: len(clause) - len(number)], release_of(number)
        if found is None or wanted is None:
            return False
        if not compare(found, operator, wanted, wildcard=number.endswith(".*")):
            return False
    return True


def cuda_number(major: int, minor: int = 0) -> int:
    """12080 for CUDA 12.8, as cuDriverGetVersion gives it."""
    return major * 1000 + minor * 10


def cuda_release(number: int) -> tuple[int, int]:
    """(12, 8) for 12080."""
    return number // 1000, number % 1000 // 10


def cuda_major(number: int) -> int:
    return cuda_release(number)[0]


def cuda_name(number: int) -> str:
    """The text "12.8" for 12080."""
    return "{}.{}".format(*cuda_release(number))


def hip_number(major: int, minor: int = 0, patch: int = 0) -> int:
    """60241134 for HIP 6.2.41134, as hipDriverGetVersion gives it."""
    return major * 10**7 + minor * 10**5 + patch


def hip_release(number: int) -> tuple[int, int, int]:
    return number // 10**7, number // 10**5 % 100, number % 10**5
