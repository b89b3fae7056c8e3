"""What the steps of one build hand to each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from hwconfig.plan.model import Plan
from hwconfig.project.spec import Spec
from hwconfig.target.frameworks import Torch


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
