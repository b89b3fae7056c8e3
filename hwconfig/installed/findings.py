"""The differences between a frozen plan and another target. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..data.cpu import cpu_arch
from ..plan import evaluator_for, plan_build
from ..plan.assumptions import plan_assumptions
from ..plan.evaluate import RuleEvaluator
from ..plan.model import Build, Plan
from ..rules.names import involves, references
from ..runtime.release import same_version
from ..target import archs
from ..target.driver import cuda_name
from ..target.model import Gpu, Overrides, Package, Target
from ..target.variants import ladder

FREEZE, REBUILD = "freeze", "rebuild"


@dataclass(frozen=True)
class Finding:
    problem: bool  # false: the package works, and could do better
    subject: str
    frozen: str
    found: str
    cure: str  # FREEZE or REBUILD, until the caller spells the command; or words


def describe_gpu(gpu: Gpu) -> str:
    if not gpu.present:
        return f"{'none' if gpu.present is False else 'unknown'} ({gpu.why})"
    return ", ".join(f"{d.name} ({d.arch})" if d.name else d.arch for d in gpu.devices) or str(
        gpu.vendor
    )


def compare(frozen: Plan, found: Target) -> list[Finding]:
    if found.cpu.arch != frozen.target.cpu.arch:
        cure = REBUILD if frozen.compiled.extensions else FREEZE
        return [Finding(True, "CPU arch", frozen.target.cpu.arch, found.cpu.arch, cure)]
    findings = [
        *compiled_code(frozen, found),
        *_claims(frozen, evaluator_for(found, frozen.spec, frozen.compiled)),
        *_hardware(frozen, found),
        *_packages(frozen, found),
    ]
    return sorted(findings, key=lambda finding: not finding.problem)


def compiled_code(frozen: Plan, found: Target) -> Iterator[Finding]:
    """What only a rebuild can change."""
    evaluator = evaluator_for(found, frozen.spec, frozen.compiled)
    unbound = replace(found, stated=Overrides(), probed=frozenset())
    rebuilt = plan_build(unbound, frozen.spec, frozen.toolchain).compiled.extensions
    for name, build in frozen.compiled.extensions.items():
        if build.binaries:
            yield from _on_cpu(name, build, rebuilt[name], frozen, found)
            yield from _on_gpu(name, build, evaluator)
            torch = found.packages.by_name["torch"]
            if build.torch and (
                torch.present is False
                or not same_version(build.torch, torch.version or build.torch)
            ):
                cure = REBUILD if torch.present else f"pip install torch=={build.torch}"
                yield Finding(True, name, f"built for torch {build.torch}", _package(torch), cure)
        elif rebuilt[name].binaries:
            # Whoever states a GPU to check against expects the build to be for it.
            expected = bool(rebuilt[name].code and found.gpu.present and "gpu" not in found.probed)
            yield Finding(expected, name, f"not built: {build.why}", "it would be built", REBUILD)


def _on_cpu(
    name: str, build: Build, rebuilt: Build, frozen: Plan, found: Target
) -> Iterator[Finding]:
    have = found.cpu.features
    if have is None:
        return
    built = ", ".join(binary.variant for binary in build.binaries)
    loads = next((binary for binary in build.binaries if have.issuperset(binary.features)), None)
    order = list(ladder(found.cpu.arch, frozen.spec.variants))
    if loads is None:
        missing = ", ".join(f for f in build.binaries[-1].features if f not in have)
        yield Finding(True, name, f"built for {built}", f"the CPU lacks {missing}", REBUILD)
    elif rebuilt.binaries and loads.variant in order:
        best = rebuilt.binaries[0].variant
        if order.index(best) < order.index(loads.variant):
            yield Finding(False, name, f"loads {loads.variant}", f"the CPU runs {best}", REBUILD)


def _on_gpu(name: str, build: Build, evaluator: RuleEvaluator) -> Iterator[Finding]:
    when, driver = evaluator.spec.extensions[name].when, evaluator.target.driver.cuda
    holds = f"code for {', '.join(build.code)}"
    for arch in evaluator.target.gpu.archs if build.code else ():
        if when and evaluator.rule(when, arch).value is False:
            continue
        if not archs.covers(build.code, arch):
            yield Finding(True, name, holds, f"none of that runs on {arch}", REBUILD)
        elif not archs.covers(build.code, arch, evaluator.toolkit, driver):
            toolkit = cuda_name(evaluator.toolkit or 0)
            why = f"on {arch}, a driver for CUDA {cuda_name(driver or 0)} is too old for it"
            yield Finding(True, name, f"{holds}, from CUDA {toolkit}", why, REBUILD)
        elif not archs.covers([c for c in build.code if not archs.is_ptx(c)], arch):
            yield Finding(False, name, holds, f"{arch} compiles its PTX at start-up", REBUILD)


def _claims(frozen: Plan, evaluator: RuleEvaluator) -> Iterator[Finding]:
    # With no GPU of the same vendor, every claim on it falls; _hardware says so once.
    no_gpu = evaluator.target.gpu.vendor != frozen.target.gpu.vendor
    for claim in plan_assumptions(frozen).claims:
        outcome = evaluator.overall(claim.rule)
        on_gpu = involves("gpu", references(claim.rule, frozen.spec), frozen.spec)
        if claim.label == "requires" and outcome.value is False:
            cure = "run it on a machine that meets the project's requirement"
            yield Finding(True, claim.label, claim.rule, outcome.reason, cure)
        elif outcome.value is False and not (no_gpu and on_gpu):
            value = frozen.constants.get(claim.label, "chosen")
            shown = ", ".join(sorted(value)) if isinstance(value, frozenset) else str(value)
            yield Finding(True, claim.label, shown, outcome.reason, FREEZE)


def _hardware(frozen: Plan, found: Target) -> Iterator[Finding]:
    old, gpu = frozen.target, found.gpu
    if old.gpu.vendor != gpu.vendor or not set(gpu.archs) <= set(old.gpu.archs):
        served = all(archs.covers(frozen.compiled.code, arch) for arch in gpu.archs)
        if old.gpu.present:
            problem = old.gpu.vendor != gpu.vendor or (bool(old.gpu.archs) and not served)
        else:
            problem = old.gpu.present is False and bool(gpu.present) and "gpu" not in found.probed
        cure = FREEZE if gpu.present is not None else "mend the driver, or check with --gpu"
        yield Finding(problem, "GPU", describe_gpu(old.gpu), describe_gpu(gpu), cure)
    elif old.gpu.devices != gpu.devices or old.gpu.present != gpu.present:
        yield Finding(False, "GPU", describe_gpu(old.gpu), describe_gpu(gpu), FREEZE)
    if found.driver.cuda and old.gpu.present and old.driver.cuda != found.driver.cuda:
        before = f"CUDA {cuda_name(old.driver.cuda)}" if old.driver.cuda else "unknown"
        yield Finding(False, "driver", before, f"CUDA {cuda_name(found.driver.cuda)}", FREEZE)
    table = cpu_arch(found.cpu.arch)
    had, has = (set(table.ordered(each.cpu.features or ())) for each in (old, found))
    if found.cpu.features is not None and had != has:
        changes = [f"-{f}" for f in table.ordered(had - has)] + [
            f"+{f}" for f in table.ordered(has - had)
        ]
        before = str(frozen.constants["CPU_VARIANT"]) if old.cpu.features else "unknown"
        yield Finding(False, "CPU", before, " ".join(changes), FREEZE)


def _package(package: Package) -> str:
    return {True: package.version or "present", False: "absent", None: "unknown"}[package.present]


def _packages(frozen: Plan, found: Target) -> Iterator[Finding]:
    before, after = frozen.target.packages, found.packages
    for name, was in before.by_name.items():
        now = after.by_name[name]
        if (
            now.present is None
            or _package(was) == _package(now)
            or (was.version and not now.version and now.present)
        ):
            continue
        changed = was.version is not None and not same_version(
            was.version, now.version or was.version
        )
        lost = bool(was.present and not now.present)
        yield Finding(lost or changed, name, _package(was), _package(now), FREEZE)
    if before.torch and after.torch and before.torch.cxx11_abi != after.torch.cxx11_abi:
        abis = (f"cxx11 ABI: {each.cxx11_abi}" for each in (before.torch, after.torch))
        linked = any(build.torch for build in frozen.compiled.extensions.values())
        yield Finding(True, "torch", next(abis), next(abis), REBUILD if linked else FREEZE)
    if (
        before.triton
        and after.triton
        and before.triton.version == after.triton.version
        and before.triton != after.triton
    ):
        yield Finding(
            True, "TRITON_CACHE_KEY", "Triton's files and ptxas", "they have changed", FREEZE
        )
