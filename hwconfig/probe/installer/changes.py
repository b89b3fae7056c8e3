"""Works out which packages an installer's command may add, replace or remove.

hwconfig cannot see what a new package requires, so any new package may replace any installed one.
An installed version stays known only if the project or the command pins it with `==` and does not
reinstall it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement

from ...project.requirements import applicable, pinned_version, satisfies
from ...project.spec import Spec
from ...runtime.fit.distributions import normalize_name
from ...target.model import Package
from ...target.packages import Arrivals
from ..packages.distributions import Distribution
from .install_command import InstallRequest


def with_request(
    arrivals: Arrivals,
    request: InstallRequest,
    spec: Spec,
    visible: list[Distribution],
    markers: Mapping[str, str],
) -> Arrivals:
    """Adds what the rest of the command may change to what the project itself brings in."""
    project = normalize_name(spec.name or "")
    installed: dict[str, Distribution] = {}
    for each in visible:
        is_seen = not request.only_sees or each.folder.resolve().is_relative_to(request.only_sees)
        if is_seen and each.name != project:
            installed.setdefault(each.name, each)

    named = applicable(request.requirements, markers)
    constraints = applicable(request.constraints, markers)
    direct = needed = named
    if request.follows_dependencies:
        direct = named + applicable(spec.dependencies, markers)
        needed = with_dependencies(direct, installed, markers)
    kept = _names(needed)

    asked = needed if request.locked is None else applicable(request.locked, markers)
    asked = asked + [each for each in constraints if _name(each) in kept]
    asked = [each for each in asked if _name(each) != project or each.extras]
    incoming = [each for each in asked if request.upgrades_all or not is_met(each, installed)]
    if request.upgrades_named:
        incoming += [each for each in named if _name(each) != project]

    # We cannot see what a new package requires, nor which project a URL really holds.
    brings_more = request.follows_dependencies or any(each.url for each in incoming)
    replaced: set[str | None] = {*_names(incoming)}
    if request.unread:
        replaced |= {None, *(each.name for each in visible)}
    elif incoming and brings_more and request.locked is None:
        pins = filter(pinned_version, direct + constraints)
        pinned = {_name(each) for each in pins if is_met(each, installed)}
        replaced |= {each.name for each in visible} - pinned

    cause = "the same command"
    if request.unread:
        cause += f" (hwconfig does not follow {request.unread})"
    changes = {}
    for name in replaced:
        why = f"{cause} may install another version of it"
        changes[name] = Package(True, why=why, distribution=name, pending=True)
    if request.removes_others:
        for name in installed.keys() - kept:
            changes[name] = Package(None, why=f"it is installed, but {cause} may remove it")
    arrivals = replace(arrivals, changes=changes)

    if request.skips_dependencies:
        left_out = Package(None, why=f"the project depends on it, but {cause} may leave it out")
        arrivals = replace(arrivals, dependencies=dict.fromkeys(arrivals.dependencies, left_out))
    if incoming or request.unread or not request.complete:
        others = arrivals.others or f"{cause} may install it, or a later one"
        arrivals = replace(arrivals, others=others)
    return arrivals


def _name(requirement: Requirement) -> str:
    return normalize_name(requirement.name)


def _names(requirements: list[Requirement]) -> set[str]:
    return set(map(_name, requirements))


def is_met(requirement: Requirement, installed: Mapping[str, Distribution]) -> bool:
    found = installed.get(_name(requirement))
    return found is not None and not requirement.url and satisfies(requirement, found.version)


def with_dependencies(
    direct: list[Requirement], installed: Mapping[str, Distribution], markers: Mapping[str, str]
) -> list[Requirement]:
    """Adds indirect requirements, which may be missing after an interrupted install."""
    needed = list(direct)
    visited = set()
    for requirement in needed:  # the list grows
        name = _name(requirement)
        for extra in ("", *requirement.extras):
            if name in installed and (name, extra) not in visited:
                visited.add((name, extra))
                needed += _requirements_of(installed[name], extra, markers)
    return needed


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
