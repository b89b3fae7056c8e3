"""What the steps of one build hand to each other."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path

from hwconfig.plan.model import Plan
from hwconfig.project.spec import Spec
from hwconfig.target.frameworks import Torch
from hwconfig.wheel.finished import BuiltVariant, Finished


@dataclass
class BuildState:
    spec: Spec
    scratch: Path  # fresh for every build
    plan: Plan | None = None
    unfrozen: str = ""  # why there is no plan
    folder: Path = Path()  # HWCONFIG_DIR
    headers: list[str] | None = None  # when cross-compiling: the target's Python headers
    torch: Torch | None = None
    torch_users: frozenset[str] = frozenset()  # the extensions that are built against it
    notes: list[str] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)  # the project's or the environment's own flags
    # For each extension that was compiled: each variant's file, under the name setuptools gave it.
    binaries: dict[str, dict[str, Path]] = field(default_factory=dict)
    cpu_check: Path | None = None

    @property
    def decided(self) -> Plan:
        assert self.plan is not None
        return self.plan

    def finished(self) -> Finished:
        notes = list(self.notes)
        if self.dropped:
            flags = ", ".join(sorted(self.dropped))
            notes.append(f"left out {flags}, since the target decides the CPU and the GPU")
        return Finished(
            extensions={
                name: {variant: BuiltVariant(path) for variant, path in built.items()}
                for name, built in self.binaries.items()
            },
            cpu_check=self.cpu_check,
            torch=self.torch.version if self.torch else None,
            torch_users=self.torch_users,
            notes=tuple(notes),
        )

    def report(self, final: Plan) -> None:
        for note in final.notes:
            print(f"warning: build_hwconfig: {note}", file=sys.stderr)
