"""What the steps of one build hand to each other."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field, replace

from hwconfig.builder.finished import Finished
from hwconfig.plan.checks import is_waiver
from hwconfig.plan.model import Binary, Plan
from hwconfig.project.spec import Spec
from hwconfig.target.frameworks import Torch

from .folders import Folders
from .jobs import Jobs
from .terminal import tell_person


@dataclass(frozen=True)
class Notes:
    """What the steps have to say. Any thread may add to it."""

    lines: set[str] = field(default_factory=set)
    left_out: set[str] = field(default_factory=set)  # flags of the project or of the environment

    def all(self) -> tuple[str, ...]:
        lines = set(self.lines)
        if self.left_out:
            flags = ", ".join(sorted(self.left_out))
            lines.add(f"left out {flags}, since the target decides the CPU and the GPU")
        return tuple(sorted(lines))


@dataclass(frozen=True)
class BuildContext:
    """All that is settled before the first compile."""

    plan: Plan
    folders: Folders
    jobs: Jobs
    notes: Notes
    common: Binary  # for code that any of the binaries may contain, such as a static library
    python_headers: tuple[str, ...]  # when cross-compiling: flags for the target's Python.h
    torch: Torch | None
    torch_users: frozenset[str]  # the extensions that are built against it


@dataclass
class BuildState:
    """What compiling leaves for the step that places the files."""

    spec: Spec
    plan: Plan | None
    unfrozen: str = ""  # why there is no plan
    notes: Notes = field(default_factory=Notes)
    built: Finished = field(default_factory=Finished)
    reported: bool = False

    def finished(self) -> Finished:
        return replace(self.built, notes=self.notes.all())

    def report(self, final: Plan, from_verifying: tuple[str, ...]) -> None:
        """Shows each note once: a warning at the terminal if there is one, the rest in the log."""
        if self.reported:
            return
        self.reported = True
        warnings = [*final.warnings, *from_verifying, *filter(is_waiver, final.notes)]
        project = self.spec.name or self.spec.package
        lines = [f"hwconfig: warning: {project}: {each}" for each in dict.fromkeys(warnings)]
        told = bool(lines) and tell_person(lines)
        for note in dict.fromkeys([*final.notes, *warnings]):
            if not (told and note in warnings):
                print(f"warning: build_hwconfig: {note}", file=sys.stderr)
