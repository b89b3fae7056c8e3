"""Checking that every rule parses, names only what exists, and does not depend on itself."""

from __future__ import annotations

from ..errors import HwconfigError, point_at
from . import syntax, values, versions
from .names import Kind, Project, Reference, direct_references, own_reference, reference
from .syntax import RuleError, Term

MAX_CHAIN = 50


def validate(spec: Project, origin: str) -> None:
    for rule in spec.rules():
        try:
            for term in syntax.terms(syntax.parse(rule.text)):
                _validate_term(term, reference(term, spec, rule.within), spec)
        except RuleError as error:
            raise HwconfigError(
                f"bad rule in tool.hwconfig.{rule.key} ({origin}): {error}.",
                *point_at(rule.text, error.position),
                error.hint,
            ) from None
    chains = _Chains(spec, origin)
    for name in (*spec.constants, *spec.values):
        chains.length(own_reference(name, spec), path=[])
    for name in spec.extensions:
        chains.length(Reference(Kind.BUILT, name), path=[])


def _validate_term(term: Term, used: Reference, spec: Project) -> None:
    if used.compare is None:
        if term.comparisons:
            raise RuleError(f"{term.name} takes no comparison", term.comparisons[0].position)
        return
    if used.kind is Kind.GPU and not term.comparisons:
        end = term.position + len(term.name)
        raise RuleError(f"{term.name} needs a comparison, such as >=", end)
    for comparison in term.comparisons:
        if used.kind is Kind.VALUE:
            values.check_comparison(comparison, spec.values[used.name])
        else:
            versions.bound(comparison, used.compare)


class _Chains:
    """Measures how deeply definitions use each other, and refuses circles."""

    def __init__(self, spec: Project, origin: str) -> None:
        self._spec = spec
        self._origin = origin
        self._lengths: dict[Reference, int] = {}

    def length(self, used: Reference, path: list[Reference]) -> int:
        if used in self._lengths:
            return self._lengths[used]
        if used in path:
            circle = [*path[path.index(used) :], used]
            raise HwconfigError(
                f"rules in tool.hwconfig ({self._origin}) depend on each other:"
                f" {' -> '.join(each.name for each in circle)}.",
                "Break the circle.",
            )
        self._check_limit(len(path))
        length = 1
        for each in direct_references(used, self._spec):
            length = max(length, 1 + self.length(each, [*path, used]))
        self._check_limit(length)
        self._lengths[used] = length
        return length

    def _check_limit(self, length: int) -> None:
        if length > MAX_CHAIN:
            raise HwconfigError(
                f"constants in tool.hwconfig ({self._origin}) use each other more than"
                f" {MAX_CHAIN} deep.",
                "Flatten them.",
            )
