"""Reading and rewriting the compiler flags of a project and of the environment."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence

from ..data.cpu import cpu_arch
from ..plan.model import Binary, Plan
from ..probe.compilers.cc import command_in
from ..target.cflags import gnu_flags, is_unlisted_feature, oversteps
from ..target.variants import BASELINE

_HOST_VARIABLES: tuple[str, ...] = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
if os.name == "nt":
    _HOST_VARIABLES += ("CL", "_CL_")  # MSVC puts these before and after its arguments
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_GPU_VARIABLES = (*_NVCC_VARIABLES, "CUDAFLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPFLAGS")

_GPU_ARCH = re.compile(
    r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code|--offload-arch)(=.*)?"
)
_TO_HOST = ("-Xcompiler", "--compiler-options")
_NATIVE = re.compile(r"-m(arch|cpu)=native[\w+-]*")

# Flags that only nvcc or hipcc knows. Those of the first kind may take their value as a separate
# argument.
_GPU_ONLY_WITH_VALUE = re.compile(
    r"-rdc|--relocatable-device-code|-Xptxas|--ptxas-options|-Xnvlink|-Xfatbin|-Xcudafe"
    r"|-Xcompiler|--compiler-options|--?maxrregcount|--default-stream|--threads"
    r"|--?(ftz|fmad|prec-div|prec-sqrt|diag-suppress)|-gencode|--generate-code"
)
_GPU_ONLY = re.compile(
    r"-dc|--device-c|-dlto|--?use_fast_math|--?lineinfo|--generate-line-info|--?expt-[\w-]+"
    r"|--?extended-lambda|-f(no-)?gpu-[\w-]+|--offload-compress|-arch=\w+|--offload-arch=.+"
)
_RELOCATABLE = re.compile(
    r"(^| )((-rdc|--relocatable-device-code)[= ]true|-dc|--device-c|-dlto|-fgpu-rdc)( |$)"
)


def baseline(plan: Plan) -> Binary:
    """Returns the way to compile that runs on every CPU of the target's arch."""
    if plan.toolchain.cc and plan.toolchain.cc.kind == "msvc":
        return Binary(BASELINE)
    return Binary(BASELINE, flags=gnu_flags(cpu_arch(plan.target.cpu.arch), ()))


def common_binary(plan: Plan, all_have_loaders: bool) -> Binary:
    """Returns the way to compile code that can end up in any of the build's binaries."""
    binaries = [each for build in plan.compiled.extensions.values() for each in build.binaries]
    if all_have_loaders:
        for candidate in binaries:
            if all(set(candidate.features) <= set(other.features) for other in binaries):
                return candidate
    return baseline(plan)


def beyond(plan: Plan, binary: Binary, unlisted: bool) -> Callable[[str], bool]:
    """Returns a test for flags that need CPU features which the binary's loader does not check."""
    table = cpu_arch(plan.target.cpu.arch)

    def test(flag: str) -> bool:
        if unlisted and is_unlisted_feature(flag, table):
            return True
        return flag not in binary.flags and oversteps(flag, table, binary.features)

    return test


def clean_environment(plan: Plan, common: Binary) -> set[str]:
    """Takes CPU flags and GPU archs out of the variables that compilers, CMake and Make read.

    Returns the flags that were left out.
    """
    left_out: set[str] = set()
    for name in (*_HOST_VARIABLES, *_GPU_VARIABLES):
        words = command_in(name, os.environ)
        kept, dropped = without(words, beyond(plan, common, unlisted=True))
        if name in _GPU_VARIABLES:
            kept, archs = without_gpu_archs(kept)
            dropped += archs
        if not dropped:
            continue
        left_out.update(dropped)
        if name in ("CFLAGS", "CXXFLAGS"):
            kept += common.flags
        if name in _NVCC_VARIABLES or os.name == "nt":  # these know only double quotes
            os.environ[name] = subprocess.list2cmdline(kept)
        else:
            os.environ[name] = shlex.join(kept)
    return left_out


