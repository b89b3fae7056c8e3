"""Answers `has.` terms, or runs one probe.

This file runs as a script in a child process. So it imports nothing from hwconfig, and must work on
any Python that a package can be installed into.
"""

from __future__ import annotations

import os
import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # our own modules must not hide the standard library's

import importlib
import json
import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LONGEST_VALUE = 2**16  # in characters of JSON
_ABSENT = object()


def _has(path: str, files: list[str]) -> bool:
    """Follows a dotted name. Each part is an attribute or a submodule of the part before it."""
    top, *names = path.split(".")
    found: Any = importlib.import_module(top)
    try:
        for length, name in enumerate(names, 1):
            found = _member(found, name, module=".".join([top, *names[:length]]))
            if found is _ABSENT:
                return False
        return True
    finally:
        # A change in an installed package shows in its metadata, and it may have many files.
        sources = [each for each in _files_of(top) if f"-packages{os.sep}" not in each]
        files += sources + [os.path.dirname(e) for e in sources if e.endswith("__init__.py")]


def _member(owner: Any, name: str, module: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        if getattr(error, "name", None) not in (None, name):  # a lazy import went wrong
            raise
    try:
        return importlib.import_module(module) if hasattr(owner, "__path__") else _ABSENT
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        return _ABSENT


def _files_of(package: str) -> list[str]:
    """The files of a package's modules that have been imported."""
    modules = [m for name, m in list(sys.modules.items()) if f"{name}.".startswith(f"{package}.")]
    files = [vars(each).get("__file__") for each in modules if isinstance(each, type(sys))]
    return [file for file in files if isinstance(file, str)]


def _run_probe(probe: str, package: str, folder: str, files: list[str]) -> Any:
    """Empty packages stand in for the real ones, so that no __init__.py runs."""
    module, _, function = probe.partition(":")
    folders = module[len(package) + 1 :].split(".")[:-1]
    for length in range(len(folders) + 1):
        empty = type(sys)(".".join([package, *folders[:length]]))
        empty.__path__ = [os.path.join(folder, *folders[:length])]
        sys.modules[empty.__name__] = empty
    sys.modules[f"{package}._hwconfig"] = None  # type: ignore[assignment]
    value = getattr(importlib.import_module(module), function)()
    files += _files_of(package)
    if not _is_plain(value):
        raise TypeError(f"it returned {value!r:.80}, which cannot be stored as a constant")
    text = json.dumps(value, ensure_ascii=False).encode()
    if len(text) > _LONGEST_VALUE:
        raise ValueError(f"its value is longer than the limit of {_LONGEST_VALUE} bytes")
    return json.loads(text)  # as plain types, and not their subclasses


def _is_plain(value: Any, depth: int = 20) -> bool:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str)


def _attempt(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    try:
        return {"value": function(*arguments)}
    except BaseException as error:
        text = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return {"error": text.encode(errors="replace").decode().rstrip(".:")}


def main(request: dict[str, Any]) -> None:
    # Imported code may print without limit, so only the report may write to the pipe.
    with os.fdopen(os.dup(1), "w") as report:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sys.path[:] = request["path"]
        del sys.argv[1:]
        for package in request["blocked"]:
            sys.modules[package] = None  # type: ignore[assignment]
        files: list[str] = []
        answers = {}
        for key, question in request["questions"].items():
            if ":" in question:
                where = (request["package"], request["folder"])
                answers[key] = _attempt(_run_probe, question, *where, files)
            else:
                answers[key] = _attempt(_has, question, files)
        report.write(f"\n{ {'answers': answers, 'files': files}!a}\n")
    os._exit(0)  # a package's threads and exit handlers may never end


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
