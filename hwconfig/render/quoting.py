"""Values as literals of the languages that we generate, so that text always stays text."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

import jinja2

_WIDTH = 96


def python(value: object, indent: int = 0, used: int = 0) -> str:
    """A literal, broken over lines where it is long. `used` columns precede it on its line."""
    flat = _flat(value)
    if indent + used + len(flat) <= _WIDTH or not isinstance(value, (dict, tuple, frozenset)):
        return flat
    inner = indent + 4
    if isinstance(value, dict):
        keys = {key: f"{_flat(key)}: " for key in value}
        lines = [f"{keys[k]}{python(v, inner, len(keys[k]))}," for k, v in value.items()]
        opening, closing = "{", "}"
    elif isinstance(value, tuple):
        lines = [f"{python(item, inner)}," for item in value]
        opening, closing = "(", ")"
    else:
        lines = _fill([f"{_flat(item)}," for item in sorted(value)], _WIDTH - inner)
        opening, closing = "frozenset({", "})"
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
        return '"' + "".join("\\" + c if c == '"' else ascii(c)[1:-1] for c in value) + '"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flat(k)}: {_flat(v)}" for k, v in value.items()) + "}"
    if isinstance(value, (frozenset, set)):
        return f"frozenset({{{', '.join(map(_flat, sorted(value)))}}})" if value else "frozenset()"
    if isinstance(value, (tuple, list)):
        return "(" + ", ".join(map(_flat, value)) + ("," if len(value) == 1 else "") + ")"
    return repr(value)


def c(value: object) -> str:
    if isinstance(value, (int, float)):
        number = repr(value if isinstance(value, float) else int(value))
        return f"({number})" if value < 0 else number
    # Octal escapes have a fixed length; ? is escaped because of trigraphs.
    data = str(value).encode(errors="replace")
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data)
        + '"'
    )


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
    words = ("" if v is None else str(int(v) if isinstance(v, bool) else v) for v in _items(value))
    return shlex.quote(" ".join(words).replace("\0", ""))


def strict(environment: jinja2.Environment) -> jinja2.Environment:
    """Gives an environment these filters, and makes an undefined name an error."""
    environment.undefined = jinja2.StrictUndefined
    environment.keep_trailing_newline = True
    environment.filters.update(py=python, c=c, cmake=cmake, sh=shell)
    return environment
