"""What Triton can do on the target.

Triton brings up to two copies of ptxas, and chooses between them by arch. So the oldest driver
that it needs can differ between GPUs. The choice is read from the installed Triton's files.
"""

from __future__ import annotations

import hashlib
from dataclasses import replace

from ..data.triton import TRITON_AMD_SUPPORT, TRITON_APIS
from ..data.vendors import VENDORS
from ..rules.truth import Outcome, all_of, any_of, known
from ..runtime.gpu.coverage import driver_suffices
from ..runtime.versions import cuda_major, cuda_name, release_of
from ..target.archs import sm_number
from ..target.frameworks import Triton
from ..target.model import Target
from .facts import Fact, fact, unread, without_archs
from .torch import as_outcome, torch_problem_on


def triton_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    """`scope` holds the archs to describe: all of the target's, or one."""
    facts = {"TRITON_CACHE_KEY": _cache_key(target, scope)}
    per_arch = [_capabilities(target, arch) for arch in scope or [None]]
    for name in per_arch[0]:
        outcome = all_of(each[name] for each in per_arch)
        facts[name] = Fact(outcome.value, outcome)
    return facts


def triton_problem(triton: Triton, arch: str, cuda_driver: int | None) -> tuple[str, str] | None:
    """What is known to keep this Triton's kernels from a GPU of `arch`, and the remedy."""
    if sm_number(arch) is None:
        return _amd_problem(triton, arch)
    return _ptxas_problem(triton, arch, cuda_driver)


def _amd_problem(triton: Triton, arch: str) -> tuple[str, str] | None:
    row = next((each for each in TRITON_AMD_SUPPORT if arch in each.archs.split()), None)
    release = release_of(triton.version)
    if row is None or not release or arch in triton.version:  # a fork, such as 3.6.0+gfx906
        return None
    cause = f"Triton {triton.version} does not compile for {arch}"
    if row.since is None:
        return cause, "No release of Triton does, so use kernels that do not need it."
    if release < row.since:
        return cause, "Install Triton {}.{} or newer.".format(*row.since)
    if row.dropped and release >= row.dropped:
        return cause, "Install a Triton older than {}.{}.".format(*row.dropped)
    return None


def _ptxas_problem(triton: Triton, arch: str, cuda_driver: int | None) -> tuple[str, str] | None:
    if triton.archs is None:
        return None
    if arch not in triton.archs:
        return (
            f"the ptxas of Triton {triton.version} does not know {arch}",
            f"Install a Triton that supports {arch}.",
        )
    cuda = triton.ptxas_cuda.get(arch)
    if not cuda or not cuda_driver or driver_suffices(cuda, cuda_driver):
        return None
    return (
        f"Triton {triton.version} assembles {arch} with the ptxas of CUDA {cuda_name(cuda)}, "
        f"and the driver supports only CUDA {cuda_name(cuda_driver)}",
        f"Install a Triton whose ptxas is of CUDA {cuda_major(cuda_driver)}, "
        f"or a driver for CUDA {cuda_major(cuda)}.0 or newer.",
    )


def framework_problems(target: Target, arch: str | None) -> list[Outcome]:
    """A false outcome for each thing that keeps the installed torch or Triton from this GPU.

    Triton launches through torch. Where there is no torch, something else launches for it.
    """
    problems = [torch_problem_on(target, arch)]
    if arch and target.packages.triton:
        problems.append(triton_problem(target.packages.triton, arch, target.driver.cuda))
    return [as_outcome(problem) for problem in problems if problem]


def _cache_key(target: Target, scope: tuple[str, ...]) -> Fact:
    package, triton = target.packages.by_name["triton"], target.packages.triton
    if triton is None:
        return Fact(None, unread("triton", package))
    if target.gpu.present is None:
        return Fact(None, without_archs(target.gpu))
    identity = " ".join([triton.digest, target.gpu.vendor or "", *scope])
    return fact(hashlib.sha256(identity.encode()).hexdigest(), f"Triton is {package.version}")


def _capabilities(target: Target, arch: str | None) -> dict[str, Outcome]:
    hopper = _gpu_between(target, arch, 90)
    can_describe = hopper
    if target.gpu.vendor == "intel":
        can_describe = known(True, "the GPU is intel's")
    experimental = all_of([hopper, _has_api(target, "experimental_descriptor")])
    descriptor = all_of([hopper, _has_api(target, "tensor_descriptor")])
    stable = all_of([can_describe, _has_api(target, "make_tensor_descriptor")])
    tensormap = all_of([can_describe, _has_api(target, "experimental_tensormap")])
    device = any_of([stable, tensormap])
    blackwell = _gpu_between(target, arch, 100, 109)
    capabilities = {
        "TRITON_USABLE": _usable(target, arch),
        "TRITON_EXPERIMENTAL_HOST_TMA": experimental,
        "TRITON_TENSOR_DESCRIPTOR_HOST_TMA": descriptor,
        "TRITON_TMA": any_of([descriptor, experimental]),
        "TRITON_STABLE_TMA_API": stable,
        "TRITON_TMA_DEVICE": device,
        "TRITON_DATACENTER_BLACKWELL_TMA": all_of([blackwell, device, descriptor]),
    }
    if problems := framework_problems(target, arch):
        for name, outcome in capabilities.items():
            if outcome.value is not False:
                capabilities[name] = problems[0]
    return capabilities


def _has_api(target: Target, name: str) -> Outcome:
    triton = target.packages.triton
    if triton is None:
        return unread("triton", target.packages.by_name["triton"])
    first = TRITON_APIS[name].names[0]
    if name in triton.apis:
        return known(True, f"Triton {triton.version} has {first}")
    return known(False, f"Triton {triton.version} lacks {first}")


def _gpu_between(target: Target, arch: str | None, lowest: int, highest: int = 999) -> Outcome:
    number = sm_number(arch) if arch else None
    if number is None:
        return without_archs(target.gpu, "nvidia")
    return known(lowest <= number <= highest, f"the GPU is {arch}")


def _usable(target: Target, arch: str | None) -> Outcome:
    gpu, triton = target.gpu, target.packages.triton
    parts = []
    if triton is None:
        files = unread("triton", target.packages.by_name["triton"])
        if files.value is None:
            files = replace(files, if_installed=True, awaits=frozenset({"triton"}))
        parts.append(files)

    if gpu.vendor == "nvidia":
        parts.append(_gpu_between(target, arch, 70))
    elif gpu.vendor is None and triton and "cpu" in triton.backends:
        parts.append(known(True, "Triton has a CPU back end"))
    elif gpu.vendor is None:
        parts.append(without_archs(gpu))

    if triton and gpu.vendor:
        parts.append(has_back_end(triton, gpu.vendor))
    return all_of(parts)


def has_back_end(triton: Triton, vendor: str) -> Outcome:
    row = VENDORS[vendor]
    if triton.backends.isdisjoint([vendor, *row.math, *row.backends]):
        return known(False, f"Triton {triton.version} has no back end for {vendor}")
    return known(True, f"Triton {triton.version} has a back end for {vendor}")
