"""Reading and rewriting other people's compiler flags."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from hwconfig.plan.model import Binary

#: The keys of an extra_compile_args dict that are not for the host compiler.
GPU_KEYS = ("nvcc", "hipcc", "nvcc_dlink")

_GPU_ARCH = re.compile(
    r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code|--offload-arch)(=.*)?"
)
_TO_HOST = ("-Xcompiler", "--compiler-options")
_NATIVE = re.compile(r"-m(arch|cpu)=native[\w+-]*")

# Flags that only nvcc or hipcc knows. Those of the first kind may have their value apart.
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


def without(flags: Iterable[str], unwanted: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """The flags that stay, and those that go. It looks into what nvcc passes on to the host."""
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
    """The flags, with the binary's CPU wherever they ask for the builder's."""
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
    """One list for all of an extension's sources, as the host's flags and nvcc's or hipcc's own."""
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
    for_shell = re.sub(r"([\\$`])", r"\\\1", definition)
    return "-D" + re.sub(r'([\\,"])', r"\\\1", for_shell)


def host_flags(arguments: Sequence[str] | Mapping[str, Sequence[str]]) -> list[str]:
    """extra_compile_args may be a dict by compiler, as torch has made usual."""
    if not isinstance(arguments, Mapping):
        return list(arguments)
    return [flag for key, flags in arguments.items() if key not in GPU_KEYS for flag in flags]
