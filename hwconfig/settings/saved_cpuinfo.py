"""/proc/cpuinfo or lscpu's output as people save it: wrapped, pasted, or in another language."""

from __future__ import annotations

import re
import unicodedata
from itertools import pairwise

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..runtime.cpu import Fields
from ..target.cpuinfo import cpu_from_fields
from ..target.model import Cpu
from .cpu_names import nearest_name

_FEATURE_LABELS = ("flags", "features")
_KNOWN_FEATURES = frozenset().union(*(arch.known for arch in CPU_ARCHS.values()))
_X86_VENDORS = ("GenuineIntel", "AuthenticAMD", "HygonGenuine", "CentaurHauls")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]{0,20}[mK]|\x00")  # grep colours what it matched
_FLAG_LINE = re.compile(r"[a-z0-9_\s]+")


def parse_saved_cpuinfo(text: str, source: str) -> Cpu | None:
    text = _TERMINAL_CODES.sub("", text)
    fields: Fields = {}
    for label, value in _entries(unicodedata.normalize("NFKC", text)):
        fields.setdefault(label, []).append(value)
    return cpu_from_fields(fields, source, nearest_name)


def _entries(text: str) -> list[tuple[str, str]]:
    """Each label with its value. lscpu wraps a long value at the terminal's edge."""
    entries: list[tuple[str, list[str]]] = []
    may_continue = False
    for line in text.split("\n"):
        label, colon, value = line.partition(":")
        if colon:
            entries.append((" ".join(label.lower().split()), [value.strip()]))
            may_continue = True
        elif may_continue and line.strip() and _FLAG_LINE.fullmatch(line[:400]):
            entries[-1][1].append(line.rstrip())
        else:
            may_continue = False
    is_translated = not any(label in _FEATURE_LABELS for label, _ in entries)
    found = []
    for label, lines in entries:
        if is_translated:
            label = _english_label(lines) or label
        if label in _FEATURE_LABELS:
            found.append((label, _unwrapped(lines)))
        else:
            found.append((label, lines[0]))
    return found


def _english_label(lines: list[str]) -> str | None:
    """lscpu translates its labels but not these values, so a value tells which field it is."""
    value = lines[0]
    if value in _X86_VENDORS:
        return "vendor id"
    if cpu_arch(value).name in CPU_ARCHS:
        return "architecture"
    if len(_KNOWN_FEATURES.intersection(" ".join(lines).split())) >= 2 and ";" not in value:
        return "flags"
    return None


def _unwrapped(lines: list[str]) -> str:
    """An older lscpu wraps even within a word."""
    if _is_cut_at_a_column(lines):
        indent = min(map(_indent, lines[1:]))
        width = max(map(len, lines[1:])) - indent
        rows = [lines[0], *(line[indent:] for line in lines[1:])]
        return "".join(row.ljust(width) for row in rows)
    words: list[str] = []
    for line in lines:
        following = line.split()
        if words and following and _is_split_word(words[-1], following[0]):
            words[-1] += following.pop(0)
        words += following
    return " ".join(words)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_cut_at_a_column(lines: list[str]) -> bool:
    """Whether all lines are full, and one starts with a space or in the middle of a feature."""
    if len(lines) < 3:
        return False
    indent = min(map(_indent, lines[1:]))
    widths = [len(lines[0]), *(len(line) - indent for line in lines[1:-1])]
    if max(widths) - min(widths) > 1:  # a line that ended in a space has lost it
        return False
    for before, line in pairwise(lines):
        if _indent(line) == indent + 1:
            return True
        if _is_split_word(before.rpartition(" ")[2], line.split()[0]):
            return True
    return False


def _is_split_word(start: str, rest: str) -> bool:
    if start in _KNOWN_FEATURES and rest in _KNOWN_FEATURES:
        return False
    return start + rest in _KNOWN_FEATURES
