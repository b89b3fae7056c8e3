"""The one exception that hwconfig raises, and helpers that word its messages."""

from __future__ import annotations

from collections.abc import Iterable


class HwconfigError(Exception):
    """Bad input or a stopped build.

    The first argument says what was found and where it came from; the others say what to do.
    """

    def __str__(self) -> str:
        return "\n  ".join(str(line) for line in self.args if line)


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the nearest known spelling, or an empty string."""
    import difflib

    by_lower = {each.lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(name.lower()[:100], by_lower, n=1, cutoff=cutoff)
    return f"Did you mean {by_lower[close[0]]}?" if close else ""


def point_at(text: str, position: int) -> tuple[str, str]:
    """Two lines: the text around a position, and a caret under it."""
    start = max(0, position - 60)
    shown = "".join(c if c.isprintable() else " " for c in text[start : position + 40])
    return shown, " " * (position - start) + "^"


def quoted(value: object) -> str:
    """A value as it may appear in a message: on one line, and not endless."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
