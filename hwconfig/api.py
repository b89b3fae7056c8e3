"""The Python API, for setup.py files and other build back ends."""

from __future__ import annotations

import copy
import os
from pathlib import Path
from typing import Any

from . import render
from .pipeline import plan_for_build
from .plan.model import Plan
from .probe.build_environment import BuildEnvironment
from .project.pyproject import read_spec
from .project.spec import Spec
from .render import exports
from .render.files import write_all
from .settings.variables import from_keywords


class Configuration:
    """The answers for one target. `configure()` makes one."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @property
    def constants(self) -> dict[str, Any]:
        """All that `_hwconfig.py` would hold, by name."""
        return copy.deepcopy(self._plan.constants)

    def cflags(self, variant: str | None = None) -> tuple[str, ...]:
        """Flags for the C compiler: for the target itself, or for one of CPU_VARIANTS."""
        return exports.cflags(self._plan, variant)

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the generated files straight into a folder, and return their paths."""
        files = render.all_files(self._plan)
        contents = {Path(folder, name): text.encode() for name, text in files.items()}
        write_all(contents)
        return list(contents)


def configure(
    project: str | os.PathLike[str] | None = None, **overrides: str | os.PathLike[str] | None
) -> Configuration:
    """Probe and decide as a build would, for a project's pyproject.toml or for no project.

    The keywords are the settings (`gpu="h100"`), and outrank the HWCONFIG_* variables.
    Raises HwconfigError for bad input, and where a build would stop.
    """
    folder = None if project is None else Path(project)
    build_env = BuildEnvironment.open(from_keywords(overrides), folder, standalone=True)
    spec = read_spec(folder) if folder else Spec()
    return Configuration(plan_for_build(build_env, spec, will_render=False))
