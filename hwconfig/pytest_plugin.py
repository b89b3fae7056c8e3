"""The `frozen_for` fixture. Every pytest run loads this, so it imports little."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import ModuleType

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """In a clone that was never built, a missing generated module names the fix."""
    from .runtime.loader.unbuilt import explain_missing_modules

    explain_missing_modules()


@pytest.fixture
def frozen_for() -> Iterator[Callable[..., ModuleType]]:
    """Call `frozen_for("pkg", gpu="h100")`; the package is restored when the test ends."""
    from . import testing

    with contextlib.ExitStack() as stack:
        yield lambda package, **overrides: stack.enter_context(
            testing.frozen_for(package, **overrides)
        )
