"""The fit check as a package runs it, in _hwcheck."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..schema import Machine, Needs, Place
from .finding import Finding, Topic
from .machine_checks import Check, machine_findings
from .observe import folder_of_package, observe


class FitCheck:
    """A package carries only the code that it can use, so the optional parts are passed in.

    `file` is the path of _hwcheck.
    """

    def __init__(
        self,
        file: str,
        needs: Needs,
        observers: Sequence[Callable[[Needs, Machine, str], None]],
        machine_checks: Sequence[Check],
        file_checks: Sequence[Callable[[Needs, Machine, Place], Iterable[Finding]]],
    ) -> None:
        self._file = os.path.abspath(file)
        self._needs, self._observers = needs, observers
        self._machine_checks, self._file_checks = machine_checks, file_checks

    def problems(self, strict: bool, ask_cuda: Callable[[], dict[str, Any]]) -> list[Finding]:
        needs, folder = self._needs, os.path.dirname(self._file)
        gpu = needs["gpu"]
        looks_for_gpu = gpu["present"] or ((strict or gpu["matters"]) and not gpu["ignored"])
        machine = observe(needs, ask_cuda if looks_for_gpu else None)
        for observer in self._observers:
            observer(needs, machine, folder)

        findings = machine_findings(needs, machine, self._machine_checks)
        if os.path.isfile(self._file):  # in a frozen application, the files are elsewhere
            place: Place = {
                "folder": folder,
                "environ": os.environ,
                "torch_folder": folder_of_package("torch"),
                "python": None,
            }
            for check in self._file_checks:
                findings += check(needs, machine, place)
        if strict:
            return [each for each in findings if each.fails or each.topic is Topic.LEFT_UNUSED]
        return [each for each in findings if each.fails]
