"""What an installer will add or replace on behalf of packages that are already installed.

A requirement can be met while one of its own is not: after an interrupted install, after
`--no-deps`, or under a constraint that the installed version breaks.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from ...project.requirements import Request, applicable, satisfies
from ...project.spec import Spec
from ...target.packages import normalize_name
from ..packages.distributions import Distribution, distributions
from ..packages.environment import Environment


def with_unmet_dependencies(
    request: Request,
    constraints: Sequence[str],
    spec: Spec,
    environment: Environment,
    markers: Mapping[str, str],
) -> Request:
    """The request, with each unmet requirement that it or the project leads to."""
    installed: dict[str, Distribution] = {}
    for each in distributions(environment):
        installed.setdefault(each.name, each)
    installed.pop(normalize_name(spec.name or ""), None)  # this build replaces it
    limits: dict[str, list[Requirement]] = {}
    for constraint in applicable(constraints, markers):
        limits.setdefault(normalize_name(constraint.name), []).append(constraint)

    waiting = []
    for requirement in applicable([*request.requirements, *spec.dependencies], markers):
        if normalize_name(requirement.name) in installed:
            waiting.append(requirement)
    unmet = []
    visited = set()
    while waiting:
        requirement = waiting.pop()
        name = normalize_name(requirement.name)
        found = installed.get(name)
        requirement.marker = None  # it holds, though perhaps only for an extra
        for limit in limits.get(name, ()):
            requirement.specifier &= limit.specifier
        if found is None or not satisfies(requirement, found.version):
            unmet.append(str(requirement))
            continue
        for extra in ("", *requirement.extras):
            if (name, extra) not in visited:
                visited.add((name, extra))
                waiting += _requirements_of(found, extra, markers)
    return replace(request, requirements=(*request.requirements, *unmet))


def _requirements_of(
    distribution: Distribution, extra: str, markers: Mapping[str, str]
) -> Iterator[Requirement]:
    headers = distribution.read("METADATA").partition("\n\n")[0]
    for line in headers.splitlines():
        key, _, text = line.partition(":")
        if key != "Requires-Dist":
            continue
        # Most lines belong to other extras, and parsing is slow.
        line_extras = re.findall(r"""extra *== *["']([^"']*)""", text) or [""]
        if normalize_name(extra) not in map(normalize_name, line_extras):
            continue
        try:
            requirement = Requirement(text.strip())
            if not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra}):
                yield requirement
        except (ValueError, KeyError):
            continue  # an installer cannot follow it either
