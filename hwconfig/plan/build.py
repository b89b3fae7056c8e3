"""The first half of planning: what to compile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..project.spec import Spec
from ..target.model import Target
from ..target.toolchain import Toolchain
from .constants import plan_constants
from .cpu import CpuPlanner
from .extensions import ExtensionPlanner
from .gpu import plan_code
from .model import Compiled, Plan


def plan_build(
    target: Target,
    spec: Spec,
    toolchain: Toolchain,
    notes: Sequence[str] = (),
    toolkits_unknown: bool = False,
) -> Plan:
    """What to compile, and the constants if all of it compiles.

    `notes` are on the toolchain. `toolkits_unknown` says that no compiler was looked for.
    """
    target, code = plan_code(target, toolchain.nvcc)
    cpu = CpuPlanner(target, spec, toolchain.cc)
    compiled = Compiled(
        plain=cpu.plain(),
        variants=cpu.variants(),
        code=code,
        notes=tuple(notes),
        toolkits_unknown=toolkits_unknown,
    )
    if toolchain.nvcc:
        compiled = replace(compiled, toolkit=toolchain.nvcc.version)
    if toolchain.hipcc:
        compiled = replace(compiled, hip_toolkit=toolchain.hipcc.version)

    extensions = ExtensionPlanner(target, spec, compiled, cpu, toolchain.nvcc)
    builds = {name: extensions.build(name) for name in spec.extensions}
    compiled = replace(compiled, extensions=builds, notes=(*notes, *extensions.notes))
    plan = plan_constants(target, spec, toolchain, compiled)
    return replace(plan, stops=(*plan.stops, *extensions.stops, *cpu.stops()))
