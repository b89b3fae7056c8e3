"""A project's requirements, and which of them an installer has yet to meet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from ..errors import HwconfigError, quoted
from ..target.model import Package
from ..target.packages import Arrivals, import_names, normalize_name
from .spec import Spec


def normalize(lines: Iterable[str]) -> tuple[str, ...]:
    """Requirements as a Spec holds them: checked, sorted and without URLs."""
    found = set()
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            reason = str(error).splitlines()[0]
            raise HwconfigError(
                f"the dependency {quoted(line)} (pyproject.toml) is not valid.", f"{reason}."
            ) from None
        _applies(requirement, {})
        requirement.url = None  # it may be a path, and the record holds none
        found.add(str(requirement))
    return tuple(sorted(found))


def applicable(requirements: Iterable[str], markers: Mapping[str, str]) -> list[Requirement]:
    """Those whose markers hold. `markers` are the target's, where they differ from our own."""
    parsed = map(Requirement, requirements)
    return [requirement for requirement in parsed if _applies(requirement, markers)]


def satisfies(requirement: Requirement, version: str | None) -> bool:
    if version is None:
        return False
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not requirement.specifier


def arrivals(spec: Spec, installed: Mapping[str, str], markers: Mapping[str, str]) -> Arrivals:
    """What the project's own requirements will add to the `installed` distributions."""
    dependencies: dict[str, Package] = {}
    others = ""
    for requirement in applicable(spec.dependencies, markers):
        if satisfies(requirement, installed.get(normalize_name(requirement.name))):
            continue
        others = others or f"{requirement.name} may bring it"
        for name in import_names(requirement.name, spec.distributions):
            if name not in dependencies or dependencies[name].version is None:
                dependencies[name] = _pending(requirement)

    extras = set()
    for requirement in applicable(spec.extras, markers):
        extras.update(import_names(requirement.name, spec.distributions))
    return Arrivals(dependencies=dependencies, extras=frozenset(extras), others=others)


def _applies(requirement: Requirement, markers: Mapping[str, str]) -> bool:
    if requirement.marker is None:
        return True
    try:
        return requirement.marker.evaluate({**markers, "extra": ""})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError) as error:
        raise HwconfigError(
            f"the marker of the dependency {quoted(str(requirement))} (pyproject.toml)"
            f" cannot be evaluated: {str(error).rstrip('.')}.",
            "Compare a marker variable with a value of its kind, as in python_version >= '3.10'.",
        ) from None


def _pending(requirement: Requirement) -> Package:
    pinned = None
    for clause in requirement.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            pinned = clause.version
    return Package(
        present=True,
        version=pinned,
        why="the project depends on it, so it is installed after the build",
        distribution=normalize_name(requirement.name),
        pending=True,
    )
