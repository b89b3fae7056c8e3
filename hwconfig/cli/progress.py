"""Progress for the commands that read many files."""

from __future__ import annotations

import sys
import time

from . import output

_WIDTH = 75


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
            print(f"\r{'':<{_WIDTH}}\r", end="", file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        if self._enabled and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            self._shown = True
            line = output.clean(text)[-_WIDTH:]
            print(f"\r{line:<{_WIDTH}}", end="", file=sys.stderr, flush=True)
