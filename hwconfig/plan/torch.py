"""Whether torch can use the target's GPU.

One usable GPU is enough for a machine, and a fleet needs one in each machine that has GPUs. For a
list of archs, every arch must be usable, because each may be alone in a machine.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ..data.vendors import VENDORS
from ..rules.truth import Outcome, all_of, known
from ..runtime.gpu.torch_support import torch_fleet_problem, torch_problem
from ..target.model import Target
from .facts import Fact, gpu_presence, presence, unread


def torch_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    """`scope` holds the archs to describe: all of the target's, or one."""
    gpu = target.gpu
    has_gpu = gpu_presence(gpu, scope)
    has_torch = presence("torch", target.packages.by_name["torch"])
    if has_torch.value is False:
        has_torch = unread("torch", target.packages.by_name["torch"])

    unusable = _unusable(target, scope)
    as_found = target.packages.as_found
    if not unusable and as_found and _unusable(replace(target, packages=as_found), scope):
        # The installed torch cannot use the GPU, and the installer may or may not replace it.
        unusable = unread("torch", target.packages.by_name["torch"])
    usable = unusable or all_of([has_gpu, has_torch])
    if unusable:
        device = Fact("cpu", unusable)
    elif gpu.present is None:
        device = Fact(None, has_gpu)
    elif gpu.vendor:
        device = Fact(VENDORS[gpu.vendor].device, has_gpu)
    else:
        device = Fact("cpu", has_gpu)
    return {
        "TORCH_DEVICE": device,
        "TORCH_GPU_USABLE": Fact(usable.value, usable),
    }


def _unusable(target: Target, scope: tuple[str, ...]) -> Outcome | None:
    """False, with the cause and the remedy, if some machine has no GPU that torch can use."""
    torch = torch_build(target)
    if torch is None or not target.gpu.present:
        return None
    machines = target.gpu_machines(scope)
    problem = torch_fleet_problem(torch, target.gpu.vendor, machines, target.driver.cuda)
    return as_outcome(problem) if problem else None


def torch_problem_on(target: Target, arch: str | None) -> tuple[str, str] | None:
    """What is known to keep the target's torch from a GPU of this arch, and the remedy."""
    torch = torch_build(target)
    if torch is None or not target.gpu.present:
        return None
    return torch_problem(torch, target.gpu.vendor, arch, target.driver.cuda)


def as_outcome(problem: tuple[str, str]) -> Outcome:
    cause, remedy = problem
    return known(False, f"{cause}. {remedy.removesuffix('.')}")


def torch_build(target: Target) -> dict[str, Any] | None:
    """What torch was built for: from its files, else from a stated tag such as +cu128."""
    if target.packages.torch:
        return vars(target.packages.torch)
    package = target.packages.by_name["torch"]
    if not package.present or not package.version:
        return None
    tag = package.version.partition("+")[2].removesuffix(".cxx11.abi")
    build: dict[str, Any] = {"version": package.version}
    if cuda := re.fullmatch(r"cu([0-9]{2})([0-9])", tag):
        build["cuda"] = f"{cuda[1]}.{cuda[2]}"
    elif rocm := re.fullmatch(r"rocm([0-9.]+)", tag):
        build["hip"] = rocm[1]
    elif tag == "xpu":
        build["xpu"] = True
    elif tag != "cpu":
        return None
    return build
