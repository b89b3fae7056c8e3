"""Hints: ways in which a package that works here could do better.

Finding them needs the planner, so `hwconfig check` gives them and a package's own check does not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..data.cpu import cpu_arch
from ..plan import evaluator_for, plan_build
from ..plan.model import Build, Plan
from ..plan.needs import gpu_summary
from ..project.spec import ALWAYS_DETECTED
from ..runtime.fit.finding import FREEZE, HINT, PROBLEM, REBUILD, Finding, Topic, Verdict, mismatch
from ..runtime.fit.machine_checks import describe_package
from ..runtime.versions import cuda_name
from ..target import archs
from ..target.model import Device, Overrides, Target, without_apple_gpu
from ..target.variants import ladder


def difference(
    subject: str, frozen: str, found: str, remedy: str, kind: tuple[Verdict, Topic] = HINT
) -> Finding:
    """How a package differs from what the machine calls for. By default that is only a hint."""
    message = f"{subject}: {frozen}, and {found}."
    return mismatch(kind, message, subject=subject, frozen=frozen, found=found, remedy=remedy)


def rebuild_hints(frozen: Plan, found: Target) -> Iterator[Finding]:
    """What a new build for the machine that was found would compile differently."""
    if not frozen.compiled.extensions:
        return
    stated = Overrides(constants=frozen.target.stated.constants)
    unbound = replace(found, stated=stated, probed=frozenset(), answers=frozen.target.answers)
    rebuilt = plan_build(unbound, frozen.spec, frozen.toolchain).compiled.extensions
    for name, build in frozen.compiled.extensions.items():
        if build.binaries:
            yield from _better_variant(name, build, rebuilt[name], frozen, found)
            yield from _served_by_ptx(name, build, frozen, found)
            for pattern in rebuilt[name].sources:
                is_for_gpu = rebuilt[name].sources[pattern]  # the fit check reports those
                if pattern not in build.sources and not is_for_gpu:
                    yield difference(
                        name, f"built without {pattern}", "a new build would include it", REBUILD
                    )
        elif rebuilt[name].binaries:
            # Whoever states a GPU to check against expects the build to be for it.
            expected = rebuilt[name].code and found.gpu.present and "gpu" not in found.probed
            kind = PROBLEM if expected else HINT
            yield difference(name, f"not built: {build.why}", "it would be built", REBUILD, kind)


def _better_variant(
    name: str, build: Build, rebuilt: Build, frozen: Plan, found: Target
) -> Iterator[Finding]:
    features = found.cpu.features
    if features is None or not rebuilt.binaries:
        return
    if frozen.spec.adaptive and frozen.target.stated.portable:  # it has all that its author offers
        return
    order = list(ladder(found.cpu.arch, frozen.spec.variants))
    best = rebuilt.binaries[0].variant
    loads = next((each for each in build.binaries if features.issuperset(each.features)), None)
    if loads and loads.variant in order and order.index(best) < order.index(loads.variant):
        yield difference(name, f"loads {loads.variant}", f"the CPU runs {best}", REBUILD)


def _served_by_ptx(name: str, build: Build, frozen: Plan, found: Target) -> Iterator[Finding]:
    when = frozen.spec.extensions[name].when
    machine_code = [code for code in build.code if not archs.is_ptx(code)]
    for arch in found.gpu.archs:
        runs = archs.covers(build.code, arch, frozen.compiled.toolkit, found.driver.cuda)
        if not runs or archs.covers(machine_code, arch, frozen.compiled.toolkit):
            continue
        if when:
            evaluator = evaluator_for(found, frozen.spec, frozen.compiled)
            if evaluator.rule(when, arch).value is False:
                continue
        holds = f"code for {', '.join(build.code)}"
        yield difference(name, holds, f"{arch} compiles its PTX at start-up", REBUILD)


def freeze_hints(frozen: Plan, found: Target) -> Iterator[Finding]:
    """The facts that `freeze` would change."""
    old = frozen.target
    if old.gpu.present is False and "gpu" in found.probed:  # a hint would fail a strict check
        found = replace(found, gpu=without_apple_gpu(found.gpu))
    if _gpu_facts(old) != _gpu_facts(found):
        yield difference("GPU", gpu_summary(old.gpu), gpu_summary(found.gpu), FREEZE)
    if found.driver.cuda and old.gpu.present and old.driver.cuda != found.driver.cuda:
        before = f"CUDA {cuda_name(old.driver.cuda)}" if old.driver.cuda else "unknown"
        yield difference("driver", before, f"CUDA {cuda_name(found.driver.cuda)}", FREEZE)
    if found.cpu.features is not None and (changes := _cpu_changes(old, found)):
        before = frozen.builtin["CPU_VARIANT"] if old.cpu.features else "unknown"
        yield difference("CPU", before, " ".join(changes), FREEZE)
    for name, was in old.packages.by_name.items():
        package = found.packages.by_name[name]
        # Every project looks for torch and Triton, so their absence is no news.
        matters = package.present or name not in ALWAYS_DETECTED
        settled = was.present is None and package.present is not None and matters
        if settled or (was.present and package.version and was.version != package.version):
            before = describe_package(was.present, was.version)
            yield difference(
                name, before, describe_package(package.present, package.version), FREEZE
            )


def _gpu_facts(target: Target) -> tuple[bool | None, str | None, set[Device]]:
    # A card's memory moves with its driver and with ECC, and older records have neither size.
    devices = {replace(each, memory=None, warp_size=None) for each in target.gpu.devices}
    return target.gpu.present, target.gpu.vendor, devices


def _cpu_changes(old: Target, found: Target) -> list[str]:
    table = cpu_arch(found.cpu.arch)
    had, has = old.cpu.features or frozenset(), found.cpu.features or frozenset()
    lost = [f"-{name}" for name in table.ordered(had - has)]
    return lost + [f"+{name}" for name in table.ordered(has - had)]
