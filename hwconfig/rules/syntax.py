"""The syntax of rules: terms joined by `and`, `or`, `not`, `any()` and parentheses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

MAX_DEPTH = 50
MAX_LENGTH = 10_000

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_OPERATOR = re.compile(r"==|!=|>=|<=|~=|>|<")
_VALUE = re.compile(r"""-?[A-Za-z0-9_.*+]+(?:(?<=[0-9][eE])-[0-9]+)?|'[^']*'|"[^"]*\"""")
_ANY = re.compile(r"any\s*\(", re.IGNORECASE)
KEYWORDS = ("and", "or", "not")
_HINTS = {
    "=": "Write == to compare.",
    "&": "Write and.",
    "|": "Write or.",
    "-": "Use the import name, which has no dash.",
    "(": "The only function is any(). A bare rule already holds for all archs.",
}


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

    @property
    def text(self) -> str:
        """The value without its quotes."""
        return self.value[1:-1] if self.value.startswith(("'", '"')) else self.value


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
class AnyArch:
    """`any(RULE)`: the rule holds for at least one of the target's GPUs."""

    rule: Rule


@dataclass(frozen=True)
class Join:
    word: str  # "and" or "or"
    rules: tuple[Rule, ...]


Rule = Term | Not | AnyArch | Join


@cache
def parse(text: str) -> Rule:
    if len(text) > MAX_LENGTH:
        raise RuleError(f"it is longer than the limit of {MAX_LENGTH} characters", MAX_LENGTH)
    return _Parser(text).whole()


def terms(rule: Rule) -> Iterator[Term]:
    if isinstance(rule, Term):
        yield rule
    elif isinstance(rule, Join):
        for each in rule.rules:
            yield from terms(each)
    else:
        yield from terms(rule.rule)


def _join(word: str, rules: list[Rule]) -> Rule:
    if len(rules) == 1:
        return rules[0]
    return Join(word, tuple(rules))


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def whole(self) -> Rule:
        rule = self._disjunction(depth=0)
        if self._skip_spaces() < len(self._text):
            hint = _HINTS.get(self._text[self._position], "")
            raise RuleError("expected and, or, or the end", self._position, hint)
        return rule

    def _disjunction(self, depth: int) -> Rule:
        rules = [self._conjunction(depth)]
        while self._accept("or"):
            rules.append(self._conjunction(depth))
        return _join("or", rules)

    def _conjunction(self, depth: int) -> Rule:
        rules = [self._operand(depth)]
        while self._accept("and"):
            rules.append(self._operand(depth))
        return _join("and", rules)

    def _operand(self, depth: int) -> Rule:
        if depth > MAX_DEPTH:
            problem = f"it is nested deeper than the limit of {MAX_DEPTH}"
            raise RuleError(problem, self._skip_spaces())
        if self._accept("not"):
            return Not(self._operand(depth + 1))
        if self._accept("("):
            return self._rest_of_group(depth + 1)
        if self._take(_ANY):  # without a parenthesis, `any` is an ordinary name
            return AnyArch(self._rest_of_group(depth + 1))
        return self._term()

    def _rest_of_group(self, depth: int) -> Rule:
        rule = self._disjunction(depth)
        if not self._accept(")"):
            raise RuleError("expected )", self._position)
        return rule

    def _term(self) -> Term:
        position = self._skip_spaces()
        name = self._take(_NAME)
        if name is None or name.lower() in KEYWORDS:
            raise RuleError("expected a name, not, or (", position)
        if name.lower().startswith(("cpu.", "gpu.")):
            name = name.lower()
        return Term(name, self._comparisons(), position)

    def _comparisons(self) -> tuple[Comparison, ...]:
        operator = self._take(_OPERATOR)
        if operator is None:
            return ()
        comparisons = [self._comparison(operator)]
        while self._accept(","):
            operator = self._take(_OPERATOR)
            if operator is None:
                raise RuleError("expected a comparison such as <4 after the comma", self._position)
            comparisons.append(self._comparison(operator))
        return tuple(comparisons)

    def _comparison(self, operator: str) -> Comparison:
        position = self._skip_spaces()
        value = self._take(_VALUE)
        if value is None:
            raise RuleError(f"expected a version after {operator}", position)
        return Comparison(operator, value, position)

    def _skip_spaces(self) -> int:
        while self._text[self._position : self._position + 1].isspace():
            self._position += 1
        return self._position

    def _take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self._text, self._skip_spaces())
        if match is None:
            return None
        self._position = match.end()
        return match[0]

    def _accept(self, token: str) -> bool:
        """Takes a keyword, in either case, or one character."""
        name = _NAME.match(self._text, self._skip_spaces())
        found = self._text[self._position : self._position + 1]
        if name:
            found = name[0].lower()
        if found != token:
            return False
        self._position += len(token)
        return True
