"""Copying definitions from runtime/ into a generated module, which must stand alone."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_LIBRARY = Path(__file__).parent.parent
# Annotations are dropped, so the types that only they name are not copied.
_NOT_RUN = {"annotation", "returns", "ctx"}
#: The text from one (line, column) to another. Lines count from 1.
_Span = tuple[tuple[int, int], tuple[int, int]]


@dataclass
class _Module:
    lines: list[str]
    # Each name's definition, in the file's order. One statement may define several.
    definitions: dict[str, ast.stmt] = field(default_factory=dict)
    siblings: dict[str, str] = field(default_factory=dict)  # the module that a name comes from
    imports: dict[str, str] = field(default_factory=dict)  # the statement that imports a name


def inline(module: str, only: Sequence[str], enclosed: bool = False) -> str:
    """The source of some of a module's definitions, with all that they use, imports first.

    `enclosed` is for code that goes inside a function, in a module whose own names may hide
    builtins. It gets those builtins as local names.
    """
    return _inline(tuple((name, module) for name in only), enclosed)


def inline_all(definitions: Mapping[str, str]) -> str:
    """The same for names from several modules, each given with its module."""
    return _inline(tuple(definitions.items()), enclosed=False)


@cache
def _inline(wanted: tuple[tuple[str, str], ...], enclosed: bool) -> str:
    copied: dict[ast.stmt, str] = {}
    imports: set[str] = set()
    others: set[str] = set()
    seen: set[tuple[str, str]] = set()

    def take(source: str, name: str) -> None:
        if (source, name) in seen:
            return
        seen.add((source, name))
        parsed = _parse(source)
        if name in parsed.siblings:
            take(parsed.siblings[name], name)
        elif name in parsed.imports:
            imports.add(parsed.imports[name])
        elif name in parsed.definitions:
            statement = parsed.definitions[name]
            for used in _names_in(statement):
                take(source, used)
            is_triton = source.startswith("runtime.math.")  # Triton reads a kernel's annotations
            copied[statement] = _text(parsed.lines, statement, strip_annotations=not is_triton)
        else:
            others.add(name)

    for name, below_runtime in wanted:
        module = f"runtime.{below_runtime}"
        if name not in _parse(module).definitions | _parse(module).siblings:
            raise LookupError(f"{module} does not define {name}")
        take(module, name)
    header = sorted(imports, key=lambda line: (line.startswith("from"), line))
    used_builtins = sorted(name for name in others if name in vars(builtins) and name[0] != "_")
    if enclosed and used_builtins:
        header.append(f"from builtins import {', '.join(used_builtins)}")
    gap = "\n\n" if enclosed else "\n\n\n"
    return gap.join(filter(None, ["\n".join(header), *copied.values()]))


@cache
def _parse(name: str) -> _Module:
    source = _LIBRARY.joinpath(*name.split(".")).with_suffix(".py").read_text(encoding="utf-8")
    module = _Module(source.splitlines())
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            parents = name.split(".")[: -statement.level]
            for alias in statement.names:
                module.siblings[alias.name] = ".".join([*parents, str(statement.module)])
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            for alias in statement.names:
                bound = alias.asname or alias.name.partition(".")[0]
                start = ast.unparse(statement).rpartition("import ")[0]
                module.imports[bound] = f"{start}import {ast.unparse(alias)}"
        elif isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            module.definitions[statement.name] = statement
        elif isinstance(statement, ast.Assign):
            for target in statement.targets:
                module.definitions.update(dict.fromkeys(_names_in(target), statement))
        elif isinstance(statement, ast.AnnAssign):
            module.definitions[ast.unparse(statement.target)] = statement
    return module


@cache
def _names_in(node: ast.AST) -> list[str]:
    """The names that code needs in order to run. This is faster than ast.walk."""
    names: dict[str, None] = {}
    pending: list[Any] = [node]
    for each in pending:
        kind = type(each)
        if kind is ast.Name:
            names[each.id] = None
        elif kind is list:
            pending += each
        elif kind is ast.ClassDef:  # its fields keep their annotations
            pending += [each.bases, each.decorator_list, each.body]
            pending += [item.annotation for item in each.body if isinstance(item, ast.AnnAssign)]
        elif kind is not ast.Constant and isinstance(each, ast.AST):
            pending += [getattr(each, part) for part in each._fields if part not in _NOT_RUN]
    return list(names)


def _text(lines: list[str], statement: ast.stmt, strip_annotations: bool) -> str:
    """A statement as it is written, with its decorators and the comment above it."""
    decorators = getattr(statement, "decorator_list", ())
    first = min(each.lineno for each in [statement, *decorators]) - 1
    while first and lines[first - 1].startswith("#"):
        first -= 1
    if strip_annotations:
        lines = _without_annotations(lines, statement)
    return "\n".join(lines[first : statement.end_lineno])


def _without_annotations(lines: list[str], statement: ast.stmt) -> list[str]:
    """A file's lines, less a statement's annotations. Those of a class's fields stay.

    The rest stays as it is written, since ast.unparse could give syntax that an older Python
    rejects. There are as many lines as before, since one that is emptied stays.
    """
    lines = list(lines)
    for (first, start), (last, end) in sorted(_annotations(lines, statement), reverse=True):
        joined = lines[first - 1][:start] + lines[last - 1][end:]
        lines[first - 1 : last] = [joined, *[""] * (last - first)]
    return lines


def _annotations(lines: list[str], node: ast.AST) -> Iterator[_Span]:
    if isinstance(node, ast.AnnAssign) and node.value:
        yield _end(node.target), _end(node.annotation)
    if isinstance(node, ast.FunctionDef):
        for argument in ast.iter_child_nodes(node.args):
            if isinstance(argument, ast.arg) and argument.annotation:
                after_name = (argument.lineno, argument.col_offset + len(argument.arg))
                line, end = _end(argument.annotation)
                yield after_name, (line, end)
                if lines[line - 1].startswith(" = ", end):  # a default, which now needs no spaces
                    yield from [((line, at), (line, at + 1)) for at in (end, end + 2)]
        if returns := node.returns:
            arrow = lines[returns.lineno - 1].rindex(" -> ", 0, returns.col_offset)
            yield (returns.lineno, arrow), _end(returns)
    for part in ("body", "orelse", "handlers", "finalbody"):
        for inner in getattr(node, part, ()):
            if not (isinstance(node, ast.ClassDef) and isinstance(inner, ast.AnnAssign)):
                yield from _annotations(lines, inner)


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
