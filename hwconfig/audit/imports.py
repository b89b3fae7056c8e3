"""Reads a package's sources to find the modules that importing it would import.

Imports made by compiled code cannot be seen here. Only `doctor --run` finds those.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from pathlib import Path

# Only the top-level statements that can import are parsed. That is many times faster than parsing
# whole files, and copes with syntax that is newer than this Python.
_LONG_STRING = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'', re.DOTALL)
_STATEMENT = re.compile(
    r"^(?:import|from|try|if|with)\b.*(?:\n(?:[\s#)\]}]|(?:elif|else|except|finally)\b).*|\n(?=\n))*",
    re.MULTILINE,
)


class Need(IntEnum):
    OPTIONAL = 0  # the package goes on if this import fails
    CONDITIONAL = 1  # it is under an `if`
    CERTAIN = 2


def imported_modules(site: Path, packages: Collection[str]) -> dict[str, Need]:
    """Returns the imported modules, by dotted name.

    Only imports within `packages` are followed, and imports inside functions are ignored. Since
    `from a import b` may name a module, the result also holds names that are not modules.
    """
    found: dict[str, Need] = {}
    queue = [(name, Need.CERTAIN) for name in packages]
    while queue:
        name, need = queue.pop()
        if not name or found.get(name, -1) >= need:
            continue
        found[name] = need
        queue.append((name.rpartition(".")[0], need))
        if name.partition(".")[0] in packages:
            queue += [(each, min(need, how)) for each, how in _imports_of(site, name)]
    return found


def _imports_of(site: Path, module: str) -> Iterator[tuple[str, Need]]:
    parts = module.split(".")
    for path, package in (
        (site.joinpath(*parts, "__init__.py"), parts),
        (site.joinpath(*parts[:-1], f"{parts[-1]}.py"), parts[:-1]),
    ):
        try:
            source = path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            continue
        for statement in _STATEMENT.findall(_LONG_STRING.sub('""', source)):
            if "import" in statement:
                yield from _imports_in(_parsed(statement), package, Need.CERTAIN)
        return


def _parsed(statement: str) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as of an invalid escape in a string
        try:
            return ast.parse(statement).body
        except (SyntaxError, ValueError):
            return []


def _imports_in(
    statements: Iterable[ast.stmt], package: list[str], need: Need
) -> Iterator[tuple[str, Need]]:
    conditional = min(need, Need.CONDITIONAL)
    for node in statements:
        if isinstance(node, ast.Import):
            yield from ((alias.name, need) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            for alias in node.names:
                yield ".".join(filter(None, [*base, node.module, alias.name])), need
        elif isinstance(node, ast.If):
            if "TYPE_CHECKING" not in ast.unparse(node.test):
                yield from _imports_in(node.body, package, conditional)
            yield from _imports_in(node.orelse, package, conditional)
        elif isinstance(node, ast.With):
            suppresses = any("suppress" in ast.unparse(item) for item in node.items)
            yield from _imports_in(node.body, package, Need.OPTIONAL if suppresses else need)
        elif isinstance(node, ast.Try):
            tried = min([need, *map(_need_under, node.handlers)])
            yield from _imports_in(node.body + node.orelse, package, tried)
            for handler in node.handlers:
                yield from _imports_in(handler.body, package, conditional)


def _need_under(handler: ast.ExceptHandler) -> Need:
    if isinstance(handler.body[-1], ast.Raise):
        return Need.CERTAIN
    if handler.name or any(isinstance(node, ast.Raise) for node in ast.walk(handler)):
        return Need.CONDITIONAL  # it may raise the error, now or later
    return Need.OPTIONAL
