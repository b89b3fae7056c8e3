"""The files of hwconfig's own code that an adaptive package carries."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .templates import template

_LIBRARY = Path(__file__).parent.parent
_ENTRY = _LIBRARY / "adaptive/first_import.py"
_FOR_AUDIT = ("audit/", "verdicts/")
_FOR_QUESTIONS = ("probe/questions.py",)
# Our modules import one another only in this way. Parsing them all would take ten times as long.
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|[\w, ]+)", re.MULTILINE)


@cache
def carried_files(with_audit: bool, with_questions: bool) -> dict[str, str]:
    """The entry point and all that it imports, by path. Only `runs.*` terms need the audit."""
    left_out = (*(() if with_audit else _FOR_AUDIT), *(() if with_questions else _FOR_QUESTIONS))
    texts = {"__init__.py": template("_hwadaptive.py")}
    pending = [_ENTRY]
    while pending:
        path = pending.pop()
        relative = path.relative_to(_LIBRARY)
        if relative.as_posix() in texts or relative.as_posix().startswith(left_out):
            continue
        text = texts[relative.as_posix()] = path.read_text(encoding="utf-8")
        pending += [_LIBRARY / package / "__init__.py" for package in relative.parents]
        pending += _imported_files(text, path)
    return dict(sorted(texts.items()))


def _imported_files(text: str, importer: Path) -> Iterator[Path]:
    for dots, module, names in _RELATIVE_IMPORT.findall(text):
        base = importer.parents[len(dots) - 1].joinpath(*module.split("."))
        if not base.is_dir():
            yield base.with_suffix(".py")
            continue
        candidates = [base / "__init__.py"]
        for name in re.findall(r"\w+", names):
            candidates += [base / f"{name}.py", base / name / "__init__.py"]
        yield from filter(Path.is_file, candidates)
