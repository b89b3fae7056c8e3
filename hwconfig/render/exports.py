"""The files and the flags for compilers and other build systems. None of this is installed."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import GPU_FEATURES
from ..errors import HwconfigError, quoted
from ..plan.cpu import CpuPlanner
from ..plan.model import Binary, Plan
from ..plan.planner import plan_for_compilers
from ..project import layout
from ..project.spec import Spec
from ..rules.names import Kind
from ..rules.usage import Usage
from ..settings.variables import OTHER_VARIABLES, SETTINGS, gather, variable
from ..target import archs
from ..target.variants import all_variants
from .templates import template

# What follows HWCONFIG_ in names of our own, besides the settings and those made from tables.
_OUR_VARIABLES = (*OTHER_VARIABLES, "INCLUDE_DIR", "VARIANT")
_OUR_MACROS = ("GPU_SOURCES", "H", "VARIANT")


class Variables(NamedTuple):
    """Each file's variables, by what follows HWCONFIG_ in their names."""

    cmake: dict[str, Any]
    shell: dict[str, Any]


def variant_defines(binary: Binary) -> tuple[str, ...]:
    """The first of these selects the variant's section of hwconfig.h."""
    return (f"HWCONFIG_VARIANT_{binary.variant.upper()}", *binary.defines)


def built_variants(plan: Plan, project: Spec | None = None) -> list[Binary]:
    """Lists the target's variants, and then those that only some extension is built for.

    An extension that lists its variants gets the best of those, which need not be the target's.
    `project` is for a plan that was made without the project's extensions.
    """
    cpu = CpuPlanner(plan.target, plan.spec, plan.toolchain.cc)
    found = {binary.variant: binary for binary in plan.compiled.variants}
    for name, extension in (project or plan.spec).extensions.items():
        build = plan.compiled.extensions.get(name)
        if extension.variants:
            for binary in build.binaries if build else cpu.variants(extension.variants):
                found.setdefault(binary.variant, binary)
    return list(found.values())


def variant_flags(plan: Plan, project: Spec | None = None) -> dict[str, tuple[str, ...]]:
    flags = {}
    for binary in built_variants(plan, project):
        defines = [f"-D{each}" for each in variant_defines(binary)]
        flags[binary.variant] = (*binary.flags, *defines)
    return flags


def cflags(plan: Plan, variant: str | None) -> tuple[str, ...]:
    if variant is None:
        return plan.compiled.plain.flags
    flags = variant_flags(plan)
    if variant not in flags:
        raise HwconfigError(
            f"{quoted(variant)} is not among this target's variants ({', '.join(flags)}).",
            "Ask for it with --variants or HWCONFIG_VARIANTS.",
        )
    return flags[variant]


def arch_lists(plan: Plan) -> dict[str, str]:
    """The variables from which torch and CMake read the archs."""
    code = plan.compiled.code
    lists = {
        "TORCH_CUDA_ARCH_LIST": archs.torch_list(code),
        "CUDAARCHS": archs.cmake_list(code),
        "PYTORCH_ROCM_ARCH": ";".join(each for each in code if not archs.sm_number(each)),
    }
    return {name: value for name, value in lists.items() if value}


def all_flags(plan: Plan, project: Spec | None = None) -> dict[str, Any]:
    lists, code = arch_lists(plan), plan.compiled.code
    return {
        "cc": plan.compiled.plain.flags,
        "nvcc": archs.gencode(code),
        "hipcc": archs.offload_archs(code),
        "variants": variant_flags(plan, project),
        "cmake_cuda_architectures": lists.get("CUDAARCHS", ""),
        "torch_cuda_arch_list": lists.get("TORCH_CUDA_ARCH_LIST", ""),
        "pytorch_rocm_arch": lists.get("PYTORCH_ROCM_ARCH", ""),
    }


def _on_cpu(plan: Plan) -> frozenset[str]:
    """The constants that describe the target's CPU, which is not the CPU of every variant."""
    own = Usage(plan.spec).constants_involving(Kind.CPU)
    return frozenset([*own, "CPU_NAME", "CPU_VARIANT"])


def _scalars(plan: Plan) -> dict[str, Any]:
    """For the header: the truth values, numbers and strings, less the names of our own macros."""
    ours = set(_OUR_MACROS)
    ours.update(f"VARIANT_{name}".upper() for name in all_variants(plan.spec.variants))
    ours.update(f"GPU_{name}".upper() for name in GPU_FEATURES)
    for arch in CPU_ARCHS.values():
        ours.update(f"CPU_{name}".upper() for name in arch.features)
    found = {}
    for name, value in _constants(plan).items():
        if _is_scalar(value) and name not in ours:
            found[name] = value
    return found


def _variables(plan: Plan) -> Variables:
    """The scalars and the built-in lists of words, less the names of our own variables."""
    ours = {*_OUR_VARIABLES, *map(str.upper, SETTINGS)}
    # Windows does not tell these from the lower-case ones.
    ours.update(f"CFLAGS_{name}".upper() for name in all_variants(plan.spec.variants))
    cmake = {}
    for name, value in _constants(plan).items():
        if name not in ours and (_is_scalar(value) or _is_word_list(plan, name, value)):
            cmake[name] = value
    # What a compiler is given is ours, whatever constants the project defines.
    flags = all_flags(plan)
    cmake.update(
        CFLAGS=flags["cc"],
        NVCC_FLAGS=flags["nvcc"],
        HIPCC_FLAGS=flags["hipcc"],
        CPU_VARIANTS=tuple(binary.variant for binary in plan.compiled.variants),
        GPU_TARGETS=plan.compiled.code,
    )
    shell = dict(cmake)
    for name in (*plan.spec.own_constants, *plan.spec.presence_constants):
        if name in shell and _is_refused(name):
            del shell[name]
    return Variables(cmake, shell)


def _constants(plan: Plan) -> dict[str, Any]:
    """These files serve compilers, and what those build is for one arch."""
    constants = dict(plan.constants)
    if plan.any_cpu:
        arch = plan.target.cpu.arch
        known = {"CPU_ARCH": arch, "CPU_FEATURES": frozenset(cpu_arch(arch).baseline)}
        for name in known.keys() - plan.spec.own_constants.keys():
            constants[name] = known[name]
    return constants


def _is_scalar(value: Any) -> bool:
    return isinstance(value, (int, float, str))


def _is_word_list(plan: Plan, name: str, value: Any) -> bool:
    if name in ("GPUS", "NOTES") or name in plan.spec.own_constants:
        return False
    return isinstance(value, (tuple, frozenset))


def _is_refused(name: str) -> bool:
    """Whether hwconfig, run by a shell that has this variable, would see a misspelt setting."""
    try:
        gather({variable(name): "1"})
    except HwconfigError:
        return True
    return False


def build_files(plan: Plan) -> dict[str, str]:
    plan = plan_for_compilers(plan)
    context = {
        "plan": plan,
        "compiled": plan.compiled,
        "scalars": _scalars(plan),
        "variables": _variables(plan),
        "on_cpu": _on_cpu(plan),
        "flags": all_flags(plan),
        "arch_lists": arch_lists(plan),
        "variants": built_variants(plan),
    }
    return {name: template(name, **context) for name in layout.BUILD_FILES}


def cpu_check_source(plan: Plan) -> str:
    return template("cpu_check.c", cpu_table=cpu_arch(plan.target.cpu.arch))
