"""Comparing what a package needs with what a machine has. This module does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ..gpu.coverage import covers
from ..gpu.torch_support import torch_fleet_problem
from ..schema import ExtensionNeeds, Machine, MachineGpu, Needs
from ..versions import cuda_name, same_version
from .conditions import Conditions, machine_without_gpu
from .finding import FREEZE, PROBLEM, REBUILD, UNUSED, Finding, Topic, Verdict, mismatch
from .measures import gpu_code_works, lacks_sources, torch_works

Check = Callable[[Conditions], Iterable[Finding]]


def machine_findings(needs: Needs, machine: Machine, checks: Iterable[Check]) -> list[Finding]:
    """`checks` are those of MACHINE_CHECKS that can find something in this package."""
    if needs["cpu_arch"] and machine["cpu_arch"] not in needs["cpu_arch"]:
        frozen, found = needs["cpu_arch"][0], machine["cpu_arch"]
        message = f"This build is for {frozen}, and this machine is {found}."
        remedy = REBUILD if needs["extensions"] or needs["skipped"] else FREEZE
        return [
            mismatch(
                PROBLEM, message, subject="CPU arch", frozen=frozen, found=found, remedy=remedy
            )
        ]
    gpu = machine["gpu"]
    if gpu["vendor"] == "apple" and gpu["probed"] and needs["gpu"]["present"] is False:
        machine = machine_without_gpu(machine)  # every such Mac has one, wanted or not
    conditions = Conditions(needs, machine)
    return [finding for check in checks for finding in check(conditions)]


def compiled_code_findings(conditions: Conditions) -> Iterator[Finding]:
    """What only a rebuild can change."""
    for name, extension in conditions.needs["extensions"].items():
        yield from _extension_on_cpu(name, extension, conditions)
        for arch in conditions.archs:
            yield from _extension_on_gpu(name, extension, arch, conditions)
        yield from _extension_with_torch(name, extension, conditions)


def _extension_on_cpu(
    name: str, extension: ExtensionNeeds, conditions: Conditions
) -> Iterator[Finding]:
    binaries = extension["loader"]["binaries"]
    lacking = [conditions.lacking(features) for _, _, features in binaries]
    if all(lacking):
        names = ", ".join(lacking[-1])
        yield mismatch(
            PROBLEM,
            f"{name} needs CPU features that this machine lacks: {names}.",
            subject=name,
            frozen="built for " + ", ".join(variant for variant, _, _ in binaries),
            found=f"the CPU lacks {names}",
            remedy=REBUILD,
        )


def _extension_on_gpu(
    name: str, extension: ExtensionNeeds, arch: str, conditions: Conditions
) -> Iterator[Finding]:
    code, when = extension["loader"]["code"], extension["when"]
    machine, toolkit = conditions.machine, conditions.needs["gpu"]["toolkit"]
    gpus = [gpu for gpu in machine["gpu"]["devices"] if gpu["arch"] == arch]
    works, _ = gpu_code_works(code, extension["gpu_optional"], toolkit, machine, gpus[0])
    if works and arch not in extension["left_out"]:
        return
    if when and all(conditions.on(gpu, when)[0] is False for gpu in gpus):
        return  # it is left out there on purpose
    frozen, found = f"code for {', '.join(code)}", f"none of that runs on {arch}"
    message = f"{name} holds {frozen}, which does not run on {arch}"
    if works:
        found = lacks_sources(extension["left_out"][arch], arch)
        message = f"In {name}, {found}"
    elif covers(code, arch, toolkit):
        driver = machine["cuda_driver"]
        message += f" under CUDA driver version {driver}"
        frozen += f", from CUDA {cuda_name(toolkit or 0)}"
        found = f"on {arch}, a driver for CUDA {cuda_name(driver or 0)} is too old for it"
    kind = UNUSED if extension["has_fallback"] else PROBLEM
    yield mismatch(kind, f"{message}.", subject=name, frozen=frozen, found=found, remedy=REBUILD)


def _extension_with_torch(
    name: str, extension: ExtensionNeeds, conditions: Conditions
) -> Iterator[Finding]:
    loader = extension["loader"]
    if torch_works(loader["torch"], loader["torch_range"], loader["code"], conditions.machine):
        return
    present, version = conditions.machine["packages"]["torch"]
    accepted = loader["torch_range"] or loader["torch"]
    requirement = "torch" + (loader["torch_range"] or f"=={loader['torch']}")
    yield mismatch(
        UNUSED if extension["has_fallback"] else PROBLEM,
        f"{name} was built for torch {accepted}, and this is {version or 'not installed'}.",
        subject=name,
        frozen=f"built for torch {accepted}",
        found=describe_package(present, version),
        remedy=REBUILD if present else f'pip install "{requirement}"',
    )


def assumption_findings(conditions: Conditions) -> Iterator[Finding]:
    needs, requires = conditions.needs, conditions.needs["requires"]
    if requires:
        holds, reason = conditions.overall(requires["condition"])
        if holds is False:
            yield mismatch(
                PROBLEM,
                f"{needs['project']} requires {requires['value']!r}, and here {reason}.",
                subject=requires["subject"],
                frozen=requires["value"],
                found=reason,
                remedy="run it on a machine that meets the project's requirement",
            )
    # With no GPU of the same vendor, every assumption about it fails. gpu_findings says that once.
    same_vendor = conditions.machine["gpu"]["vendor"] == needs["gpu"]["vendor"]
    for assumption in needs["assumptions"]:
        if assumption["on_gpu"] and not same_vendor:
            continue
        holds, reason = conditions.overall(assumption["condition"])
        if holds is False:
            yield mismatch(
                PROBLEM,
                f"{assumption['subject']} was frozen as {assumption['value']}, and here {reason}.",
                subject=assumption["subject"],
                frozen=assumption["value"],
                found=reason,
                remedy=FREEZE,
            )


def describe_gpu(gpu: MachineGpu) -> str:
    if gpu["present"] is None:
        return f"unknown ({gpu['why']})"
    if not gpu["present"]:
        return f"none ({gpu['why']})"
    models = []
    for device in gpu["devices"]:
        model = f"{device['name']} ({device['arch']})" if device.get("name") else device["arch"]
        if model not in models:
            models.append(model)
    return ", ".join(models) or str(gpu["vendor"])


def gpu_findings(conditions: Conditions) -> Iterator[Finding]:
    frozen, gpu = conditions.needs["gpu"], conditions.machine["gpu"]

    def differs(kind: tuple[Verdict, Topic], message: str, remedy: str = FREEZE) -> Finding:
        old, new = frozen["description"], describe_gpu(gpu)
        return mismatch(kind, message, subject="GPU", frozen=old, found=new, remedy=remedy)

    if frozen["present"] is False and gpu["present"]:
        # Whoever states a GPU to check against expects the build to be for it.
        kind = UNUSED if gpu["probed"] else PROBLEM
        yield differs(kind, f"This build is for no GPU, and this machine has {describe_gpu(gpu)}.")
    if not frozen["present"]:
        return
    if gpu["probed"] and not frozen["detectable"] and gpu["vendor"] != frozen["vendor"]:
        return
    if gpu["present"] is None:
        if gpu["probed"]:
            remedy = "fix the driver, or state the GPU to check against with --gpu"
            yield differs(PROBLEM, f"{gpu['why'][:1].upper()}{gpu['why'][1:]}.", remedy)
    elif gpu["vendor"] != frozen["vendor"]:
        yield differs(
            PROBLEM, f"This build is for a GPU of {frozen['vendor']}, and none is visible here."
        )
    elif frozen["archs"]:
        for arch in conditions.archs:
            served = covers(frozen["code"], arch, frozen["toolkit"])
            if arch not in frozen["archs"] and not served:
                archs = ", ".join(frozen["archs"])
                yield differs(
                    PROBLEM,
                    f"The constants describe {archs}, and do not hold for this machine's {arch}.",
                )
                return


def describe_package(present: bool | None, version: str | None) -> str:
    if present:
        return version or "present"
    return "unknown" if present is None else "absent"


def package_findings(conditions: Conditions) -> Iterator[Finding]:
    needs, machine = conditions.needs, conditions.machine
    for name, frozen in needs["packages"].items():
        present, version = machine["packages"][name]
        if frozen["present"] and present is False:
            kind, message = PROBLEM, f"This build relies on {name}, which is not installed."
        elif frozen["version"] and version and not same_version(frozen["version"], version):
            kind = PROBLEM
            message = (
                f"This build was frozen with {name} {frozen['version']}, and this is {version}."
            )
        elif frozen["present"] is False and present:
            kind, message = UNUSED, f"This build does not use {name}, which is installed now."
        else:
            continue
        yield mismatch(
            kind,
            message,
            subject=name,
            frozen=describe_package(frozen["present"], frozen["version"]),
            found=describe_package(present, version),
            remedy=FREEZE,
        )
    yield from _changed_files(needs, machine)


def _changed_files(needs: Needs, machine: Machine) -> Iterator[Finding]:
    """torch and Triton may be other builds of the version that was frozen."""
    frozen_abi, abi = needs["torch_abi"], (machine["torch"] or {}).get("cxx11_abi")
    if None not in (frozen_abi, abi) and frozen_abi != abi:
        linked = any(each["loader"]["torch"] for each in needs["extensions"].values())
        yield mismatch(
            PROBLEM,
            "This build was frozen with a torch of the other C++ ABI.",
            subject="torch",
            frozen=f"cxx11 ABI: {frozen_abi}",
            found=f"cxx11 ABI: {abi}",
            remedy=REBUILD if linked else FREEZE,
        )
    digests = (needs["triton_digest"], machine["triton_digest"])
    same_triton = needs["packages"]["triton"]["version"] == machine["packages"]["triton"][1]
    if same_triton and all(digests) and digests[0] != digests[1]:
        yield mismatch(
            PROBLEM,
            "Triton's files have changed, so TRITON_CACHE_KEY is out of date.",
            subject="TRITON_CACHE_KEY",
            frozen="Triton's files and ptxas",
            found="they have changed",
            remedy=FREEZE,
        )


def torch_findings(conditions: Conditions) -> Iterator[Finding]:
    """A torch that cannot use the GPU makes a silently CPU-only image."""
    needs, machine = conditions.needs, conditions.machine
    gpu, driver = machine["gpu"], machine["cuda_driver"]
    frozen_usable = needs["usable_torch"] if gpu["vendor"] == needs["gpu"]["vendor"] else None
    torch = machine["torch"] or frozen_usable  # a stated target's files are not in view
    if torch is None or not gpu["present"] or machine["packages"]["torch"][0] is False:
        return
    problem = torch_fleet_problem(torch, gpu["vendor"], machine["gpu_machines"], driver)
    if problem is None:
        return
    found, remedy = problem
    expects_gpu = needs["gpu"]["matters"] and needs["gpu"]["present"] is not False
    yield mismatch(
        PROBLEM if frozen_usable or (needs["uses_torch"] and expects_gpu) else UNUSED,
        f"torch cannot use the GPU: {found}.",
        subject="TORCH_GPU_USABLE",
        frozen="a torch that can use the GPU",
        found=found,
        remedy=remedy,
    )


MACHINE_CHECKS = (
    compiled_code_findings,
    assumption_findings,
    gpu_findings,
    package_findings,
    torch_findings,
)
