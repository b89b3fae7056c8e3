"""A project's requirements, and which of them an installer has yet to meet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ..data.distributions import OWN_REQUIREMENTS
from ..errors import HwconfigError, quoted
from ..runtime.fit.distributions import import_names, normalize_name
from ..target.model import Package
from ..target.packages import Arrivals
from .spec import Spec

#: Stands for any URL. A real one may be a path or hold a password, and the record keeps neither.
SOME_URL = "file:///"


def normalize(lines: Iterable[str]) -> tuple[str, ...]:
    """Requirements as a Spec holds them: checked, sorted and without their real URLs."""
    found = set()
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            reason = str(error).splitlines()[0]
            raise HwconfigError(
                f"the dependency {quoted(line)} (pyproject.toml) is not valid.", f"{reason}."
            ) from None
        _applies(requirement, {})  # raises for a marker that cannot be evaluated
        if requirement.url:
            requirement.url = SOME_URL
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


def is_named(text: str) -> bool:
    """Whether the text is a requirement, and not a path or a URL alone."""
    try:
        requirement = Requirement(text)
        _applies(requirement, {})
    except (InvalidRequirement, HwconfigError):
        return False
    return not requirement.name.endswith((".whl", ".zip", ".tar.gz"))


def is_hwconfig(line: str) -> bool:
    """Whether a build requirement is the one on hwconfig."""
    return bool(re.match(r"\s*hwconfig(?![\w.-])", line, re.IGNORECASE))


def has_audit_extra(line: str) -> bool:
    """Whether a requirement on hwconfig asks for the decoder that the cpu-leak check needs."""
    return bool(re.match(r"\s*hwconfig\s*\[[^]]*\baudit\b", line, re.IGNORECASE))


def conflict_with_ours(lines: Iterable[str]) -> tuple[str, str] | None:
    """A build requirement that cannot be met together with one of hwconfig's, and that one."""
    ours = {each.name: each for each in applicable(OWN_REQUIREMENTS, {})}
    for line in filter(is_named, lines):
        theirs = Requirement(line)
        own = ours.get(normalize_name(theirs.name))
        if own and _applies(theirs, {}) and not _can_be_met(own.specifier & theirs.specifier):
            return line, f"{own.name}{own.specifier}"
    return None


def _can_be_met(specifier: SpecifierSet) -> bool:
    # A range that holds any version holds one of its bounds, or the version just above one.
    for clause in specifier:
        bound = clause.version.removesuffix(".*")
        if any(specifier.filter([bound], prereleases=True)):
            return True
        if re.fullmatch(r"[\d.]+", bound) and specifier.contains(f"{bound}.0.0.1"):
            return True
    return False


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


def pinned_version(requirement: Requirement) -> str | None:
    for clause in requirement.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            return clause.version
    return None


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
    return Package(
        present=True,
        version=pinned_version(requirement),
        why="the project depends on it, so it is installed after the build",
        distribution=normalize_name(requirement.name),
        pending=True,
    )
