"""What a Python module defines, read from its source and never imported."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

# A top-level function with its indented lines. Parsing those would be most of the work.
_FUNCTION = re.compile(rb"^(def \w+)\(.*\n(?:[ \t)].*\n|\r?\n)*", re.MULTILINE)


def _emptied(function: re.Match[bytes]) -> bytes:
    for quotes in (b'"""', b"'''"):
        if function[0].count(quotes) % 2:  # the match ends inside a string
            return function[0]
    return function[1] + b"(): pass\n"


def _parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(_FUNCTION.sub(_emptied, source))
        except SyntaxError:  # a body has lines that are not indented
            return ast.parse(source)


def _statements(path: Path) -> Iterator[ast.stmt]:
    """Module-level statements, including those under `if` and `try`."""
    try:
        queue = _parse(path.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return
    while queue:
        statement = queue.pop(0)
        if isinstance(statement, (ast.If, ast.Try)):
            queue[:0] = [*statement.body, *statement.orelse]
        else:
            yield statement


def _assigned(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Assign):
        return [each.id for each in statement.targets if isinstance(each, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return []


def literals(path: Path) -> dict[str, object]:
    """The names that a file sets to plain constants."""
    values: dict[str, object] = {}
    for statement in _statements(path):
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Constant):
            values.update(dict.fromkeys(_assigned(statement), value.value))
    return values


def _module_file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    for path in (base / "__init__.py", base.with_suffix(".py")):
        if path.is_file():
            return path
    return None


def _imported_module(statement: ast.ImportFrom, package: tuple[str, ...]) -> str:
    """The absolute name of the module that a statement in `package` imports from."""
    parts: list[str] = []
    if statement.level:
        parts += package[: len(package) - statement.level + 1]
    if statement.module:
        parts.append(statement.module)
    return ".".join(parts)


def defined_names(root: Path, module: str, seen: frozenset[str] = frozenset()) -> set[str]:
    """The names in a module below `root`, following `import *`."""
    path = _module_file(root, module)
    if path is None or module in seen:
        return set()
    names = set()
    for statement in _statements(path):
        names.update(_assigned(statement))
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            names.add(statement.name)
        elif isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            source = _imported_module(statement, path.parent.relative_to(root).parts)
            names.update(defined_names(root, source, seen | {module}))
        elif isinstance(statement, ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in statement.names)
    return names
