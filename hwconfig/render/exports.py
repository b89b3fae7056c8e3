"""What other build systems are told: the flags per variant, and the archs in each dialect."""

from __future__ import annotations

from typing import Any

from ..errors import HwconfigError, quoted
from ..plan.model import Binary, Plan
from ..rules.names import Kind
from ..rules.usage import Usage
from ..target import archs
from ..target.settings import SETTINGS


def variant_defines(binary: Binary) -> tuple[str, ...]:
    """The first of these selects the variant's section of hwconfig.h."""
    return (f"HWCONFIG_VARIANT_{binary.variant.upper()}", *binary.defines)


def variant_flags(plan: Plan) -> dict[str, tuple[str, ...]]:
    return {
        binary.variant: (*binary.flags, *(f"-D{each}" for each in variant_defines(binary)))
        for binary in plan.compiled.variants
    }


def cflags(plan: Plan, variant: str | None) -> tuple[str, ...]:
    flags = variant_flags(plan)
    if variant is not None and variant not in flags:
        raise HwconfigError(
            f"{quoted(variant)} is not among this target's variants ({', '.join(flags)}).",
            "Ask for it with --variants or HWCONFIG_VARIANTS.",
        )
    return plan.compiled.plain.flags if variant is None else flags[variant]


def arch_lists(plan: Plan) -> dict[str, str]:
    """The variables from which torch and CMake read the archs."""
    code = plan.compiled.code
    lists = {
        "TORCH_CUDA_ARCH_LIST": archs.torch_list(code),
        "CUDAARCHS": archs.cmake_list(code),
        "PYTORCH_ROCM_ARCH": ";".join(each for each in code if not archs.sm_number(each)),
    }
    return {name: value for name, value in lists.items() if value}


def all_flags(plan: Plan) -> dict[str, Any]:
    lists, code = arch_lists(plan), plan.compiled.code
    return {
        "cc": plan.compiled.plain.flags,
        "nvcc": archs.gencode(code),
        "hipcc": archs.offload_archs(code),
        "variants": variant_flags(plan),
        "cmake_cuda_architectures": lists.get("CUDAARCHS", ""),
        "torch_cuda_arch_list": lists.get("TORCH_CUDA_ARCH_LIST", ""),
        "pytorch_rocm_arch": lists.get("PYTORCH_ROCM_ARCH", ""),
    }


def on_cpu(plan: Plan) -> frozenset[str]:
    """The constants that describe the target's CPU, which is not the CPU of every variant."""
    own = Usage(plan.spec).constants_involving(Kind.CPU)
    return frozenset([*own, "CPU_NAME", "CPU_VARIANT"])


def scalars(plan: Plan) -> dict[str, Any]:
    """The constants that are a truth value, a number or a string, where they are known."""
    return {name: v for name, v in plan.constants.items() if isinstance(v, (int, str))}


def variables(plan: Plan) -> dict[str, Any]:
    """The scalars and the lists of words. None may take the name of a setting."""
    lists = {
        name: value
        for name, value in plan.constants.items()
        if isinstance(value, (tuple, frozenset)) and name not in ("GPUS", "NOTES")
    }
    return {k: v for k, v in (scalars(plan) | lists).items() if k.lower() not in SETTINGS}
