"""Frozen dataclasses to and from JSON. The field names and types are the stored format.

So a stored field is never renamed or given another meaning, and a new one needs a default.
"""

from __future__ import annotations

import dataclasses
import json
import types
import typing
from functools import cache
from typing import Any, TypeVar

from ..errors import HwconfigError, quoted, suggest

FORMAT = 1

#: Metadata for a field that belongs to the building machine, such as a path, and is not stored.
LOCAL = {"local": True}

T = TypeVar("T")

_KINDS = {str: "text", int: "a whole number", bool: "true or false"}


def dumps(value: object) -> str:
    return json.dumps({"format": FORMAT, **_encode(value)}, indent=2) + "\n"


def loads(kind: type[T], text: str, what: str, remedy: str) -> T:
    """Read a stored value. Lines around it, such as a pasted shell prompt, are passed over."""
    lines = text.split("\n")
    first = next((n for n, line in enumerate(lines) if line.lstrip().startswith("{")), 0)
    body = "\n" * first + "\n".join(lines[first:]).replace("\u00a0", " ")
    try:
        data, end = json.JSONDecoder().raw_decode(body, len(body) - len(body.lstrip()))
    except (ValueError, RecursionError) as error:
        raise HwconfigError(f"{what} is not valid JSON: {error}.", remedy) from None
    if any(line.lstrip().startswith("{") for line in body[end:].split("\n")):
        raise HwconfigError(f"{what} holds more than one JSON value.", "Keep each in its own file.")
    version = data.pop("format", None) if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise HwconfigError(f'{what} has no valid "format" number.', remedy)
    if version > FORMAT:
        raise HwconfigError(
            f"{what} has format {version}, and this hwconfig reads formats up to {FORMAT}.",
            "It was written by a newer hwconfig: upgrade this one.",
        )
    try:
        return typing.cast(T, _decode(kind, data, ""))
    except ValueError as error:
        raise HwconfigError(f"{what} is not valid: {error}", remedy) from None


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {f.name: hints[f.name] for f in dataclasses.fields(kind) if not f.metadata.get("local")}


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        stored = (f.name for f in dataclasses.fields(value) if not f.metadata.get("local"))
        return {name: _encode(getattr(value, name)) for name in stored}
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    return value


def _decode(kind: Any, data: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        return None if data is None else _decode(arguments[0], data, where)
    if origin in (tuple, frozenset):
        _expect(list, "a list", data, where)
        return origin(_decode(arguments[0], item, f"{where}[{n}]") for n, item in enumerate(data))
    if origin is dict:
        _expect(dict, "an object", data, where)
        return {key: _decode(arguments[1], item, f"{where}.{key}") for key, item in data.items()}
    if dataclasses.is_dataclass(kind):
        return _decode_object(kind, data, where)
    if kind is int and isinstance(data, float) and data.is_integer():
        return int(data)
    _expect(kind, _KINDS[kind], data, where)
    return data


def _decode_object(kind: Any, data: Any, where: str) -> Any:
    _expect(dict, "an object", data, where)
    fields, prefix = _fields(kind), f"{where}." if where else ""
    for key in data:
        if key not in fields:
            hint = suggest(key, fields) or f"The keys here are {', '.join(fields)}."
            raise ValueError(f"{quoted(prefix + key)} is not a known key. {hint}")
    for field in dataclasses.fields(kind):
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in data:
            raise ValueError(f"{prefix}{field.name} is missing.")
    return kind(**{key: _decode(fields[key], item, prefix + key) for key, item in data.items()})


def _expect(kind: type, words: str, data: Any, where: str) -> None:
    if type(data) is not kind:
        raise ValueError(f"{where} is {quoted(data)}, and must be {words}.")
