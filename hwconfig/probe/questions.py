"""Evaluates a project's `has.` terms and probes in parallel child processes."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Mapping

from ..project.spec import Spec
from ..runtime.process import Child
from ..target.model import Answer, Overrides, Packages
from . import question_child
from .children import own_interpreter, script_arguments
from .packages.environment import Environment

TIME_LIMIT = 30.0  # seconds, for all that is asked at once

# Lists the packages whose import is waiting for this process. Importing one of them here would
# start the same questions again.
_WAITING = "HWCONFIG_WAITING_PACKAGES"


class Questions:
    """The children start at once. Other work can go on until `answers()` is called.

    `packages` are the target's; a `has.` term is asked only if `environment` holds that very
    package. Probes are run only if `probes_in` names the folder of the project's package.
    """

    def __init__(
        self,
        spec: Spec,
        stated: Overrides,
        packages: Packages,
        environment: Environment,
        environ: Mapping[str, str],
        probes_in: str = "",
    ) -> None:
        self.files: list[str] = []  # those that the answers came from
        self._python = environment.python
        if self._python == sys.executable:
            self._python = own_interpreter() or ""
        waiting = [*environ.get(_WAITING, "").split(), str(spec.package)]
        self._environ = {**environ, _WAITING: " ".join(waiting), "PYTHONDONTWRITEBYTECODE": "1"}
        self._request = {
            "path": list(map(os.path.abspath, environment.path)),
            "blocked": waiting,
            "package": spec.package,
            "folder": probes_in,
        }
        self.is_nested = len(waiting) > 1  # its answers lack the packages that wait for it
        self._obstacle = ""
        if not self._python:
            self._obstacle = "there is no Python interpreter to run it in"
        elif spec.package in waiting[:-1]:
            self._obstacle = "one of the package's own probes imported it"

        groups = _terms_by_package(spec, stated, packages.as_found or packages, environment)
        for name, probe in spec.probes.items():
            if probes_in and name not in stated.constants:
                groups.append({name: probe})
        self._start(groups)

    def answers(self) -> dict[str, Answer]:
        """Waits for the answers. They are keyed by term, or by the name of a probe's constant."""
        answers: dict[str, Answer] = {}
        crashed = self._collect(answers)
        if crashed:  # one module's crash must not cost the answers about the others
            self._start([{key: question} for key, question in crashed.items()])
            self._collect(answers)
        return dict(sorted(answers.items()))

    def _start(self, groups: list[dict[str, str]]) -> None:
        self._deadline = time.monotonic() + TIME_LIMIT
        self._children: list[tuple[dict[str, str], Child | None]] = []
        for questions in groups:
            request = json.dumps({**self._request, "questions": questions})
            command = [self._python, *script_arguments(question_child), request]
            child = None if self._obstacle else Child(command, self._environ)
            self._children.append((questions, child))

    def _collect(self, answers: dict[str, Answer]) -> dict[str, str]:
        """Adds to `answers`. Returns the questions that shared a child which crashed."""
        crashed = {}
        for questions, child in self._children:
            if child is None:
                answers.update(dict.fromkeys(questions, Answer(error=self._obstacle)))
                continue
            result = child.result(max(0.5, self._deadline - time.monotonic()))
            if report := result.report():
                answers.update({key: Answer(**each) for key, each in report["answers"].items()})
                self.files += report["files"]
            elif result.code is not None and len(questions) > 1:
                crashed.update(questions)
            else:
                failure = result.failure
                if time.monotonic() >= self._deadline and result.code is None:
                    failure = f"did not answer within {TIME_LIMIT:g} s"
                answers.update(dict.fromkeys(questions, Answer(error=f"Python {failure}")))
        return crashed


def _terms_by_package(
    spec: Spec, stated: Overrides, packages: Packages, environment: Environment
) -> list[dict[str, str]]:
    """One child imports a package once, for all the terms about it."""
    groups: dict[str, dict[str, str]] = {}
    for path in spec.attributes:
        top = path.partition(".")[0]
        package = packages.by_name[top]
        is_only_stated = package is stated.packages.get(top.lower())
        is_in_place = package.present and not package.pending and not is_only_stated
        if is_in_place and top in environment.modules:
            groups.setdefault(top, {})[f"has.{path}"] = path
    return list(groups.values())
