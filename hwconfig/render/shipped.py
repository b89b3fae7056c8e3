"""The copy of hwconfig's own code that an open package carries."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .source import statements_in, without_prose
from .templates import template

_LIBRARY = Path(__file__).parent.parent
_ENTRY = _LIBRARY / "adaptive/first_import.py"


@cache
def shipped_module(with_audit: bool) -> str:
    """The entry point and all that it imports. Only `runs.*` terms need the audit's readers."""
    sources = {}
    standard_modules: set[str] = set()
    pending = [_ENTRY]
    seen = {_LIBRARY / "__init__.py"}
    while pending:
        path = pending.pop()
        relative = path.relative_to(_LIBRARY)
        if path in seen or (relative.parts[0] == "audit" and not with_audit):
            continue
        seen.add(path)
        source = path.read_text(encoding="utf-8")
        tree = ast.parse(source)
        text = without_prose(source, tree)
        sources[relative.as_posix()] = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
        pending += [_LIBRARY / package / "__init__.py" for package in relative.parents]
        for statement in statements_in(tree):
            if isinstance(statement, ast.Import):
                standard_modules.update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom) and statement.level:
                pending += _files_of(statement, path)
            elif isinstance(statement, ast.ImportFrom):
                standard_modules.add(str(statement.module))
    return template(
        "_hwadaptive.py",
        sources=dict(sorted(sources.items())),
        standard_modules=sorted(standard_modules - {"__future__"}),
    )


def _files_of(statement: ast.ImportFrom, importer: Path) -> Iterator[Path]:
    """The modules that a relative import loads."""
    base = importer.parents[statement.level - 1].joinpath(*(statement.module or "").split("."))
    for module in (base, *(base / alias.name for alias in statement.names)):
        for candidate in (module / "__init__.py", module.with_suffix(".py")):
            if candidate.is_file():
                yield candidate
