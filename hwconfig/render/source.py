"""Taking parts out of our own Python source, by its syntax tree.

The rest stays as it is written: ast.unparse could give syntax that an older Python rejects.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

#: The text from one (line, column) to another. Lines count from 1.
_Span = tuple[tuple[int, int], tuple[int, int]]


def statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """The node, and each statement within it that can run."""
    yield node
    if _is_for_type_checkers(node):
        return
    for part in ("body", "orelse", "handlers", "finalbody"):
        for inner in getattr(node, part, ()):
            yield from statements_in(inner)


def without_annotations(lines: list[str], statement: ast.stmt) -> list[str]:
    """A file's lines, with none of a statement's annotations left for Python to evaluate.

    There are as many as before, since a line that is emptied stays.
    """
    spans: list[_Span] = []
    for node in statements_in(statement):
        if isinstance(node, ast.FunctionDef):
            spans += _signature_annotations(lines, node)
        elif isinstance(node, ast.AnnAssign) and node.value:
            spans.append((_end(node.target), _end(node.annotation)))
    return _cut(lines, spans)


def without_prose(source: str, tree: ast.Module) -> str:
    """A module less all that does not run. Its classes' fields keep their annotations."""
    lines = source.splitlines()
    spans: list[_Span] = []
    for node in statements_in(tree):
        if isinstance(node, ast.FunctionDef):
            spans += _signature_annotations(lines, node)
        if isinstance(node, ast.If) and _is_for_type_checkers(node):
            spans.append(((node.lineno, 0), _end(node)))
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
            may_go = len(node.body) > 1 or node is tree
            if may_go and ast.get_docstring(node, clean=False) is not None:
                spans.append(((node.body[0].lineno, 0), _end(node.body[0])))
    kept = (line for line in _cut(lines, spans) if line.strip() and line.lstrip()[0] != "#")
    return "".join(f"{line}\n" for line in kept)


def _is_for_type_checkers(node: ast.AST) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"


def _end(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _signature_annotations(lines: list[str], function: ast.FunctionDef) -> Iterator[_Span]:
    for argument in ast.iter_child_nodes(function.args):
        if isinstance(argument, ast.arg) and argument.annotation:
            after_name = (argument.lineno, argument.col_offset + len(argument.arg))
            yield after_name, _end(argument.annotation)
    returns = function.returns
    if returns:
        arrow = lines[returns.lineno - 1].rindex(" -> ", 0, returns.col_offset)
        yield (returns.lineno, arrow), _end(returns)


def _cut(lines: list[str], spans: list[_Span]) -> list[str]:
    lines = list(lines)
    for (first, start), (last, end) in sorted(spans, reverse=True):
        joined = lines[first - 1][:start] + lines[last - 1][end:]
        lines[first - 1 : last] = [joined, *[""] * (last - first)]
    return lines
