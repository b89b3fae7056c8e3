"""Does a binary hold the code that the constants will say that it does?"""

from __future__ import annotations

from ...binaries.gpu_code import read_gpu_code
from ...data.cpu import cpu_arch
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Plan
from ...target import archs
from .binary import BinaryFile


def check_cpu_arch(plan: Plan, binary: BinaryFile) -> None:
    if not binary.is_elf:
        return
    arch = plan.target.cpu.arch
    with binary.open() as elf:
        if cpu_arch(arch).elf not in (0, elf.machine):
            raise HwconfigError(
                f"{binary.label} was compiled for {elf.arch}, and the target is {arch}.",
                "Check that the project's own build steps use the compiler in CC.",
            )


def check_gpu_archs(plan: Plan, name: str, binary: BinaryFile) -> list[str]:
    """The `uncovered-arch` check. Raises, or returns notes."""
    planned = plan.compiled.extensions[name].code
    if not planned or not binary.is_elf:
        return []
    with binary.open() as elf:
        found = read_gpu_code(elf)
    wanted = archs.in_order(map(archs.arch_of, planned))
    toolkit = plan.compiled.toolkit
    missing = ", ".join(arch for arch in wanted if not archs.covers(found.code, arch, toolkit))
    if not missing:
        return []
    if found.unexamined:
        kinds = "; ".join(each.value for each in found.unexamined)
        return [f"{name} was not examined for {missing}: it holds {kinds}"]
    # An extension whose sources are not in view may rightly have no GPU code of its own.
    if not found.code and not plan.spec.extensions[name].vendors:
        return []
    note = stop_unless_waived(
        plan.target,
        "uncovered-arch",
        f"{name} should run on {missing}, but holds code for {', '.join(found.code) or 'no GPU'}",
        "Something in the project's build sets its own archs: let it read hwconfig.cmake or"
        " `hwconfig flags nvcc`.",
    )
    return [note]
