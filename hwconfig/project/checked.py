"""Reading one value of [tool.hwconfig], with an error that names its key."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import HwconfigError, quoted, suggest

ORIGIN = "pyproject.toml"
IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
DOTTED = rf"{IDENTIFIER}(?:\.{IDENTIFIER})*"

#: How a message names each type of value.
KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}


def bad_option(key: str, problem: str, *hints: str) -> HwconfigError:
    full_key = f"tool.hwconfig.{key}".rstrip(".")
    return HwconfigError(f"bad {full_key} ({ORIGIN}): {problem}.", *hints)


def expect(value: Any, kind: type, key: str) -> Any:
    if not isinstance(value, kind):
        raise bad_option(key, f"it is {quoted(value)}, and must be {KINDS[kind]}")
    return value


def table(value: Any, key: str, known: Sequence[str] | None = None) -> dict[str, Any]:
    """`known` lists the keys that it may have."""
    expect(value, dict, key)
    if known is not None:
        for name in value:
            one_of(name, known, key, "key")
    return dict(value)


def one_of(value: Any, known: Sequence[str], key: str, what: str) -> str:
    if expect(value, str, key) not in known:
        problem = f"{quoted(value)} is not a known {what}"
        raise bad_option(key, problem, suggest(value, known), f"Choose from {', '.join(known)}.")
    return str(value)


def optional_text(row: Mapping[str, Any], name: str, key: str) -> str | None:
    """`key` is that of the row."""
    if name not in row:
        return None
    return str(expect(row[name], str, f"{key}.{name}".lstrip(".")))


def matching(value: Any, key: str, pattern: str, what: str) -> str:
    """A name that has this form and is no keyword of Python's."""
    if not re.fullmatch(pattern, expect(value, str, key)) or keyword.iskeyword(value):
        raise bad_option(key, f"{quoted(value)} is not {what}")
    return str(value)
