"""The constants that describe torch."""

from __future__ import annotations

from ..data.vendors import VENDORS
from ..target.model import Target
from .facts import Fact, fact, gpu_facts, unread


def torch_facts(target: Target, scope: tuple[str, ...]) -> dict[str, Fact]:
    gpu, packages = target.gpu, target.packages
    device = VENDORS[gpu.vendor].device if gpu.vendor else "cpu"
    present = gpu_facts(target, scope)["HAS_GPU"].outcome
    torch, package = packages.torch, packages.by_name["torch"]
    facts = {"TORCH_DEVICE": Fact(None if gpu.present is None else device, present)}
    for name in ("version", "cuda", "hip", "cxx11_abi"):
        value = getattr(torch, name) if torch else package.version if name == "version" else None
        reason = f"torch is {package.version}"
        found = fact(value, reason) if torch or value else Fact(None, unread("torch", package))
        facts[f"TORCH_{name.upper()}"] = found
    return facts
