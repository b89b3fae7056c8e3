"""The +feature and -feature items that may follow a CPU in HWCONFIG_CPU."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..data.cpu import cpu_arch
from ..errors import HwconfigError, quoted, suggest
from ..target.model import Cpu


def edited(cpu: Cpu, edits: Sequence[str], setting: str) -> Cpu:
    """Adding a feature adds what it needs; removing one removes what needs it.

    `setting` is the value and where it came from, for errors.
    """
    if not edits:
        return cpu
    table = cpu_arch(cpu.arch)
    features = cpu.features
    if features is None:
        features = frozenset(table.baseline)
    for edit in edits:
        sign, typed = edit[0], edit[1:]
        if sign not in "+-":
            raise _error(setting, f"{quoted(edit)} must start with + or -")
        name = table.spelling(typed)
        if typed in features:
            name = typed
        if name is None:
            problem = f"{quoted(typed)} is not a feature of {cpu.arch}"
            raise _error(setting, problem, suggest(typed, table.known))
        if sign == "+":
            features |= table.closure([name])
        elif name in table.baseline:
            raise _error(setting, f"every {cpu.arch} CPU has {name}")
        else:
            features = table.consistent(features - {name})
    return replace(cpu, features=features, source=f"{cpu.source} ({','.join(edits)})")


def _error(setting: str, problem: str, hint: str = "") -> HwconfigError:
    forms = "It takes a CPU, then ,+feature or ,-feature."
    return HwconfigError(f"cannot use {setting}: {problem}.", hint, forms)
