"""An extension's own flags, and the target's, sorted by the compiler that they are for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from hwconfig.data.cpu_rows import CpuArch
from hwconfig.target.cflags import oversteps

GPU_KEYS = ("nvcc", "hipcc")

_GPU_ARCH = re.compile(
    r"(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code|--offload-arch)(=.*)?"
)
_SHARED = ("-D", "-U", "-I", "-O", "-std=c++")


def for_cpu(
    flags: Iterable[str], table: CpuArch, features: Sequence[str], dropped: list[str]
) -> list[str]:
    """The flags that cannot turn on more than `features`. The others go to `dropped`."""
    kept: list[str] = []
    for flag in flags:
        (dropped if oversteps(flag, table, features) else kept).append(flag)
    return kept


def for_gpu(
    flags: Iterable[str], table: CpuArch, features: Sequence[str], dropped: list[str]
) -> list[str]:
    """nvcc's or hipcc's flags without their own choice of archs, for the GPU or for the host."""
    kept, remaining = [], iter(flags)
    for flag in remaining:
        name, _, value = flag.partition("=")
        if match := _GPU_ARCH.fullmatch(flag):
            dropped.append(flag if match[2] else f"{flag} {next(remaining, '')}")
        elif name in ("-Xcompiler", "--compiler-options"):
            host = (value or next(remaining, "")).strip("'").replace(",", " ").split()
            kept += [x for each in for_cpu(host, table, features, dropped) for x in (name, each)]
        else:
            kept += for_cpu([flag], table, features, dropped)
    return kept


def through_nvcc(host: Iterable[str]) -> list[str]:
    """Flags for the host compiler, as nvcc takes them."""
    found, remaining = [], iter(host)
    for flag in remaining:
        if flag in ("-include", "-isystem", "-I", "-D", "-U"):
            found += [flag, next(remaining, "")]
        elif flag.startswith(_SHARED) and flag not in ("-Ofast", "-Os", "-Og"):
            found.append(flag)
        elif not flag.startswith("-std="):
            found += ["-Xcompiler", flag.replace(",", "\\,")]
    return found


def host_flags(arguments: Sequence[str] | Mapping[str, Sequence[str]]) -> list[str]:
    """extra_compile_args may be a dict by compiler, as torch has made usual."""
    if not isinstance(arguments, Mapping):
        return list(arguments)
    return [flag for key, flags in arguments.items() if key not in GPU_KEYS for flag in flags]
