"""Where modules lie, asked of the import system without importing any.

This file's text also runs in other interpreters, so it imports no sibling.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def describe_modules(names: Sequence[str]) -> dict[str, Any]:
    """The import path, and each of `names` that is on it, with its parents.

    sys.modules is not consulted: it says what a program did, not what is installed.
    """
    # An empty entry is the current folder, which is no part of the environment.
    path = [entry for entry in sys.path if isinstance(entry, str) and entry]
    found = {}
    for name in names:
        parts = name.split(".")
        folders = path
        for length in range(1, len(parts) + 1):
            prefix = ".".join(parts[:length])
            spec = _find_spec(prefix, folders)
            if spec is None:
                break
            folders = list(spec.submodule_search_locations or ())
            found[prefix] = (folders or [str(spec.origin)], spec.origin not in (None, "namespace"))
            if not folders:
                break
    return {"path": path, "found": found, "version": tuple(sys.version_info[:3])}


def _find_spec(name: str, folders: list[str]) -> ModuleSpec | None:
    """Every import of an adaptive package runs this, and importlib is slow to import."""
    parent, _, last = name.rpartition(".")
    for finder in list(sys.meta_path):
        try:
            if getattr(finder, "__name__", "") == "PathFinder":
                # Given the full name, it would look for the parent in sys.modules.
                spec = finder.find_spec(last, folders)
            elif parent:
                spec = finder.find_spec(name, folders)
            else:
                spec = finder.find_spec(name, None)
        except Exception:  # anyone may add a finder
            continue
        # A finder of mocks, such as Sphinx's, answers with no location.
        is_spec = isinstance(spec, type(sys.__spec__))
        if spec and is_spec and (spec.origin or spec.submodule_search_locations):
            return spec
    return None
