"""The keys of pyproject.toml's standard tables that hwconfig reads, each checked for its form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import HwconfigError, quoted
from .checked import KINDS


def check_tables(document: Mapping[str, Any]) -> None:
    system = _get(document, "build-system", dict)
    _strings(system, "build-system.requires")
    _get(system, "build-system.build-backend", str)
    _strings(system, "build-system.backend-path")

    project = _get(document, "project", dict)
    _get(project, "project.name", str)
    _strings(project, "project.dependencies")
    for name, extra in _get(project, "project.optional-dependencies", dict).items():
        _expect_strings(extra, f"project.optional-dependencies.{name}")

    tool = _get(document, "tool", dict)
    _check_setuptools(_get(tool, "tool.setuptools", dict))


def _check_setuptools(options: Mapping[str, Any]) -> None:
    key = "tool.setuptools"
    for name, folder in _get(options, f"{key}.package-dir", dict).items():
        _expect(folder, str, f'{key}.package-dir."{name}"')

    if isinstance(options.get("packages"), dict):
        find = _get(options["packages"], f"{key}.packages.find", dict)
        for name in ("where", "include", "exclude"):
            _strings(find, f"{key}.packages.find.{name}")
        _get(find, f"{key}.packages.find.namespaces", bool)
    else:
        _strings(options, f"{key}.packages")

    for index, module in enumerate(_get(options, f"{key}.ext-modules", list)):
        where = f"{key}.ext-modules[{index}]"
        _expect(module, dict, where)
        if not _get(module, f"{where}.name", str):
            raise HwconfigError(
                f"bad {where} (pyproject.toml): it has no name.", 'Add name = "package.module".'
            )
        _strings(module, f"{where}.sources")


def _get(table: Mapping[str, Any], key: str, kind: type) -> Any:
    """The value under the last part of `key`; an empty one if it is left out."""
    value = table.get(key.rpartition(".")[2], kind())
    _expect(value, kind, key)
    return value


def _strings(table: Mapping[str, Any], key: str) -> None:
    _expect_strings(_get(table, key, list), key)


def _expect_strings(value: Any, key: str) -> None:
    _expect(value, list, key)
    for index, item in enumerate(value):
        _expect(item, str, f"{key}[{index}]")


def _expect(value: Any, kind: type, key: str) -> None:
    if not isinstance(value, kind):
        raise HwconfigError(
            f"bad {key} (pyproject.toml): it is {quoted(value)}, and must be {KINDS[kind]}.",
            _remedy(value, kind, key),
        )


def _remedy(value: Any, kind: type, key: str) -> str:
    name = key.rpartition(".")[2]
    if kind is list and name == "ext-modules" and isinstance(value, dict):
        return f"Write [[{key}]], in double brackets."
    if kind is dict and isinstance(value, list) and value and isinstance(value[0], dict):
        return f"Write [{key}], in single brackets."
    if name == "package-dir" and isinstance(value, str):
        return f'Write package-dir = {{ "" = {quoted(value)} }}.'
    if kind is list and isinstance(value, str):
        return f"Write {name} = [{quoted(value)}]."
    return ""
