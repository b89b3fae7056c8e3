"""The project's own back end, whose hooks are called in this process."""

from __future__ import annotations

import functools
import importlib
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from hwconfig.errors import HwconfigError
from hwconfig.project.checked import ORIGIN


class OtherBackend:
    def __init__(self, name: str) -> None:
        self.name = name
        module, _, attributes = name.partition(":")
        try:
            found = importlib.import_module(module)
            self._hooks = functools.reduce(getattr, filter(None, attributes.split(".")), found)
        except (ImportError, AttributeError) as error:
            raise HwconfigError(
                f"cannot load the back end {name} (from tool.hwconfig.backend): {error}.",
                f"Check its name, and list its package in build-system.requires ({ORIGIN}).",
                "With --no-build-isolation, install that package first.",
            ) from None

    def has(self, hook: str) -> bool:
        return hasattr(self._hooks, hook)

    def call(self, hook: str, *folders: str, config: Mapping[str, Any], what: str = "") -> Any:
        """`what` says which of several builds this is."""
        if not self.has(hook):
            raise HwconfigError(
                f"the back end {self.name} (from tool.hwconfig.backend) has no {hook}.",
                "Check its name, or use a newer release of it.",
            )
        try:
            return getattr(self._hooks, hook)(*folders, dict(config) or None)
        except SystemExit as stop:
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
        except Exception:
            traceback.print_exc()
        raise HwconfigError(f"{self.name} failed in {hook}{what}.", "Its own output is above.")
