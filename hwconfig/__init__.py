"""Freeze hardware facts into constants and compile flags when a package is built."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # importing typing would cost more than `frozen` itself
if TYPE_CHECKING:
    from .api import Configuration, configure
    from .errors import HwconfigError

__all__ = ["Configuration", "HwconfigError", "configure"]

# In a checkout, build_hooks/ and templates/ lie beside this folder and not yet in it.
if not os.path.isdir(os.path.join(__path__[0], "build_hooks")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `from hwconfig import frozen` reads only constants.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api, errors

    return getattr(errors if name == "HwconfigError" else api, name)
