"""Printing for people and for programs."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_TRUTH = {True: "green", False: "red", None: "yellow"}
_GAP = 2  # between columns
_NARROWEST_WRAP = 30
_PROGRESS_WIDTH = 75

#: Text, or text and the name of its colour.
Cell = str | tuple[str, str]


class Stream:
    """stdout or stderr, for a reader that may leave early, as in `hwconfig audit dist | head`.

    The rest of the output is then discarded, so the command finishes and gives its true status.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # Python gives None for one that starts closed
        if hasattr(self._stream, "reconfigure"):
            self._stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except BrokenPipeError:
            self.discard()
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self.discard()

    def discard(self) -> None:
        """Send all further output nowhere, including what Python flushes at exit."""
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())


def clean(text: str) -> str:
    """Names come from drivers and from strangers' binaries; none may steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def paint(text: str, colour: str) -> str:
    if text and colour and _wants_colour():
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m"
    return text


def _wants_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return sys.stdout.isatty()


def truth(value: object, text: str | None = None) -> Cell:
    """A cell that is coloured if the value is True, False or None."""
    if text is None:
        text = describe(value)
    if isinstance(value, bool) or value is None:
        return text, _TRUTH[value]
    return text, ""


def describe(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={describe(item)}" for key, item in value.items()) or "-"
    if isinstance(value, frozenset):
        return describe(sorted(value))
    if isinstance(value, (tuple, list)):
        return " ".join(map(str, value)) or "-"
    return str(value)


def heading(text: str, first: bool = False) -> None:
    if not first:
        print()
    print(paint(clean(text), "bold"))


def table(rows: Iterable[Sequence[Cell]], indent: int = 2, wrap: bool = True) -> None:
    """Aligned columns. On a terminal, each row's last cell wraps within its column."""
    cleaned = [list(map(_text_and_colour, row)) for row in rows]
    widths: dict[int, int] = {}
    for row in cleaned:
        for column, (text, _) in enumerate(row[:-1]):
            widths[column] = max(widths.get(column, 0), len(text) + _GAP)

    for *leading, (last_text, last_colour) in cleaned:
        prefix = " " * indent
        start = indent  # the width of the prefix, without its colour codes
        for column, (text, colour) in enumerate(leading):
            prefix += paint(text, colour) + " " * (widths[column] - len(text))
            start += widths[column]
        lines = _wrapped(last_text, start) if wrap else [last_text]
        line_break = "\n" + " " * start
        last_cell = line_break.join(paint(line, last_colour) for line in lines)
        print((prefix + last_cell).rstrip())


def _text_and_colour(cell: Cell) -> tuple[str, str]:
    if isinstance(cell, str):
        return clean(cell), ""
    text, colour = cell
    return clean(text), colour


def _wrapped(text: str, start: int) -> list[str]:
    room = shutil.get_terminal_size().columns - start
    if not sys.stdout.isatty() or room < _NARROWEST_WRAP:
        return [text]
    return textwrap.wrap(text, room, break_on_hyphens=False, break_long_words=False)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=sorted))


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"hwconfig: note: {clean(line)}", file=sys.stderr)


class Progress:
    """One line on a terminal's stderr, once the work has taken a noticeable time."""

    def __init__(self) -> None:
        self._enabled = sys.stderr.isatty()
        self._shown = False
        self._due = time.monotonic() + 0.5

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print(f"\r{'':<{_PROGRESS_WIDTH}}\r", end="", file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        if self._enabled and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            self._shown = True
            line = clean(text)[-_PROGRESS_WIDTH:]
            print(f"\r{line:<{_PROGRESS_WIDTH}}", end="", file=sys.stderr, flush=True)
