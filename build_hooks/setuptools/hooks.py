"""Putting hwconfig between setuptools' configuration and its commands."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import setuptools

from hwconfig.errors import HwconfigError

from .project import Project

Config = Mapping[str, Any] | None
Step = Callable[[Project, Any], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def opened_project(config: Config) -> Iterator[Project]:
    """Turns our errors into one message, and undoes what a build sets in the environment."""
    environ = dict(os.environ)
    try:
        yield Project(Path.cwd(), config)
    except HwconfigError as error:
        sys.stdout.flush()
        print(f"hwconfig: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    finally:
        os.environ.clear()
        os.environ.update(environ)


@contextlib.contextmanager
def hooked(config: Config, step: Step | None = None) -> Iterator[Project]:
    """Wraps setuptools' commands in `step`.

    By then setup.py, setup.cfg and pyproject.toml have all had their say. A cmdclass would replace
    the project's own.
    """
    original, folder = setuptools.Distribution.run_commands, os.getcwd()

    def run_commands(distribution: Any) -> None:
        with contextlib.ExitStack() as stack:
            if step:
                stack.enter_context(step(project, distribution))
            original(distribution)

    with opened_project(config) as project:
        # A setup.py that predates pyproject.toml expects to import its neighbours.
        sys.path.append(folder)
        setuptools.Distribution.run_commands = run_commands  # type: ignore[method-assign,assignment]
        try:
            yield project
        finally:
            setuptools.Distribution.run_commands = original  # type: ignore[method-assign]
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)
