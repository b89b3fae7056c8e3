"""Changing keys of a TOML file, and leaving every other byte of it as it is."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterable
from typing import Any

from .toml import tomllib


class UnusualFormError(Exception):
    """The table is written inline or with dotted keys, so its text cannot be edited."""


class TomlEditor:
    """Each edit is made in the text, which is then parsed to see that it means what it should."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.document = tomllib.loads(text)
        self._newline = usual_newline(text)

    def table(self, name: str) -> dict[str, Any]:
        """A table by its dotted name; an empty one if it is missing."""
        return _table(copy.deepcopy(self.document), name)

    def set(self, table: str, key: str, value: Any) -> None:
        if self.table(table).get(key) == value:
            return
        text = self._with_header(table)
        start = _value_start(text, table, key)
        if start is None:
            position = _body(text, table)[0]
            line = f"{key} = {self._literal(value)}{self._newline}"
            text = text[:position] + line + text[position:]
        else:
            text = text[:start] + self._literal(value) + text[_value_end(text, start) :]
        self._accept(text, table, key, value)

    def prepend(self, table: str, key: str, item: Any) -> None:
        """Put an item first in an array, and keep the array's comments and layout."""
        items = self.table(table).get(key)
        if not items:
            self.set(table, key, [item])
            return
        start = _value_start(self.text, table, key)
        if start is None or not isinstance(items, list):
            raise UnusualFormError
        before, after = self.text[: start + 1], self.text[start + 1 :]
        line_end = re.match(r"([ \t]*(?:#.*)?\r?\n)([ \t]*)", after)
        if line_end:
            line = f"{line_end[2] or '  '}{_inline(item)},{self._newline}"
            text = before + line_end[1] + line + after[line_end.end(1) :]
        else:
            text = f"{before}{_inline(item)}, {after}"
        self._accept(text, table, key, [item, *items])

    def replace_item(self, table: str, key: str, old: str, new: str) -> None:
        """Replace a string in an array, and keep the array's comments and layout."""
        start = _value_start(self.text, table, key)
        if start is None:
            raise UnusualFormError
        written = re.compile(rf"""(?<=["']){re.escape(old)}(?=["'])""")
        text = self.text[:start] + written.sub(lambda _: new, self.text[start:], count=1)
        items = [new if item == old else item for item in self.table(table)[key]]
        self._accept(text, table, key, items)

    def _with_header(self, table: str) -> str:
        text = self.text
        if text and not text.endswith("\n"):
            text += self._newline
        if _header(text, table):
            return text
        if text:
            text += self._newline
        return f"{text}[{table}]{self._newline}"

    def _literal(self, value: Any) -> str:
        if not isinstance(value, list) or len(value) < 2:
            return _inline(value)
        return self._newline.join(["[", *(f"  {_inline(item)}," for item in value), "]"])

    def _accept(self, text: str, table: str, key: str, value: Any) -> None:
        wanted = copy.deepcopy(self.document)
        _table(wanted, table)[key] = value
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            raise UnusualFormError from None
        if document != wanted:
            raise UnusualFormError
        self.text, self.document = text, document


def usual_newline(text: str) -> str:
    """The line end that most of the text's lines have."""
    if 2 * text.count("\r\n") > text.count("\n"):
        return "\r\n"
    return "\n"


def _table(document: dict[str, Any], name: str) -> dict[str, Any]:
    for part in name.split("."):
        document = document.setdefault(part, {})
        if not isinstance(document, dict):
            raise UnusualFormError
    return document


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {_inline(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _key_pattern(parts: Iterable[str]) -> str:
    return r"\.".join(rf"""[ \t]*["']?{re.escape(part)}["']?[ \t]*""" for part in parts)


def _header(text: str, table: str) -> re.Match[str] | None:
    return re.search(rf"^[ \t]*\[{_key_pattern(table.split('.'))}\].*\n", text, re.MULTILINE)


def _body(text: str, table: str) -> tuple[int, int]:
    """Where a table's lines start and end."""
    header = _header(text, table)
    if header is None:
        raise UnusualFormError
    any_header = re.compile(r"^[ \t]*\[[^\n,]*\][ \t]*(#.*)?\r?$", re.MULTILINE)
    following = any_header.search(text, header.end())
    if following is None:
        return header.end(), len(text)
    return header.end(), following.start()


def _value_start(text: str, table: str, key: str) -> int | None:
    assignment = re.compile(rf"^{_key_pattern([key])}=[ \t]*", re.MULTILINE)
    match = assignment.search(text, *_body(text, table))
    return match.end() if match else None


def _value_end(text: str, start: int) -> int:
    """The end of a string or an array: the first closing mark up to which it parses."""
    for mark in re.compile(r"""["']+|\]""").finditer(text, start):
        try:
            tomllib.loads(f"value = {text[start : mark.end()]}")
        except tomllib.TOMLDecodeError:
            continue
        return mark.end()
    raise UnusualFormError
