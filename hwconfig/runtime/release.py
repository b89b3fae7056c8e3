"""Whether a package is still the one that was frozen."""

from __future__ import annotations


def same_version(frozen: str, found: str) -> bool:
    """Metadata, a pin or an override may leave out the local part, such as +cu130."""
    return frozen in (found, found.partition("+")[0]) or frozen.partition("+")[0] == found
