"""Reading the installed modules that a project's `runs.*` terms ask about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..probe.packages.environment import Environment
from ..project.spec import Spec
from ..target.model import Packages


def with_module_needs(
    packages: Packages, spec: Spec, environment: Environment, environ: Mapping[str, str]
) -> Packages:
    """Only what is in `environment` is read, and not what is stated or still to come."""
    names = []
    for name in spec.examined_modules:
        package = packages.by_name[name]
        if package.present and not package.pending and name in environment.modules:
            names.append(name)
    if not names:
        return packages
    from ..audit.modules import read_module_needs  # it ships only with a project that needs it

    return replace(packages, modules=read_module_needs(environment, names, environ))
