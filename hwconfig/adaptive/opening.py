"""Which constants an adaptive build leaves for the first import to decide.

Such a constant is called "open" here, and so is a package that has them (`Record.open`). The
build writes them as unknown, and the import replaces them with this machine's values.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ..data.constants import CONSTANTS
from ..plan import plan_constants
from ..plan.model import Plan
from ..rules.names import Kind, Reference, direct_references, own_reference
from ..target.model import Answer, Cpu, Driver, Gpu, Package, Packages, Target
from .replan import overrides_kept_at_import

_OPEN = "it is decided on the user's machine, at first import"
_SOURCE = "unknown until first import"

# Besides these, a constant that is worked out from the rules is open.
_COMPILED = ("CPU_VARIANTS", "GPU_TARGETS", "CFLAGS", "NVCC_FLAGS", "HIPCC_FLAGS")


def open_plan(plan: Plan) -> Plan:
    """The plan with the same compiled code, in which every open constant is unknown."""
    target, sources = plan.target, open_sources(plan)
    if "cpu" in sources:
        target = replace(target, cpu=Cpu(target.cpu.arch, source=_SOURCE))
    if "gpu" in sources:
        gpu = Gpu(None, source=_SOURCE, why=_OPEN, notes=target.gpu.notes)
        driver = Driver(cuda=target.stated.cuda_driver, source=_SOURCE)
        target = replace(target, gpu=gpu, driver=driver)
    if "packages" in sources:
        target = replace(target, packages=_open_packages(target))
    target = replace(target, answers=dict.fromkeys(target.answers, Answer(unasked=_OPEN)))
    return plan_constants(target, plan.spec, plan.toolchain, plan.compiled)


def open_constants(plan: Plan) -> set[str]:
    """The constants that may have another value on the user's machine."""
    sources = open_sources(plan)
    names = {name for name in CONSTANTS if _is_open_builtin(name, plan, sources)}
    for name, package in plan.spec.presence_constants.items():
        if _is_open(Reference(Kind.PACKAGE, package), plan, sources):
            names.add(name)

    @cache
    def depends_on_open(used: Reference) -> bool:
        below = direct_references(used, plan.spec)
        return _is_open(used, plan, sources) or any(map(depends_on_open, below))

    for name in plan.spec.own_constants:
        names.discard(name)
        if depends_on_open(own_reference(name, plan.spec)):
            names.add(name)
    return names


def open_sources(plan: Plan) -> set[str]:
    """The entries of SOURCES that the import must probe, because no setting fixes them."""
    stated = overrides_kept_at_import(plan.target.stated, plan.spec)
    sources = set()
    if not (stated.cpu or stated.profile):
        sources.add("cpu")
    if stated.native_gpu or (plan.spec.gpu and not (stated.gpu or stated.profile)):
        sources.update(["gpu", "driver"])
    if not (stated.profile and stated.profile.packages):
        sources.add("packages")
    return sources


def _open_packages(target: Target) -> Packages:
    by_name = {}
    for name in target.packages.by_name:
        by_name[name] = target.stated.packages.get(name.lower(), Package(None, why=_OPEN))
    return Packages(by_name, source=_SOURCE)


def _is_open_builtin(name: str, plan: Plan, sources: set[str]) -> bool:
    row = CONSTANTS[name]
    if name in _COMPILED:  # with nothing compiled, they follow the machine
        return not plan.spec.extensions and row.source in sources
    if name == "CPU_ARCH":
        return plan.any_cpu
    if row.result:
        return name != "FORMAT"
    return row.source in sources or (row.gpu and "gpu" in sources)


def _is_open(used: Reference, plan: Plan, sources: set[str]) -> bool:
    if used.kind is Kind.BUILTIN:
        return _is_open_builtin(used.name, plan, sources)
    if used.kind is Kind.PACKAGE:
        return "packages" in sources and used.name.lower() not in plan.target.stated.packages
    if used.kind in (Kind.HAS, Kind.PROBE):
        return True
    if used.kind is Kind.CPU:
        return "cpu" in sources
    if used.kind is Kind.GPU:
        return "gpu" in sources
    return used.kind in (Kind.BUILT, Kind.RUNS) and bool(sources)
