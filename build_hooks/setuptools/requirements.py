"""What a build needs beyond [build-system] requires."""

from __future__ import annotations

from typing import Any

from hwconfig.pipeline import plan_for_build
from hwconfig.project.pyproject import read_spec

from .project import Project


def build_requirements(project: Project, distribution: Any | None) -> list[str]:
    """`distribution` is None if setup.py stopped first, to ask for its setup_requires."""
    if distribution is None:
        spec = read_spec(project.folder)
    elif distribution.ext_modules:
        spec = project.spec(distribution)
    else:
        return []
    if not any(extension.torch for extension in spec.extensions.values()):
        return []
    from .torch import torch_requirement

    return torch_requirement(project, plan_for_build(project.build_env, spec))
