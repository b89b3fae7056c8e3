"""Checking that every rule parses, names only what exists, and does not depend on itself."""

from __future__ import annotations

from ..errors import HwconfigError, point_at
from . import syntax, values, versions
from .names import Kind, Project, Reference, direct_references, own_reference, reference
from .syntax import RuleError, Term

MAX_DEPTH = 50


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
    depths = _Depths(spec, origin)
    for name in (*spec.constants, *spec.values):
        depths.depth(own_reference(name, spec), path=[])
    for name in spec.extensions:
        depths.depth(Reference(Kind.BUILT, name), path=[])


def _validate_term(term: Term, used: Reference, spec: Project) -> None:
    if used.compare is None:
        if term.comparisons:
            raise RuleError(f"{term.name} takes no comparison", term.comparisons[0].position)
        return
    if used.kind is Kind.GPU and not term.comparisons:
        end = term.position + len(term.name)
        example = '=="*H100*"' if used.name == "name" else ">="
        raise RuleError(f"{term.name} needs a comparison, such as {example}", end)
    for comparison in term.comparisons:
        if used.kind is Kind.VALUE:
            values.check_comparison(comparison, spec.values[used.name])
        elif used.kind is not Kind.PROBE:
            versions.bound(comparison, used.compare)


class _Depths:
    """Measures how deeply definitions use each other, and refuses circles."""

    def __init__(self, spec: Project, origin: str) -> None:
        self._spec = spec
        self._origin = origin
        self._depths: dict[Reference, int] = {}

    def depth(self, used: Reference, path: list[Reference]) -> int:
        if used in self._depths:
            return self._depths[used]
        if used in path:
            circle = [*path[path.index(used) :], used]
            raise HwconfigError(
                f"rules in tool.hwconfig ({self._origin}) depend on each other:"
                f" {' -> '.join(each.name for each in circle)}.",
                "Break the circle.",
            )
        self._check_limit(len(path))
        depth = 1
        for each in direct_references(used, self._spec):
            depth = max(depth, 1 + self.depth(each, [*path, used]))
        self._check_limit(depth)
        self._depths[used] = depth
        return depth

    def _check_limit(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise HwconfigError(
                f"constants in tool.hwconfig ({self._origin}) use each other more than"
                f" {MAX_DEPTH} deep.",
                "Flatten them.",
            )
