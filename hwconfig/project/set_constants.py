"""HWCONFIG_SET, with which a user sets a project's own constants."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from ..data.constants import Measure
from ..errors import quoted, suggest
from ..runtime.fit.distributions import normalize_name
from ..target.model import Answer, Overrides
from ..text import unquote
from .spec import Spec

_TRUTHS = {
    **dict.fromkeys(["true", "1", "yes", "on"], True),
    **dict.fromkeys(["false", "0", "no", "off"], False),
}
# A value may hold commas and spaces too, so an entry ends only where another begins.
_SEPARATOR = re.compile(r"[,;\s]+(?=[\w-]+\.[\w.-]+\s*=)")
_ENTRY = re.compile(r"([\w.-]+)\.(\w+)\s*=(.*)", re.DOTALL)


def with_set_constants(stated: Overrides, text: str, spec: Spec) -> tuple[Overrides, list[str]]:
    """`stated` with the entries that are meant for this project, and what is wrong with any."""
    own_names = {normalize_name(name) for name in (spec.package, spec.name) if name}
    constants, problems = dict(stated.constants), []
    text = text.strip()
    if not text[:1].isidentifier():  # cmd.exe and env files keep the quotes around a value
        text = unquote(text)
    for entry in filter(None, _SEPARATOR.split(text.strip(",; "))):
        match = _ENTRY.fullmatch(entry)
        if match is None:
            problems.append(f"{quoted(entry)} is not of the form PACKAGE.NAME=VALUE")
        elif normalize_name(match[1]) in own_names:
            name = match[2].upper()
            try:
                constants[name] = Answer(_value(name, match[3].strip(), spec))
            except ValueError as error:
                problems.append(str(error))
    return replace(stated, constants=constants), problems


def _value(name: str, text: str, spec: Spec) -> Any:
    if name not in spec.own_constants:
        known = ", ".join(spec.own_constants) or "none"
        hint = suggest(name, spec.own_constants).rstrip("?") or f"It has {known}"
        raise ValueError(f"{name} is not one of {spec.package}'s own constants ({hint})")
    cases = spec.values.get(name, ())
    if name in spec.constants or (cases and all(isinstance(c.value, bool) for c in cases)):
        if unquote(text).lower() not in _TRUTHS:
            raise ValueError(f"{name} takes true or false, and not {quoted(text)}")
        return _TRUTHS[unquote(text).lower()]
    if spec.measures.get(name) is Measure.TEXT:
        return unquote(text)
    value = _literal(text)
    if spec.measures.get(name) is Measure.NUMBER and type(value) not in (int, float):
        raise ValueError(f"{name} takes a number, and not {quoted(text)}")
    return value


def _literal(text: str) -> Any:
    """A word such as off, or JSON, or else the text itself."""
    if text.isalpha() and text.lower() in (*_TRUTHS, "none"):
        return _TRUTHS.get(text.lower())
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # no literal of Python's is infinite
    except (ValueError, RecursionError):
        return unquote(text)
    return value
