"""When a Mac's GPU counts in the decisions of a build.

A project that writes `when = "HAS_GPU"` nearly always means CUDA or HIP, and compiling that on a
Mac would fail. So Apple's GPU decides what is compiled only if some rule names `gpu.apple`.

If no rule names it, an extension's `when` and hwconfig.h see no GPU, and `requires` may hold with
the GPU or without it. The constants and dispatch still see the GPU, unless that would leave them
with no case or candidate.
"""

from __future__ import annotations

from dataclasses import replace

from ..project.spec import Spec
from ..rules.names import Kind, all_references
from ..target.model import Target, without_apple_gpu


def names_apple(spec: Spec) -> bool:
    return any(each.kind is Kind.GPU and each.name == "apple" for each in all_references(spec))


def target_for_compiling(target: Target, spec: Spec) -> Target:
    if target.gpu.vendor != "apple" or names_apple(spec):
        return target
    why = "Apple's GPU decides what is compiled only if one of the project's rules names gpu.apple"
    return replace(target, gpu=without_apple_gpu(target.gpu, why))
