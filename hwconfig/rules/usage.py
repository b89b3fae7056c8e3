"""Which hardware a rule depends on, through every constant and extension that it uses."""

from __future__ import annotations

from collections.abc import Iterable

from ..data.constants import CONSTANTS
from .names import Kind, Project, Reference, direct_references, own_reference

# These stand for a dependence on the hardware that no cpu.* or gpu.* term spells out.
_SOME_CPU = Reference(Kind.CPU, "")
_SOME_GPU = Reference(Kind.GPU, "")


class Usage:
    """Each definition is read once, so asking about every rule of a project takes linear time."""

    def __init__(self, spec: Project) -> None:
        self._spec = spec
        self._terms: dict[Reference, frozenset[Reference]] = {}

    def involves(self, hardware: Kind, start: Iterable[Reference]) -> bool:
        """Whether any of these depends on Kind.CPU, or on Kind.GPU."""
        return any(each.kind is hardware for each in self._below_all(start))

    def gpu_terms(self, start: Iterable[Reference]) -> set[str]:
        """The gpu.* terms that these come down to, without the prefix."""
        return {each.name for each in self._below_all(start) if each.kind is Kind.GPU and each.name}

    def constants_involving(self, hardware: Kind) -> list[str]:
        """The author's constants that depend on Kind.CPU, or on Kind.GPU."""
        found = []
        for name in (*self._spec.constants, *self._spec.values):
            if self.involves(hardware, [own_reference(name, self._spec)]):
                found.append(name)
        return found

    def _below_all(self, start: Iterable[Reference]) -> set[Reference]:
        terms: set[Reference] = set()
        for used in start:
            if used not in self._terms:
                self._terms[used] = frozenset(self._below(used))
            terms |= self._terms[used]
        return terms

    def _below(self, used: Reference) -> set[Reference]:
        if used.kind in (Kind.CPU, Kind.GPU):
            return {used}
        if used.kind is Kind.RUNS:
            return {_SOME_CPU, _SOME_GPU}
        terms = self._below_all(direct_references(used, self._spec))
        if used.kind is Kind.BUILTIN and CONSTANTS[used.name].cpu:
            terms.add(_SOME_CPU)
        if used.kind is Kind.BUILTIN and CONSTANTS[used.name].gpu:
            terms.add(_SOME_GPU)
        if used.kind is Kind.BUILT and self._spec.extensions[used.name].vendors:
            terms.add(_SOME_GPU)
        return terms
