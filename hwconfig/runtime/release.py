"""Whether a package is still the one that was frozen, or built against."""

from __future__ import annotations

from .compare import compare, release_of


def same_version(frozen: str, found: str) -> bool:
    """Metadata, a pin or an override may leave out the local part, such as +cu130."""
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
