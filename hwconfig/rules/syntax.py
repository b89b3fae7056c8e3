"""The syntax of rules: terms joined by `and`, `or`, `not` and parentheses. Nothing is evaluated."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

MAX_DEPTH = 50
MAX_LENGTH = 10_000

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_OPERATOR = re.compile(r"==|!=|>=|<=|~=|>|<")
_VALUE = re.compile(r"[A-Za-z0-9_.*+]+")
_KEYWORDS = ("and", "or", "not")


class RuleError(ValueError):
    def __init__(self, problem: str, position: int, hint: str = "") -> None:
        super().__init__(problem)
        self.position = position
        self.hint = hint


@dataclass(frozen=True)
class Comparison:
    operator: str
    value: str
    position: int


@dataclass(frozen=True)
class Term:
    name: str
    comparisons: tuple[Comparison, ...]
    position: int

    def __str__(self) -> str:
        return self.name + ",".join(each.operator + each.value for each in self.comparisons)


@dataclass(frozen=True)
class Not:
    rule: Rule


@dataclass(frozen=True)
class Join:
    word: str  # "and" or "or"
    rules: tuple[Rule, ...]


Rule = Term | Not | Join


@lru_cache(maxsize=1024)
def parse(text: str) -> Rule:
    if len(text) > MAX_LENGTH:
        raise RuleError(f"it is longer than the limit of {MAX_LENGTH} characters", MAX_LENGTH)
    parser = _Parser(text)
    rule = parser.joined("or", 0)
    if parser.skip() < len(text):
        hints = {"=": "Write == to compare.", "&": "Write and.", "|": "Write or."}
        hints["-"] = "Use the import name, which has no dash."
        raise RuleError("expected and, or, or the end", parser.at, hints.get(text[parser.at], ""))
    return rule


def terms(rule: Rule) -> Iterator[Term]:
    if isinstance(rule, Term):
        yield rule
    else:
        for each in (rule.rule,) if isinstance(rule, Not) else rule.rules:
            yield from terms(each)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def skip(self) -> int:
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return self.at

    def take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.skip())
        if match:
            self.at = match.end()
        return match[0] if match else None

    def accept(self, token: str) -> bool:
        name = _NAME.match(self.text, self.skip())
        found = name[0].lower() if name else self.text[self.at : self.at + 1]
        if found == token:
            self.at += len(token)
        return found == token

    def joined(self, word: str, depth: int) -> Rule:
        rules = []
        while True:
            rules.append(self.joined("and", depth) if word == "or" else self.operand(depth))
            if not self.accept(word):
                return rules[0] if len(rules) == 1 else Join(word, tuple(rules))

    def operand(self, depth: int) -> Rule:
        if depth > MAX_DEPTH:
            raise RuleError(f"it is nested deeper than the limit of {MAX_DEPTH}", self.skip())
        if self.accept("not"):
            return Not(self.operand(depth + 1))
        if self.accept("("):
            rule = self.joined("or", depth + 1)
            if not self.accept(")"):
                raise RuleError("expected )", self.at)
            return rule
        return self.term()

    def term(self) -> Term:
        position = self.skip()
        name = self.take(_NAME)
        if name is None or name.lower() in _KEYWORDS:
            raise RuleError("expected a name, not, or (", position)
        comparisons: list[Comparison] = []
        while not comparisons or self.accept(","):
            operator = self.take(_OPERATOR)
            if operator is None and not comparisons:
                break
            if operator is None:
                raise RuleError("expected a comparison such as <4 after the comma", self.at)
            start = self.skip()
            value = self.take(_VALUE)
            if value is None:
                raise RuleError(f"expected a version after {operator}", start)
            comparisons.append(Comparison(operator, value, start))
        if name.lower().startswith(("cpu.", "gpu.")):
            name = name.lower()
        return Term(name, tuple(comparisons), position)
