"""Precedence: which facts are stated, which are asked of the machine, and which stay unknown."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from ..errors import HwconfigError
from . import archs
from .cpu import edited
from .model import Cpu, Driver, Gpu, Overrides, Target
from .settings import Setting


class Machine(Protocol):
    """The questions that may be put to the building machine."""

    @property
    def arch(self) -> str: ...

    @property
    def cross_arch(self) -> str | None: ...

    def cpu(self) -> Cpu: ...

    def gpu(self) -> tuple[Gpu, Driver]: ...


def resolve(stated: Overrides, machine: Machine, look_for_gpu: bool, tolerant: bool) -> Target:
    """The target's hardware. Unless `tolerant`, a GPU probe that cannot tell stops the build."""
    elsewhere = _elsewhere(stated, machine)
    gpu, driver, asked = _gpu(stated, machine, elsewhere, look_for_gpu)
    if asked and gpu.present is None and not tolerant:
        raise HwconfigError(
            f"cannot tell whether this machine has a GPU: {gpu.why}.",
            "State the GPU to build for, such as HWCONFIG_GPU=9.0 or HWCONFIG_GPU=h100,",
            "or set HWCONFIG_GPU=none to build without one.",
        )
    if not elsewhere and gpu.present and gpu.source == gpu.code_source:
        elsewhere = f"{gpu.source} states the GPU"
    if stated.cuda_driver:
        driver = replace(driver, cuda=stated.cuda_driver, source="HWCONFIG_CUDA_DRIVER")

    probed = {"gpu"} if asked else set()
    if stated.cpu:
        cpu = stated.cpu
    elif stated.native_cpu is not None:
        typed = Setting("cpu", ",".join(["native", *stated.native_cpu]), "HWCONFIG_CPU")
        cpu = edited(machine.cpu(), stated.native_cpu, typed)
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
    return Target(cpu, gpu, driver, stated=stated, probed=frozenset(probed))


def _elsewhere(stated: Overrides, machine: Machine) -> str:
    """Why the build counts as one for another machine; empty if it does not."""
    if stated.portable:
        return "HWCONFIG_TARGET is portable"
    if stated.profile:
        return "HWCONFIG_TARGET states the target"
    if stated.cpu:
        return "HWCONFIG_CPU states the CPU"
    if stated.gpu and stated.gpu.vendor:
        return "HWCONFIG_GPU states the GPU"
    return "_PYTHON_HOST_PLATFORM names another arch" if machine.cross_arch else ""


def _gpu(
    stated: Overrides, machine: Machine, elsewhere: str, look: bool
) -> tuple[Gpu, Driver, bool]:
    """The GPU, its driver, and whether they are this machine's."""
    if stated.native_gpu:
        return *machine.gpu(), True
    driver = stated.profile.driver if stated.profile else Driver(source="unknown: it is not stated")
    if stated.gpu:
        return stated.gpu, driver, False
    if stated.profile:
        return stated.profile.gpu, driver, False
    if not look:
        return Gpu(None, source="not looked for", why="the project sets gpu = false"), driver, False
    if elsewhere and stated.inherited:
        return stated.inherited[0], driver, False
    if elsewhere:
        why = f"{elsewhere}, so this machine was not asked"
        return Gpu(None, source=f"unknown, since {elsewhere}", why=why), driver, False

    found, found_driver = machine.gpu()
    # With a GPU of one vendor, a list for another says nothing about this build.
    lists = [each for each in stated.inherited if found.vendor in (None, each.vendor)]
    if not lists:
        return found, found_driver, True
    listed = lists[0]
    if found.archs and all(archs.covers(listed.code, arch) for arch in found.archs):
        note = f"{listed.source} decides what is compiled; the constants describe the GPU found"
        found = replace(found, code=listed.code, code_source=listed.source, loose=True)
        return replace(found, notes=(*found.notes, note)), found_driver, True
    seen = f"it does not cover the {', '.join(found.archs)} found" if found.archs else found.why
    note = f"{listed.source} counts as the stated GPU ({seen})"
    return replace(listed, notes=(note,)), driver, False
