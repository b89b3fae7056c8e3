"""Working out, for one kind of device, the constants and each op's usable candidates."""

from __future__ import annotations

from ..data.constants import CONSTANTS
from ..project.spec import Candidate, Spec
from ..rules.names import Kind
from ..rules.truth import UNCONDITIONAL, all_of
from .evaluate import RuleEvaluator
from .model import ArchPlan, Choice, Dispatch

_BY_ARCH = tuple(name for name, row in CONSTANTS.items() if row.by_arch)


def conditions(candidate: Candidate, spec: Spec) -> list[str]:
    """A candidate's own rule, and that the extension in which it lives is built."""
    rules = []
    if candidate.when:
        rules.append(candidate.when)
    if extension := spec.extension_of(candidate):
        rules.append(f"built.{extension}")
    return rules


def plan_scope(evaluator: RuleEvaluator, scope: tuple[str, ...]) -> ArchPlan:
    """All that depends on the GPU, for the archs in `scope`."""
    facts = evaluator.facts(scope)
    dispatch = plan_dispatch(evaluator, scope)
    constants = {name: facts[name].value for name in _BY_ARCH}
    shadowing = [name for name in (*_BY_ARCH, "DISPATCH") if name in evaluator.spec.own_constants]
    for name in (*shadowing, *evaluator.usage.constants_involving(Kind.GPU)):
        if name in evaluator.spec.constants:
            constants[name] = evaluator.constant(name, scope).value
        else:
            constants[name] = evaluator.select(name, scope).value
    constants.setdefault("DISPATCH", kept(dispatch))
    return ArchPlan(constants, dispatch)


def plan_dispatch(evaluator: RuleEvaluator, scope: tuple[str, ...]) -> Dispatch:
    """`scope` holds the archs on which a candidate must hold."""
    dispatch = {}
    for op, candidates in evaluator.spec.dispatch.items():
        dispatch[op] = tuple(_choose(evaluator, candidate, scope) for candidate in candidates)
        without_gpu = evaluator.for_compiling
        if without_gpu is not evaluator and not any(choice.kept for choice in dispatch[op]):
            # A candidate for "not HAS_GPU" was meant for a Mac too.
            dispatch[op] = tuple(_choose(without_gpu, each, scope) for each in candidates)
    return dispatch


def _choose(evaluator: RuleEvaluator, candidate: Candidate, scope: tuple[str, ...]) -> Choice:
    parts = [evaluator.on(scope, rule) for rule in conditions(candidate, evaluator.spec)]
    return Choice(candidate, all_of(parts or [UNCONDITIONAL]))


def kept(dispatch: Dispatch) -> dict[str, tuple[str, ...]]:
    """For each op, the candidates to try, best first."""
    uses = {}
    for op, choices in dispatch.items():
        uses[op] = tuple(choice.candidate.use for choice in choices if choice.kept)
    return uses


def without_candidate(dispatch: Dispatch) -> dict[str, str]:
    """The ops that have no candidate to try, each with the reasons."""
    why = {}
    for op, choices in dispatch.items():
        if not any(choice.kept for choice in choices):
            why[op] = "; ".join(f"{each.candidate.use}: {each.outcome.reason}" for each in choices)
    return why


def waiting(dispatch: Dispatch) -> list[str]:
    """A note for each candidate that is left out only because something is unknown."""
    notes = []
    for op, choices in dispatch.items():
        for choice in choices:
            if choice.outcome.value is None and not choice.kept:
                notes.append(
                    f"{op} leaves out {choice.candidate.use} until `hwconfig freeze`:"
                    f" {choice.outcome.reason}"
                )
    return notes
