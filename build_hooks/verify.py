"""After compiling: does each binary hold what the constants will say that it does?"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from hwconfig.audit.elf import is_elf, open_elf
from hwconfig.audit.gpu_code import read_gpu_code
from hwconfig.data.cpu import cpu_arch
from hwconfig.errors import HwconfigError
from hwconfig.plan.checks import stop_unless_waived
from hwconfig.plan.model import Plan
from hwconfig.target import archs


def verify(plan: Plan, name: str, path: Path) -> Iterator[str]:
    """Raises if not. Yields a note for a failure that is waived."""
    if not is_elf(path):
        return
    arch, build = plan.target.cpu.arch, plan.compiled.extensions[name]
    with open_elf(path, name) as elf:
        if cpu_arch(arch).elf not in (0, elf.machine):
            raise HwconfigError(
                f"{name} was compiled for {elf.arch}, and the target is {arch}.",
                "Check that the project's own build steps use the compiler in CC.",
            )
        found = read_gpu_code(elf).code if build.code else ()
    # An extension whose sources are not in view may rightly have no GPU code of its own.
    if not found and not plan.spec.extensions[name].vendors:
        return
    wanted = archs.in_order(map(archs.arch_of, build.code))
    missing = [each for each in wanted if not archs.covers(found, each)]
    if missing:
        yield stop_unless_waived(
            plan.target,
            "uncovered-arch",
            f"{name} should run on {', '.join(missing)}, but holds code for"
            f" {', '.join(found) or 'no GPU'}",
            "Something in the project's build sets its own archs: let it read hwconfig.cmake or"
            " `hwconfig flags nvcc`.",
        )
