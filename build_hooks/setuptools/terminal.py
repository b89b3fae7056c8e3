"""Reaching the person who runs pip or uv, which hide what a build prints."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence


def tell_person(lines: Sequence[str]) -> bool:
    """Writes to the terminal that the installer runs in. Returns whether there is one."""
    if sys.platform == "win32":
        return False
    try:
        with open("/dev/tty", "w", encoding="utf-8", errors="replace") as terminal:
            # A job in the background must neither interrupt another nor be stopped for writing.
            if os.tcgetpgrp(terminal.fileno()) != os.getpgrp():
                return False
            # The first line end leaves the installer's spinner behind.
            terminal.write("".join(f"\n{line}" for line in lines) + "\n")
    except OSError:
        return False
    return True
