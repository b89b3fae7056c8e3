"""Printing for people and for programs."""

from __future__ import annotations

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_TRUTH = {True: "green", False: "red", None: "yellow"}

#: Text, or text and the name of its colour.
Cell = str | tuple[str, str]


def clean(text: str) -> str:
    """Names come from drivers and from strangers' binaries; none may steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def paint(text: str, colour: str) -> str:
    wanted = (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if wanted and colour and text else text


def truth(value: object, text: str | None = None) -> Cell:
    colour = _TRUTH[value] if isinstance(value, bool) or value is None else ""
    return describe(value) if text is None else text, colour


def describe(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={describe(item)}" for key, item in value.items()) or "-"
    if isinstance(value, (frozenset, tuple, list)):
        return " ".join(map(str, sorted(value) if isinstance(value, frozenset) else value)) or "-"
    return str(value)


def heading(text: str, first: bool = False) -> None:
    print(("" if first else "\n") + paint(clean(text), "bold"))


def table(rows: Iterable[Sequence[Cell]], indent: int = 2, wrap: bool = True) -> None:
    """Aligned columns. On a terminal, each row's last cell wraps within its column."""
    cells = [
        [(clean(c), "") if isinstance(c, str) else (clean(c[0]), c[1]) for c in row] for row in rows
    ]
    count = max(map(len, cells), default=0)
    widths = [max((len(r[n][0]) for r in cells if n < len(r) - 1), default=0) for n in range(count)]
    for *first, (last, colour) in cells:
        padded = [
            paint(t, c) + " " * (w - len(t) + 2) for (t, c), w in zip(first, widths, strict=False)
        ]
        start = indent + sum(widths[: len(first)]) + 2 * len(first)
        room = shutil.get_terminal_size().columns - start
        lines = [last]
        if wrap and sys.stdout.isatty() and room >= 30:
            lines = textwrap.wrap(last, room, break_on_hyphens=False, break_long_words=False) or [
                ""
            ]
        text = ("\n" + " " * start).join(paint(line, colour) for line in lines)
        print((" " * indent + "".join(padded) + text).rstrip())


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=sorted))


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"hwconfig: note: {clean(line)}", file=sys.stderr)
