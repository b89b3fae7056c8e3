"""hwconfig's hook for PyInstaller, which finds it through an entry point."""

from __future__ import annotations

import os


def hook_dirs() -> list[str]:
    return [os.path.dirname(__file__)]
