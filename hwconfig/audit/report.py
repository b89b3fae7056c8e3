"""What one binary needs, held against a target."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..data.cpu import cpu_arch
from ..probe.resources import cores
from ..target import archs
from ..target.driver import cuda_name
from ..target.model import Target, vendor_of
from . import x86
from .elf import Elf
from .gpu_code import GpuCode, read_gpu_code
from .sources import Member


@dataclass
class Report:
    file: str
    machine: str | None = None
    variant: str | None = None
    cpu: dict[str, list[str]] = field(default_factory=dict)  # each feature used, by which functions
    gpu: dict[str, int] = field(default_factory=dict)  # each kind of code, in how many entries
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unexamined: list[str] = field(default_factory=list)


def examine(
    member: Member,
    target: Target,
    allowed: Collection[str],
    parts: Collection[str] = ("cpu", "gpu"),
    progress: Callable[[int], None] = lambda _: None,
) -> Report:
    report = Report(member.name, variant=member.promise.variant if member.promise else None)
    if member.file is None:
        report.unexamined.append("it is not an ELF file")
        return report
    elf = Elf(member.file, member.name)
    report.machine = elf.arch
    if elf.is_gpu_code:
        report.unexamined.append(
            "it is GPU code outside a host library, which its owner loads itself"
        )
        return report
    if cpu_arch(target.cpu.arch).elf != elf.machine:
        report.problems.append(f"it is for {elf.arch}, and the target is {target.cpu.arch}")
    if not elf.sections:
        report.unexamined.append("it has no table of sections, so its code cannot be found")
        return report
    if "cpu" in parts:
        _cpu(elf, member, target, allowed, report, progress)
    if "gpu" in parts:
        _gpu(read_gpu_code(elf), target, allowed, report)
    return report


def _cpu(
    elf: Elf,
    member: Member,
    target: Target,
    allowed: Collection[str],
    report: Report,
    progress: Callable[[int], None],
) -> None:
    table = cpu_arch(target.cpu.arch)
    have = frozenset(table.baseline) if target.cpu.features is None else target.cpu.features
    same_arch = table.elf == elf.machine
    if target.cpu.features is None and same_arch and not member.promise:
        report.notes.append(
            f"the target's CPU is {target.cpu.source}, so it is held to the baseline"
        )
    if member.promise and same_arch and (lacking := set(member.promise.features) - have):
        names = ", ".join(table.ordered(lacking))
        if any(have.issuperset(each.features) for each in member.siblings):
            report.notes.append(f"its loader passes over it on the target, which lacks {names}")
        elif member.promise == member.siblings[-1]:
            report.problems.append(f"no variant runs on the target: even this one needs {names}")
    if elf.arch != "x86_64":
        report.unexamined.append(f"its {elf.arch} instructions: only x86-64 is decoded")
        return
    if not x86.available():
        report.unexamined.append("its instructions: install hwconfig's `audit` extra (iced-x86)")
        return
    usage = x86.read_usage(elf, progress, cores())
    report.cpu = dict(sorted(usage.functions.items()))
    if usage.undecoded:
        report.unexamined.append(
            f"the rest of {usage.undecoded} functions, from where they hold data"
        )
    if usage.outside > max(4096, sum(s.size for s in elf.sections if s.is_code) // 8):
        report.unexamined.append(f"{usage.outside} bytes of code that belong to no known function")
    if member.promise:
        have, who = frozenset(member.promise.features), "its loader does not check for"
    elif same_arch:
        who = "the target lacks"
    else:
        return
    lacked = [name for name in report.cpu if name not in have and name not in allowed]
    for name in lacked:
        report.problems.append(f"it uses {name}, which {who}, in {some(report.cpu[name])}")
    if lacked:
        asks = (
            "It runs CPUID, so it may well"
            if usage.asks_cpu
            else "It runs no CPUID itself, but may"
        )
        report.notes.append(
            f"code behind a library's own run-time dispatch may be safe. {asks} have some; if so,"
            f" pass --allow {','.join(lacked)}"
        )


def some(names: list[str]) -> str:
    """A few functions, those with a short name first."""
    shown = sorted(names, key=lambda name: (name.startswith("0x"), len(name)))[:3]
    return ", ".join(shown) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _gpu(found: GpuCode, target: Target, allowed: Collection[str], report: Report) -> None:
    report.gpu = {code: found.entries[code] for code in found.code}
    report.unexamined += [each.value for each in found.unexamined]
    gpu, driver = target.gpu, target.driver.cuda
    if found.code and not gpu.archs:
        report.unexamined.append(f"whether its GPU code fits: {gpu.why or 'no GPU arch is stated'}")
    for arch in gpu.archs if found.code else ():
        if arch in allowed:
            continue

        def runs(codes: Collection[str], arch: str = arch) -> bool:
            # Only PTX says which toolkit wrote it, and that binds no machine code.
            real = [code for code in codes if not archs.is_ptx(code)]
            return archs.covers(real, arch) or archs.covers(codes, arch, found.toolkit, driver)

        if runs(found.code):
            if left := sum(count for group, count in found.groups.items() if not runs(group)):
                total = found.groups.total()
                report.notes.append(f"{left} of its {total} GPU modules have no code for {arch}")
        elif archs.covers(found.code, arch):
            report.problems.append(
                f"it serves {arch} only by PTX from CUDA {cuda_name(found.toolkit or 0)}, which the"
                f" target's driver for CUDA {cuda_name(driver or 0)} cannot compile"
            )
        elif not (found.unexamined and all(vendor_of(code) != gpu.vendor for code in found.code)):
            report.problems.append(
                f"it holds {', '.join(found.code)}, and none of that runs on {arch}"
            )
