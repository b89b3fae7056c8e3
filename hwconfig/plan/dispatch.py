"""Which of each op's candidates hold."""

from __future__ import annotations

from ..project.spec import Candidate, Spec
from ..rules.truth import all_of, known
from .evaluate import RuleEvaluator
from .model import Choice


def conditions(candidate: Candidate, spec: Spec) -> list[str]:
    """A candidate's own rule, and that the extension in which it lives is built."""
    extension = spec.extension_of(candidate)
    return [*filter(None, [candidate.when]), *([f"built.{extension}"] if extension else [])]


def plan_dispatch(
    evaluator: RuleEvaluator, scope: tuple[str, ...]
) -> dict[str, tuple[Choice, ...]]:
    def choose(candidate: Candidate) -> Choice:
        texts = conditions(candidate, evaluator.spec)
        parts = [evaluator.rule(text, arch) for text in texts for arch in scope or [None]]
        return Choice(candidate, all_of(parts or [known(True, "it has no condition")]))

    return {
        op: tuple(map(choose, candidates)) for op, candidates in evaluator.spec.dispatch.items()
    }


def kept(choices: dict[str, tuple[Choice, ...]]) -> dict[str, tuple[str, ...]]:
    return {op: tuple(c.candidate.use for c in each if c.kept) for op, each in choices.items()}


def waiting(choices: dict[str, tuple[Choice, ...]]) -> list[str]:
    return [
        f"{op} leaves out {choice.candidate.use} until `hwconfig freeze`: {choice.outcome.reason}"
        for op, each in choices.items()
        for choice in each
        if choice.outcome.value is None and not choice.kept
    ]