def without(flags: Iterable[str], unwanted: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Returns the flags that stay and those that go, looking also inside nvcc's -Xcompiler."""
    kept: list[str] = []
    dropped: list[str] = []
    remaining = iter(flags)
    for flag in remaining:
        name, _, value = flag.partition("=")
        written, inner = [flag], [flag]
        if name in _TO_HOST or name == "-Xarch_host":
            if not value:
                value = next(remaining, "")
                written.append(value)
            inner = re.split(r"(?<!\\)[,\s]+", value.strip("'\" "))
        if not any(map(unwanted, inner)):
            kept += written
            continue
        for word in inner:
            if unwanted(word):
                dropped.append(word)
            else:
                kept += [name, word]
    return kept, dropped


def without_gpu_archs(flags: Iterable[str]) -> tuple[list[str], list[str]]:
    kept, dropped, remaining = [], [], iter(flags)
    for flag in remaining:
        match = _GPU_ARCH.fullmatch(flag)
        if match is None:
            kept.append(flag)
        elif match[2]:
            dropped.append(flag)
        else:
            dropped.append(f"{flag} {next(remaining, '')}")
    return kept, dropped


def is_native(flag: str) -> bool:
    return _NATIVE.fullmatch(flag) is not None


def replace_native(flags: Iterable[str], binary: Binary) -> list[str]:
    """Replaces flags such as -march=native with the binary's own CPU flags."""
    replaced: list[str] = []
    remaining = iter(flags)
    for flag in remaining:
        unit = [flag, next(remaining, "")] if flag in (*_TO_HOST, "-Xarch_host") else [flag]
        kept, dropped = without(unit, is_native)
        replaced += kept
        if dropped and is_native(flag):
            replaced += binary.flags
        elif dropped:
            for each in binary.flags:
                replaced += [flag.partition("=")[0], each]
    return replaced


def split_by_compiler(flags: Iterable[str]) -> tuple[list[str], list[str]]:
    """Splits one list of flags into the host compiler's and those only for nvcc or hipcc."""
    host, gpu, remaining = [], [], iter(flags)
    for flag in remaining:
        name, has_value, _ = flag.partition("=")
        if _GPU_ONLY_WITH_VALUE.fullmatch(name):
            gpu += [flag] if has_value else [flag, next(remaining, "")]
        elif _GPU_ONLY.fullmatch(flag):
            gpu.append(flag)
        else:
            host.append(flag)
    return host, gpu


def makes_relocatable_code(gpu_flags: Iterable[str]) -> bool:
    """Whether the objects need a device link."""
    return _RELOCATABLE.search(" ".join(gpu_flags)) is not None


def needs_device_link(gpu_flags: Sequence[str]) -> bool:
    """Whether these flags, or those that nvcc takes from the environment, need a device link."""
    inherited = [os.environ.get(name, "") for name in _NVCC_VARIABLES]
    return makes_relocatable_code([*gpu_flags, *inherited])


def through_nvcc(host: Iterable[str]) -> list[str]:
    """Flags for the host compiler, as nvcc takes them."""
    found, remaining = [], iter(host)
    for flag in remaining:
        if flag in ("-include", "-isystem", "-I", "-U"):
            found += [flag, next(remaining, "")]
        elif flag.startswith("-D"):
            found.append(nvcc_define(flag[2:] or next(remaining, "")))
        elif re.fullmatch(r"-[UI].+|-O\d?|-std=c\+\+.+", flag):
            found.append(flag)
        elif not flag.startswith("-std="):
            found += ["-Xcompiler", flag.replace(",", "\\,")]
    return found


def nvcc_define(definition: str) -> str:
    """nvcc splits a -D at commas, and then passes it through a shell, inside double quotes."""
    for_shell = definition
    if os.name != "nt":  # cmd.exe gives these no meaning
        for_shell = re.sub(r"([\\$`])", r"\\\1", definition)
    return "-D" + re.sub(r'([\\,"])', r"\\\1", for_shell)
