"""Planning a built package again, for `freeze` and for an adaptive package's first import.

At import, a build's setting stays in force if it describes one machine: one GPU or `none`, a CPU,
one profile, a driver, or packages. Several archs, a fleet, and the archs of a portable build only
chose what to compile, so they are dropped. Build settings in the importer's environment, such as
HWCONFIG_GPU, are not read.

An import gives the constants that `freeze` would write on the same machine, except for CPU_NAME,
SOURCES, NOTES and FINGERPRINT. Also, if the build stated a GPU, `freeze` leaves the CPU unknown,
because it may be running on an image's builder.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace

from ..errors import HwconfigError
from ..plan import plan_build, plan_constants
from ..plan.model import Plan
from ..plan.record import Record
from ..project.spec import Spec
from ..target.model import Cpu, Overrides, Target
from ..target.toolchain import Compiler

ASSUME_GPU = "HWCONFIG_ASSUME_GPU"


def lasting_overrides(record: Record) -> Overrides:
    """The build's settings that still apply on the machine where the package runs."""
    if record.target is None:
        return Overrides()
    if record.open:
        return overrides_kept_at_import(record.target.stated, record.spec)
    return record.target.stated


def overrides_kept_at_import(stated: Overrides, spec: Spec) -> Overrides:
    """The settings that describe the user's machine. The others only chose what to compile."""
    profile = None if stated.fleet else stated.profile
    gpu = stated.gpu
    if gpu and gpu.archs and (len(gpu.archs) > 1 or stated.portable or gpu.loose):
        gpu = None
    some_were_dropped = stated.portable or stated.fleet or gpu is not stated.gpu
    native_cpu = stated.native_cpu
    if gpu and some_were_dropped and native_cpu is None and not stated.cpu and not profile:
        native_cpu = ()
    return replace(
        stated,
        portable=False,
        fleet=False,
        profile=profile,
        native_cpu=native_cpu,
        gpu=gpu,
        # With a CPU stated, the GPU would otherwise stay unknown.
        native_gpu=stated.native_gpu or bool(stated.cpu and spec.gpu and not gpu and not profile),
        inherited=(),
    )


def overrides_at_import(record: Record, environ: Mapping[str, str]) -> tuple[Overrides, list[str]]:
    """The build's settings plus HWCONFIG_ASSUME_GPU and HWCONFIG_SET, and any errors in those."""
    stated, problems = lasting_overrides(record), []
    if record.spec.gpu and (value := environ.get(ASSUME_GPU, "").strip()):
        from ..settings.gpu_setting import with_gpu  # it loads the tables of products
        from ..settings.variables import Setting

        try:
            stated = with_gpu(stated, Setting("gpu", value, ASSUME_GPU), ASSUME_GPU)
        except HwconfigError as error:
            problems.append(error.args[0])
    if text := environ.get("HWCONFIG_SET"):
        from ..project.set_constants import with_set_constants

        stated, wrong = with_set_constants(stated, text, record.spec)
        problems += [f"HWCONFIG_SET has a bad entry: {each}." for each in wrong]
    if stated.gpu:  # all of its GPUs are in this one machine
        stated = replace(stated, gpu=replace(stated.gpu, members=(stated.gpu.archs,)))
    if stated.gpu and not (stated.cpu or stated.profile):  # an import still probes the CPU
        stated = replace(stated, native_cpu=stated.native_cpu or ())
    return stated, problems


def plan_here(record: Record, target: Target) -> Plan:
    """The plan of an adaptive package, on the machine that imports it."""
    if target.gpu.masked:  # a build cannot tell what it hides, but this process has no GPU
        target = replace(target, gpu=replace(target.gpu, present=False))
    return replan(record, record.spec, target)


def replan(record: Record, spec: Spec, target: Target) -> Plan:
    """The final plan for `target`, which leaves nothing to a later import."""
    return replace(_replan(record, replace(spec, adaptive=False), target), spec=spec)


def _replan(record: Record, spec: Spec, target: Target) -> Plan:
    """Compiled code stays as it is. A package with none is planned afresh, with no compiler."""
    if spec.extensions and record.compiled:
        return plan_constants(target, spec, record.toolchain, record.compiled)
    toolchain = record.toolchain
    compiler = toolchain.cc
    if sys.platform == "win32":  # an `any` wheel may have been built on another system
        toolchain = replace(toolchain, cc=Compiler("msvc", arch=target.cpu.arch))
    elif record.target and compiler:
        built_for = record.target.cpu
        if built_for.arch != target.cpu.arch or compiler.kind == "msvc":
            toolchain = replace(toolchain, cc=None)
        elif not _tuned_alike(built_for, target.cpu, record.spec):
            toolchain = replace(toolchain, cc=replace(compiler, tune=None))
    return plan_build(target, spec, toolchain)


def _tuned_alike(before: Cpu, now: Cpu, spec: Spec) -> bool:
    if spec.adaptive:  # at first import, CPUs have no names
        return before.features == now.features
    return before.name == now.name
