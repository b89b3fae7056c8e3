"""Which packages count as present, given that dependencies are installed only after the build."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..data.distributions import IMPORT_NAMES
from ..runtime.release import same_version
from .model import Package, Packages


def import_names(distribution: str, extra: Mapping[str, Sequence[str]]) -> list[str]:
    name = canonicalize_name(distribution)
    return list(extra.get(name) or IMPORT_NAMES.get(name) or [name.replace("-", "_")])


def applicable(requirements: Iterable[str], markers: Mapping[str, str]) -> list[Requirement]:
    parsed = map(Requirement, requirements)
    return [r for r in parsed if not r.marker or r.marker.evaluate({**markers, "extra": ""})]


def satisfies(requirement: Requirement, version: str | None) -> bool:
    if version is None:
        return False
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not requirement.specifier


def settle(
    names: Sequence[str],
    found: Packages,
    seen: bool,
    dependencies: Sequence[Requirement],
    extras: Sequence[Requirement],
    distributions: Mapping[str, Sequence[str]],
    stated: Mapping[str, Package],
) -> Packages:
    """The facts for `names`. `seen` is false where there was no environment to look at."""
    to_come = [
        each
        for each in dependencies
        if not satisfies(each, found.installed.get(canonicalize_name(each.name)))
    ]

    def providers(requirements: Sequence[Requirement], name: str) -> list[Requirement]:
        return [r for r in requirements if name.lower() in import_names(r.name, distributions)]

    def decide(name: str) -> Package:
        if name.lower() in stated:
            return stated[name.lower()]
        if declared := providers(to_come, name):
            return _declared(declared)
        if name in found.by_name:
            return found.by_name[name]
        if not seen:
            return Package(None, why=found.source)
        if providers(extras, name):
            return Package(None, why="it is not installed yet, and an extra may bring it")
        if to_come:
            return Package(None, why=f"it is not installed yet, and {to_come[0].name} may bring it")
        return Package(False, why="it is not installed")

    by_name = {name: decide(name) for name in names}
    for name in names:
        # Stating what is there anyway keeps the facts read from its files.
        said, there = by_name[name], found.by_name.get(name)
        if not (there and there.present and said.present) or said.pending:
            continue
        if said.version is None or same_version(said.version, there.version or ""):
            by_name[name] = there

    def as_found(name: str) -> bool:
        return by_name.get(name) is found.by_name.get(name)

    overruled = any(name.lower() in stated for name in names)
    return replace(
        found,
        by_name=by_name,
        torch=found.torch if as_found("torch") else None,
        triton=found.triton if as_found("triton") else None,
        source=f"HWCONFIG_PACKAGES over {found.source}" if overruled else found.source,
        installed={},
    )


def _declared(requirements: Sequence[Requirement]) -> Package:
    pins = [
        each.version
        for requirement in requirements
        for each in requirement.specifier
        if each.operator in ("==", "===") and not each.version.endswith("*")
    ]
    why = "the project depends on it, so it is installed after the build"
    distribution = canonicalize_name(requirements[0].name)
    return Package(True, pins[0] if pins else None, why, distribution, pending=True)
