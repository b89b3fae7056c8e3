"""HWCONFIG_DEBUG=1."""

from __future__ import annotations

import os
import sys


def debug(module: str, message: str) -> None:
    if os.environ.get("HWCONFIG_DEBUG", "0") not in ("", "0"):
        try:  # noqa: SIM105 (contextlib is slow to import)
            print(f"hwconfig: {module}: {message}", file=sys.stderr)
        except OSError:  # stderr is closed
            pass
