"""Precedence: which facts are stated, which are asked of the machine, and which stay unknown.

The order is a flag or config setting, a HWCONFIG_* variable, a profile, an inherited list, and
last the probe. An inherited list is another tool's list of archs, such as TORCH_CUDA_ARCH_LIST,
which base images often preset.

Once a target, a CPU or a GPU is stated, the build is taken to be for another machine, and only
hardware that is set to `native` is probed. `native` and `none` do not count as stating.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Protocol

from ..data.cpu import cpu_arch
from ..errors import HwconfigError, quoted, suggest
from ..target import archs
from ..target.model import Cpu, Driver, Gpu, Overrides, Target


class BuildingMachine(Protocol):
    """The questions that may be put to the building machine."""

    @property
    def arch(self) -> str: ...

    @property
    def cross_arch(self) -> str | None: ...

    def cpu(self) -> Cpu: ...

    def gpu(self) -> tuple[Gpu, Driver]: ...


class _Origin(Enum):
    """Where the GPU's facts came from."""

    OVERRIDES = auto()
    INHERITED_LIST = auto()
    MACHINE = auto()


_UNSTATED_DRIVER = Driver(source="unknown: it is not stated")


def resolve(
    stated: Overrides, machine: BuildingMachine, look_for_gpu: bool, tolerant: bool
) -> Target:
    """The target's hardware. Unless `tolerant`, a GPU probe that cannot tell stops the build."""
    elsewhere = _why_for_another_machine(stated, machine)
    gpu, driver, origin = _gpu(stated, machine, elsewhere, look_for_gpu)
    if look_for_gpu:
        gpu = replace(gpu, notes=(*gpu.notes, *stated.ignored_lists))
    probed = set()
    if origin is _Origin.MACHINE:
        probed.add("gpu")
        if gpu.present is None and not tolerant:
            raise HwconfigError(
                f"cannot tell whether this machine has a GPU: {gpu.why}.",
                *(f"Note that {note}." for note in stated.ignored_lists),
                "State the GPU to build for, such as HWCONFIG_GPU=9.0 or HWCONFIG_GPU=h100,",
                "or set HWCONFIG_GPU=none to build without one.",
            )
    if origin is _Origin.INHERITED_LIST and not elsewhere:
        elsewhere = f"{gpu.source} states the GPU"
    if stated.cuda_driver:
        driver = replace(driver, cuda=stated.cuda_driver, source="HWCONFIG_CUDA_DRIVER")

    if stated.cpu:
        cpu = stated.cpu
    elif stated.native_cpu is not None:
        typed = quoted(",".join(["native", *stated.native_cpu]))
        cpu = edited(machine.cpu(), stated.native_cpu, f"{typed} (from HWCONFIG_CPU)")
    elif stated.profile:
        cpu = stated.profile.cpu
    elif elsewhere:
        cpu = Cpu(machine.cross_arch or machine.arch, source=f"unknown, since {elsewhere}")
    else:
        cpu = machine.cpu()
        probed.add("cpu")
    if machine.cross_arch not in (None, cpu.arch):
        raise HwconfigError(
            f"the CPU is {cpu.arch} (from {cpu.source}), but _PYTHON_HOST_PLATFORM says that this"
            f" build is for {machine.cross_arch}.",
            "Make them agree, or unset one.",
        )
    return Target(cpu, gpu, driver, stated=stated, probed=frozenset(probed), elsewhere=elsewhere)


def _why_for_another_machine(stated: Overrides, machine: BuildingMachine) -> str:
    """Why the build is for another machine; empty if it is for this one."""
    if stated.portable:
        return "HWCONFIG_TARGET is portable"
    if stated.profile:
        return "HWCONFIG_TARGET states the target"
    if stated.cpu:
        return "HWCONFIG_CPU states the CPU"
    if stated.gpu and stated.gpu.vendor:
        return "HWCONFIG_GPU states the GPU"
    if machine.cross_arch:
        return "_PYTHON_HOST_PLATFORM names another arch"
    return ""


