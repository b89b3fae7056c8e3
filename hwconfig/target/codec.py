"""Frozen dataclasses to and from JSON. The field names and types are the stored format.

So a stored field is never renamed or given another meaning. A new field needs a default and the
metadata ADDED, and is left out of the JSON while it has that default. Unknown keys are ignored in a
record, but are errors in a profile, because people edit profiles.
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

#: Metadata for a field that format 1 did not have at first. It is left out at its default, so a
#: file that makes no use of it still opens in an earlier release.
ADDED = {"added": True}

T = TypeVar("T")

_KINDS = {str: "text", int: "a whole number", bool: "true or false"}


def dumps(value: object) -> str:
    return json.dumps({"format": FORMAT, **_encode(value)}, indent=2) + "\n"


def loads(kind: type[T], text: str, what: str, remedy: str, strict: bool = True) -> T:
    """Read a stored value. Lines around it, such as a pasted shell prompt, are passed over.

    Unless `strict`, so are keys that this release does not know.
    """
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
    if type(version) is float and version.is_integer():
        version = int(version)
    if type(version) is not int or version < 1:
        raise HwconfigError(f'{what} has no valid "format" number.', remedy)
    if version > FORMAT:
        raise HwconfigError(
            f"{what} has format {version}, and this hwconfig reads formats up to {FORMAT}.",
            "It was written by a newer hwconfig: upgrade this one.",
        )
    try:
        return typing.cast(T, _decode(kind, data, "", strict))
    except ValueError as error:
        raise HwconfigError(f"{what} is not valid: {error}", remedy) from None


def with_tuples(value: Any) -> Any:
    """A constant's value, from the lists that TOML and JSON give."""
    if isinstance(value, (list, tuple)):
        return tuple(with_tuples(item) for item in value)
    if isinstance(value, dict):
        return {key: with_tuples(item) for key, item in value.items()}
    return value


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {f.name: hints[f.name] for f in dataclasses.fields(kind) if not f.metadata.get("local")}


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return field.default


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return _encode_object(value)
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    return value


def _encode_object(value: Any) -> dict[str, Any]:
    stored = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if field.metadata.get("local"):
            continue
        if field.metadata.get("added") and item == _default(field):
            continue
        stored[field.name] = _encode(item)
    return stored


def _decode(kind: Any, data: Any, where: str, strict: bool) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:  # any JSON value, as it stands
        return data
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        if data is None:
            return None
        return _decode(arguments[0], data, where, strict)
    if origin in (tuple, frozenset):
        _expect(list, "a list", data, where)
        return origin(
            _decode(arguments[0], item, f"{where}[{n}]", strict) for n, item in enumerate(data)
        )
    if origin is dict:
        _expect(dict, "an object", data, where)
        return {
            key: _decode(arguments[1], item, f"{where}.{key}", strict) for key, item in data.items()
        }
    if dataclasses.is_dataclass(kind):
        return _decode_object(kind, data, where, strict)
    if kind is int and isinstance(data, float) and data.is_integer():
        return int(data)
    _expect(kind, _KINDS[kind], data, where)
    return data


def _decode_object(kind: Any, data: Any, where: str, strict: bool) -> Any:
    _expect(dict, "an object", data, where)
    fields = _fields(kind)
    prefix = f"{where}." if where else ""
    values = {}
    for key, item in data.items():
        if key in fields:
            values[key] = _decode(fields[key], item, prefix + key, strict)
        elif strict:
            hint = suggest(key, fields) or f"The keys here are {', '.join(fields)}."
            raise ValueError(f"{quoted(prefix + key)} is not a known key. {hint}")
    for field in dataclasses.fields(kind):
        if field.name not in values and _default(field) is dataclasses.MISSING:
            raise ValueError(f"{prefix}{field.name} is missing.")
    return kind(**values)


def _expect(kind: type, words: str, data: Any, where: str) -> None:
    if type(data) is not kind:
        raise ValueError(f"{where} is {quoted(data)}, and must be {words}.")
