"""The literal values in a setup.py. The file is parsed, and never run."""

from __future__ import annotations

import ast
import re
import warnings
from pathlib import Path
from typing import Any


class SetupScript:
    def __init__(self, project: Path) -> None:
        path = project / "setup.py"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # such as those for its invalid escapes
                self._nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (OSError, SyntaxError, ValueError, RecursionError):
            self._nodes = []

    def literal(self, keyword: str) -> Any:
        """An argument of setup(); None if it is left out or computed."""
        for node in self._nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "setup":
                for argument in node.keywords:
                    if argument.arg == keyword:
                        return _value_of(argument.value)
        return None

    def sets(self, keyword: str) -> bool:
        """Whether it passes this keyword to anything, or has it as a key."""
        for node in self._nodes:
            if isinstance(node, ast.keyword) and node.arg == keyword:
                return True
        return keyword in self._strings()

    def modules_in(self, package: str) -> set[str]:
        """The strings that could name a module inside a package."""
        pattern = re.compile(rf"{re.escape(package)}(\.\w+)+")
        return set(filter(pattern.fullmatch, self._strings()))

    def mentions(self, word: str) -> bool:
        """Whether it has the word as a string, give or take dots and underscores around it."""
        return any(each.strip("._") == word.strip("._") for each in self._strings())

    def _strings(self) -> set[str]:
        values = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return {value for value in values if isinstance(value, str)}


def _value_of(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