def _gpu(
    stated: Overrides, machine: BuildingMachine, elsewhere: str, look_for_gpu: bool
) -> tuple[Gpu, Driver, _Origin]:
    if stated.native_gpu:
        return *machine.gpu(), _Origin.MACHINE
    if stated.profile:
        return stated.gpu or stated.profile.gpu, stated.profile.driver, _Origin.OVERRIDES
    if stated.gpu:
        return stated.gpu, _UNSTATED_DRIVER, _Origin.OVERRIDES
    if not look_for_gpu:
        unknown = Gpu(None, source="not looked for", why="the project sets gpu = false")
        return unknown, _UNSTATED_DRIVER, _Origin.OVERRIDES
    if elsewhere and stated.inherited:
        return stated.inherited[0], _UNSTATED_DRIVER, _Origin.INHERITED_LIST
    if elsewhere:
        why = f"{elsewhere}, so this machine was not asked"
        unknown = Gpu(None, source=f"unknown, since {elsewhere}", why=why)
        return unknown, _UNSTATED_DRIVER, _Origin.OVERRIDES

    found, driver = machine.gpu()
    listed = _list_that_applies(stated.inherited, found)
    if listed is None:
        return found, driver, _Origin.MACHINE
    uncovered = [arch for arch in found.archs if not archs.covers(listed.code, arch)]
    if found.archs and not uncovered:
        return _compiled_as(listed, found), driver, _Origin.MACHINE
    return _in_place_of(found, listed, uncovered), _UNSTATED_DRIVER, _Origin.INHERITED_LIST


def _list_that_applies(lists: tuple[Gpu, ...], found: Gpu) -> Gpu | None:
    """With a GPU of one vendor, a list for another says nothing about this build."""
    for listed in lists:
        if listed.vendor == found.vendor:
            return listed
    if lists and (found.vendor in (None, "apple") or archs.only_integrated(found.archs)):
        return lists[0]
    return None


def _compiled_as(listed: Gpu, found: Gpu) -> Gpu:
    note = f"{listed.source} decides what is compiled; the constants describe the GPU found"
    notes = (*found.notes, *listed.notes, note)
    return replace(found, code=listed.code, code_source=listed.source, loose=True, notes=notes)


def _in_place_of(found: Gpu, listed: Gpu, uncovered: list[str]) -> Gpu:
    start = f"{listed.source} counts as the stated GPU"
    if not uncovered:
        return replace(listed, notes=(*listed.notes, f"{start} ({found.why})"))
    note = f"{start} (it does not cover the {', '.join(uncovered)} found)"
    if archs.only_integrated(uncovered):  # nobody expects the build to run on those
        return replace(listed, notes=(*listed.notes, note))
    warning = f"{note}, so this build will not run on it; to build for it, set HWCONFIG_GPU=native"
    return replace(listed, notes=(*listed.notes, warning), warnings=(warning,))


def edited(cpu: Cpu, edits: Sequence[str], setting: str) -> Cpu:
    """Applies the +feature and -feature items that may follow a CPU in HWCONFIG_CPU.

    Adding a feature adds what it needs; removing one removes what needs it.
    `setting` is the value and where it came from, for errors.
    """
    if not edits:
        return cpu
    table = cpu_arch(cpu.arch)
    features = cpu.features
    if features is None:
        features = frozenset(table.baseline)
    for edit in edits:
        sign, typed = edit[0], edit[1:]
        if sign not in "+-":
            raise _bad_edit(setting, f"{quoted(edit)} must start with + or -")
        name = table.spelling(typed)
        if typed in features:
            name = typed
        if name is None:
            problem = f"{quoted(typed)} is not a feature of {cpu.arch}"
            raise _bad_edit(setting, problem, suggest(typed, table.known))
        if sign == "+":
            features |= table.closure([name])
        elif name in table.baseline:
            raise _bad_edit(setting, f"every {cpu.arch} CPU has {name}")
        else:
            features = table.consistent(features - {name})
    return replace(cpu, features=features, source=f"{cpu.source} ({','.join(edits)})")


def _bad_edit(setting: str, problem: str, hint: str = "") -> HwconfigError:
    forms = "It takes a CPU, then ,+feature or ,-feature."
    return HwconfigError(f"cannot use {setting}: {problem}.", hint, forms)
