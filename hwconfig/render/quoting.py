"""Values as literals of the languages that we generate, so that text always stays text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

_WIDTH = 96


def python(value: object, indent: int = 0, used: int = 0) -> str:
    """A literal, broken over lines where it is long. `used` columns precede it on its line."""
    if not isinstance(value, (dict, tuple, frozenset)) or not value:
        return _flat(value)
    # repr is far quicker than _flat, and about as long.
    if len(repr(value)) <= 2 * _WIDTH:
        flat = _flat(value)
        if indent + used + len(flat) <= _WIDTH:
            return flat
    inner = indent + 4
    lines = []
    if isinstance(value, dict):
        opening, closing = "{", "}"
        for key, item in value.items():
            start = f"{_flat(key)}: "
            lines.append(f"{start}{python(item, inner, len(start))},")
    elif isinstance(value, tuple):
        opening, closing = "(", ")"
        lines = [f"{python(item, inner)}," for item in value]
    else:
        opening, closing = "frozenset({", "})"
        lines = _fill([f"{_flat(item)}," for item in sorted(value)], _WIDTH - inner)
    return "\n".join([opening, *(" " * inner + line for line in lines), " " * indent + closing])


def _fill(words: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _flat(value: object) -> str:
    if isinstance(value, str):
        escaped = value.encode("unicode_escape").decode("ascii").replace('"', '\\"')
        return f'"{escaped}"'
    if isinstance(value, dict):
        pairs = [f"{_flat(key)}: {_flat(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, (frozenset, set)):
        if not value:
            return "frozenset()"
        return "frozenset({" + ", ".join(map(_flat, sorted(value))) + "})"
    if isinstance(value, (tuple, list)):
        if len(value) == 1:
            return f"({_flat(value[0])},)"
        return "(" + ", ".join(map(_flat, value)) + ")"
    return repr(value)


def c(value: object) -> str:
    if isinstance(value, (int, float)):
        number = repr(value if isinstance(value, float) else int(value))
        return f"({number})" if value < 0 else number
    # Octal escapes have a fixed length; ? is escaped because of trigraphs.
    text = ""
    for byte in str(value).encode(errors="replace"):
        if 32 <= byte < 127 and byte not in b'"\\?':
            text += chr(byte)
        else:
            text += f"\\{byte:03o}"
    return f'"{text}"'


def _items(value: object) -> Iterable[object]:
    if isinstance(value, (frozenset, set)):
        return sorted(value)
    return value if isinstance(value, (tuple, list)) else [value]


def cmake(value: object) -> str:
    """One quoted argument. A sequence becomes a list; None, an empty string."""

    def item(each: object) -> str:
        if isinstance(each, bool):
            return "ON" if each else "OFF"
        text = re.sub(r'([\\"$;@])', r"\\\1", "" if each is None else str(each))
        return text.replace("\n", "\\n").replace("\r", "\\r").replace("\0", "")

    return '"' + ";".join(map(item, _items(value))) + '"'


def shell(value: object) -> str:
    """One word. A sequence is joined by spaces; None is empty."""
    words = []
    for item in _items(value):
        if item is None:
            words.append("")
        elif isinstance(item, bool):
            words.append("1" if item else "0")
        else:
            words.append(str(item))
    return shlex.quote(" ".join(words).replace("\0", ""))


def strict(environment: jinja2.Environment) -> jinja2.Environment:
    """Gives an environment these filters, and makes an undefined name an error."""
    from jinja2 import StrictUndefined

    environment.undefined = StrictUndefined
    environment.keep_trailing_newline = True
    environment.filters.update(py=python, c=c, cmake=cmake, sh=shell)
    return environment
