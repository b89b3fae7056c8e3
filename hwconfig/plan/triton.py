"""What Triton can do on the target, and where each math function comes from."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from ..data.triton import TRITON_APIS
from ..data.vendors import VENDORS
from ..rules.truth import Outcome, all_of, any_of, known
from ..rules.versions import release
from ..target.archs import sm_number
from ..target.model import Target
from .facts import Fact, fact, unread, without_archs


def triton_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    package, triton = target.packages.by_name["triton"], target.packages.triton
    missing = Fact(None, unread("triton", package))
    facts = dict.fromkeys(["TRITON_VERSION", "TRITON_VERSION_INFO", "TRITON_CACHE_KEY"], missing)
    reason = f"Triton is {package.version}"
    if package.version:
        facts["TRITON_VERSION"] = fact(package.version, reason)
        facts["TRITON_VERSION_INFO"] = fact((*(release(package.version) or (0,)), 0)[:2], reason)
    if triton:
        identity = " ".join([triton.digest, target.gpu.vendor or "", *scope])
        facts["TRITON_CACHE_KEY"] = fact(hashlib.sha256(identity.encode()).hexdigest(), reason)
        if target.gpu.present is None:
            facts["TRITON_CACHE_KEY"] = Fact(None, without_archs(target.gpu))
    per_arch = [_capabilities(target, arch) for arch in scope or [None]]
    for name in per_arch[0]:
        outcome = all_of(each[name] for each in per_arch)
        facts[name] = Fact(outcome.value, outcome)
    return facts


def _capabilities(target: Target, arch: str | None) -> dict[str, Outcome]:
    triton, number = target.packages.triton, sm_number(arch) if arch else None

    def api(name: str) -> Outcome:
        if triton is None:
            return unread("triton", target.packages.by_name["triton"])
        has, first = name in triton.apis, TRITON_APIS[name].names[0]
        return known(has, f"Triton {triton.version} {'has' if has else 'lacks'} {first}")

    def gpu_in(lowest: int, highest: int = 999) -> Outcome:
        if number is None:
            return without_archs(target.gpu, "nvidia")
        return known(lowest <= number <= highest, f"the GPU is {arch}")

    hopper = gpu_in(90)
    capable = known(True, "the GPU is intel's") if target.gpu.vendor == "intel" else hopper
    experimental = all_of([hopper, api("experimental_descriptor")])
    descriptor = all_of([hopper, api("tensor_descriptor")])
    stable = all_of([capable, api("make_tensor_descriptor")])
    device = any_of([stable, all_of([capable, api("experimental_tensormap")])])
    hardware = gpu_in(70) if target.gpu.vendor == "nvidia" else None
    return {
        "TRITON_USABLE": _usable(target, arch, hardware),
        "TRITON_EXPERIMENTAL_HOST_TMA": experimental,
        "TRITON_TENSOR_DESCRIPTOR_HOST_TMA": descriptor,
        "TRITON_TMA": any_of([descriptor, experimental]),
        "TRITON_STABLE_TMA_API": stable,
        "TRITON_TMA_DEVICE": device,
        "TRITON_DATACENTER_BLACKWELL_TMA": all_of([gpu_in(100, 109), device, descriptor]),
    }


def _usable(target: Target, arch: str | None, hardware: Outcome | None) -> Outcome:
    gpu, triton = target.gpu, target.packages.triton
    if gpu.vendor is None:
        on_cpu = triton is not None and "cpu" in triton.backends
        hardware = known(True, "Triton has a CPU back end") if on_cpu else without_archs(gpu)
    parts = [hardware] if hardware else []
    if triton is None:
        files = unread("triton", target.packages.by_name["triton"])
        if files.value is None:
            files = replace(files, if_installed=True, awaits=frozenset({"triton"}))
        return all_of([files, *parts])
    name = f"Triton {triton.version}"
    if gpu.vendor:
        row = VENDORS[gpu.vendor]
        has = not triton.backends.isdisjoint([gpu.vendor, *row.math, *row.backends])
        parts.append(known(has, f"{name} has {'a' if has else 'no'} back end for {gpu.vendor}"))
    if gpu.vendor == "nvidia" and arch and triton.archs is not None:
        has = arch in triton.archs
        parts.append(
            known(has, f"the ptxas of {name} {'knows' if has else 'does not know'} {arch}")
        )
    return all_of(parts)
