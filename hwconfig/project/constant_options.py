"""The tables `constants` and `defines`. An entry is a rule, a list of cases, or a probe."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..errors import quoted
from ..rules.values import Case
from .checked import DOTTED, IDENTIFIER, bad_option, matching, optional_text, table

_MAX_NESTING = 20
_EXAMPLE = '[{ value = 8, when = "gpu.sm>=9.0" }, { value = 4 }]'


def parse_constants(
    rows: Mapping[str, Any],
) -> tuple[dict[str, str], dict[str, tuple[Case, ...]], dict[str, str]]:
    """Those that are rules, those that have values, and those that are probes."""
    rules, values, probes = {}, {}, {}
    for name, definition in rows.items():
        matching(name, "constants", "[A-Z][A-Z0-9_]*", "an upper-case name, such as USE_TMA")
        key = f"constants.{name}"
        if name == "WHY":
            problem = "_hwconfig needs that name for the reasons behind the other constants"
            raise bad_option(key, problem, "Rename the constant.")
        if isinstance(definition, str):
            rules[name] = definition
        elif _is_list_of_tables(definition):
            values[name] = tuple(_case(row, f"{key}[{n}]") for n, row in enumerate(definition))
        elif isinstance(definition, dict) and definition.keys() - {"value", "when"}:
            probe = table(definition, key, ["probe"])["probe"]
            form = "of the form module:function"
            probes[name] = matching(probe, f"{key}.probe", f"{DOTTED}:{IDENTIFIER}", form)
        else:
            raise bad_option(
                key,
                f"it is {quoted(definition)}, and must be a rule, a list of cases or a probe",
                f'Write {name} = "gpu.sm>=9.0", or {name} = {_EXAMPLE}.',
                f"A value that is the same everywhere is one case: {name} = [{{ value = false }}].",
            )
    return rules, values, probes


def parse_defines(rows: Mapping[str, Any]) -> dict[str, tuple[Case, ...]]:
    """Besides the forms of a constant, a define may be a plain truth value or number."""
    defines: dict[str, tuple[Case, ...]] = {}
    for name, definition in rows.items():
        matching(name, "defines", r"[\w.:+-]+", "the name of an option")
        key = f"defines.{name}"
        if isinstance(definition, str):
            defines[name] = (Case(True, definition), Case(False, None))
            continue
        listed = definition if _is_list_of_tables(definition) else [{"value": definition}]
        defines[name] = tuple(_case(row, f"{key}[{n}]") for n, row in enumerate(listed))
        for case in defines[name]:
            if not isinstance(case.value, int | float | str):
                problem = f"{quoted(case.value)} is not true, false, a number or a string"
                raise bad_option(key, problem, f'Write a list as {name} = [{{ value = "a;b" }}].')
    return defines


def _is_list_of_tables(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) for item in value)


def _case(value: Any, key: str) -> Case:
    row = table(value, key, ["value", "when"])
    if "value" not in row:
        raise bad_option(key, "it has no value", f"Write, for example, {_EXAMPLE}.")
    _check_value(row["value"], f"{key}.value", depth=0)
    return Case(row["value"], optional_text(row, "when", key))


def _check_value(value: Any, key: str, depth: int) -> None:
    """A value must have a literal in Python, in JSON and, if it is a scalar, in C."""
    if depth > _MAX_NESTING:
        raise bad_option(key, f"it is nested deeper than the limit of {_MAX_NESTING}")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_value(item, key, depth + 1)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise bad_option(key, f"{value} is not a finite number", "Write it as a string.")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise bad_option(key, "it does not fit TOML's 64 bits", "Write it as a string.")
    elif not isinstance(value, str):
        raise bad_option(key, f"{value} is a date or a time", "Write it as a string.")
