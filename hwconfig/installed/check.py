"""Checking that a package works on this machine, or on a stated target.

`hwconfig check` runs the same fit check (runtime/fit/) as a package's `_hwruntime.check()`, and
adds the hints that need the planner. The package's own check reads no setting, and asks the CPU
and the driver in its own process. So only that check sees an emulator's CPU, and a driver that
crashes takes the process down with it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..pipeline import runtime_target
from ..plan.model import Plan
from ..plan.needs import as_machine, plan_needs
from ..probe.build_environment import BuildEnvironment
from ..probe.packages.interpreter import describe_interpreter
from ..project import layout
from ..runtime.fit.file_checks import (
    file_findings,
    library_findings,
    triton_finding,
    triton_findings,
)
from ..runtime.fit.finding import FREEZE, HINT, PROBLEM, Finding
from ..runtime.fit.machine_checks import MACHINE_CHECKS, machine_findings
from ..runtime.fit.triton_cache import triton_folder_faults
from ..runtime.schema import Machine, Needs, Place
from ..target.model import Overrides, Target
from .hints import difference, freeze_hints, rebuild_hints
from .package import Installed
from .remedies import with_commands


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding]
    unchecked: list[str]


def check(package: Installed, build_env: BuildEnvironment) -> CheckResult:
    frozen = package.written_plan
    found = _target(frozen, build_env)
    unchecked = list(_unchecked(frozen.target, found))
    if _gpu_is_unchecked(frozen.target, found):
        gpu = replace(frozen.target.gpu, members=frozen.target.gpu_machines())
        found = replace(found, gpu=gpu, probed=found.probed - {"gpu"})

    needs = plan_needs(frozen, package.record)
    machine = as_machine(found, needs)
    findings = [*_cut_short(package), *machine_findings(needs, machine, MACHINE_CHECKS)]
    if package.folder:
        findings += _on_disk(package.folder, needs, machine, found, build_env)
    if frozen.any_cpu or found.cpu.arch == frozen.target.cpu.arch:
        findings += rebuild_hints(frozen, found)
        if not package.record.open:
            reported = {finding.subject for finding in findings}
            hints = freeze_hints(frozen, found)
            findings += [each for each in hints if each.subject not in reported]
    return CheckResult(with_commands(findings, package, build_env.settings), unchecked)


def _target(frozen: Plan, build_env: BuildEnvironment) -> Target:
    # A package that the build was told to leave out stays left out.
    stated = frozen.target.stated.packages
    left_out = {name: package for name, package in stated.items() if not package.present}
    found = runtime_target(build_env, frozen.spec, Overrides(packages=left_out), tolerant=True)
    # A build for one vendor's GPU still runs where another vendor's is found first.
    vendor = frozen.target.gpu.vendor
    if vendor and found.gpu.vendor != vendor and "gpu" in found.probed:
        gpu, driver = build_env.host.gpu(preferred=vendor)
        if gpu.vendor == vendor:
            return replace(found, gpu=gpu, driver=driver)
    return found


def _gpu_is_unchecked(frozen: Target, found: Target) -> bool:
    """A GPU that the build needs, and that the probe cannot see, is a problem instead."""
    return found.gpu.present is None and not ("gpu" in found.probed and frozen.gpu.present)


def _unchecked(frozen: Target, found: Target) -> Iterator[str]:
    if found.cpu.features is None and found.cpu.arch == frozen.cpu.arch:
        yield f"the CPU: {found.cpu.source}"
    gpu = found.gpu
    if _gpu_is_unchecked(frozen, found):
        yield f"the GPU: {gpu.why}"
        gpu = frozen.gpu
    if gpu.vendor == "nvidia" and found.driver.cuda is None:
        yield "the driver: state it with --cuda-driver"
    if any(each.present is None for each in found.packages.by_name.values()):
        yield f"the packages: {found.packages.source}"


def _cut_short(package: Installed) -> Iterator[Finding]:
    fingerprint = package.record.fingerprint
    if str(package.written_constants.get("FINGERPRINT")) != fingerprint:
        why = "it differs from the record, as after a freeze that was cut short"
        yield difference(layout.CONSTANTS, fingerprint, why, FREEZE, kind=PROBLEM)


def _on_disk(
    folder: Path, needs: Needs, machine: Machine, found: Target, build_env: BuildEnvironment
) -> Iterator[Finding]:
    environment = build_env.python_environment(tuple(needs["packages"]))
    torch = found.packages.torch
    place: Place = {
        "folder": str(folder.absolute()),
        "environ": build_env.environ,
        "torch_folder": torch.folder if torch and torch.folder else None,
        "python": environment.python if environment else None,
    }
    yield from file_findings(needs, machine, place)
    if found.stated.profile or found.cpu.arch != build_env.host.arch:
        return  # that machine has libraries, a compiler and mounts of its own
    yield from library_findings(needs, machine, place)
    if not found.packages.triton:
        return
    if needs["uses_triton"] and found.gpu.present:
        python: Any = None
        if environment:
            python = describe_interpreter(environment.python, build_env.environ).report()
        yield from triton_findings(needs, machine, place, python)
    elif "cpu" in found.probed:
        for fault, remedy in triton_folder_faults(build_env.environ):
            yield triton_finding(HINT, fault, remedy)
