"""What a build needs beyond [build-system] requires."""

from __future__ import annotations

from typing import Any

from hwconfig.pipeline import plan_for_build
from hwconfig.project.pyproject import read_spec
from hwconfig.project.spec import Spec
from hwconfig.target.text import words

from .installer import decoder_requirement
from .project import Project, full_name


def build_requirements(project: Project, distribution: Any | None) -> list[str]:
    """`distribution` is None if setup.py stopped first, to ask for its setup_requires."""
    if distribution is None:
        spec = read_spec(project.folder)
        declared = set(spec.extensions)
    elif distribution.ext_modules:
        spec = project.spec(distribution)
        declared = {full_name(distribution, each) for each in distribution.ext_modules}
    else:
        return []

    requirements = []
    compiles = distribution is None or any(_is_always_built(spec, name) for name in declared)
    if not compiles or any(extension.torch for extension in spec.extensions.values()):
        from .torch import torch_requirement

        plan = plan_for_build(project.build_env, spec)
        compiles = compiles or any(build.binaries for build in plan.compiled.extensions.values())
        requirements += torch_requirement(project, plan)
    allow = project.build_env.settings.get("allow")
    if compiles and not (allow and "cpu-leak" in words(allow.value.lower())):
        requirements += decoder_requirement()
    return requirements


def _is_always_built(spec: Spec, name: str) -> bool:
    """If so, the machine need not be probed to know that something is compiled."""
    extension = spec.extensions.get(name)
    return extension is None or (extension.when is None and not extension.vendors)
