"""GPU archs, code and CUDA versions in every dialect, and what the tables know of each arch.

An arch is hardware (`sm_90`, `gfx942`). Code is what gets compiled: machine code (`sm_90a`), PTX
(`compute_90`) or an AMD code object (`gfx942`, `gfx11-generic`).
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..data.gpu import (
    AMD_ARCHS,
    ARCH_LISTS,
    DRIVER_RELEASES,
    DTYPES,
    GPU_FEATURES,
    NVIDIA_ARCHS,
    SUFFIXES,
    GpuFeature,
    NvidiaArch,
)
from ..runtime.gpu.coverage import AMD_GENERIC_TARGETS
from ..runtime.gpu.coverage import covers as covers
from ..runtime.versions import cuda_number
from .model import Device

_NVIDIA = re.compile(
    r"(?P<kind>sm_?|compute_?)?(?P<number>[0-9]{1,3}(?:\.[0-9])?)(?P<suffix>[af]?)"
    r"(?P<form>\+ptx|-real|-virtual)?"
)
_AMD = re.compile(
    rf"(gfx[0-9]{{1,2}}[0-9a-f]{{2}}|{'|'.join(AMD_GENERIC_TARGETS)})(?::(?:sramecc|xnack)[+-])*"
)


def parse_sm(text: str) -> int | None:
    """`9.0`, `90` and `9` are all 90. Two digits below 20 are a major whose `.0` was lost."""
    match = _NVIDIA.fullmatch(text)
    if not match or match["suffix"] or match["form"]:
        return None
    major, dot, minor = match["number"].partition(".")
    number = int(major)
    if dot or number < 20:
        number = number * 10 + int(minor or 0)
    if 20 <= number <= 999:
        return number
    return None


def parse_code(word: str, bare_has_ptx: bool = False) -> list[str] | None:
    """The code that one entry of a list asks for, or None if it is not an arch.

    Raises ValueError for an arch that cannot have its suffix.
    """
    word = word.lower()
    if amd := _AMD.fullmatch(word):
        return [amd[1]]
    if named := ARCH_LISTS.get(word.removesuffix("+ptx")):
        codes: list[str] = []
        for entry in named.split():
            codes += parse_code(entry) or ()
        return codes
    match = _NVIDIA.fullmatch(word)
    if not match:
        return None
    number = parse_sm(match["number"])
    if number is None:
        return None
    suffix, form = match["suffix"], match["form"]
    if suffix and number < SUFFIXES[suffix].since:
        first = dotted(SUFFIXES[suffix].since)
        raise ValueError(f"the suffix {suffix} exists only from {first} on")
    real, virtual = f"sm_{number}{suffix}", f"compute_{number}{suffix}"
    if form == "-virtual" or word.startswith("compute"):
        return [virtual]
    if form == "+ptx" or (bare_has_ptx and not form):
        return [real, virtual]
    return [real]


def sm_number(code: str) -> int | None:
    """90 for `sm_90`, `sm_90a` and `compute_90`; None for AMD's."""
    if code.startswith("gfx"):
        return None
    return int(code.partition("_")[2].rstrip("af"))


def suffix_of(code: str) -> str:
    if code.endswith(("a", "f")) and not code.startswith("gfx"):
        return code[-1]
    return ""


def is_ptx(code: str) -> bool:
    return code.startswith("compute_")


def archs_of(code: str) -> tuple[str, ...]:
    """The archs that code names: one, or all of an AMD generic target's."""
    if code.startswith("gfx"):
        return tuple(AMD_GENERIC_TARGETS.get(code, code).split())
    return (f"sm_{sm_number(code)}",)


def arch_of(code: str) -> str:
    """The oldest arch that code names."""
    return archs_of(code)[0]


def dotted(number: int) -> str:
    return f"{number // 10}.{number % 10}"


def in_order(codes: Iterable[str]) -> tuple[str, ...]:
    """Archs or code without repeats: by number, machine code before PTX."""
    return tuple(sorted(set(codes), key=_position))


def _position(code: str) -> tuple[int, bool, int, str]:
    return sm_number(code) or 0, is_ptx(code), len(code), code


def devices_in_order(devices: Iterable[Device]) -> tuple[Device, ...]:
    """One device for each model. Its cards may differ in memory, as under ECC: the least counts."""
    models: dict[Device, Device] = {}
    for device in devices:
        model = replace(device, memory=None)
        if model not in models or (device.memory or 0) < (models[model].memory or 0):
            models[model] = device
    return tuple(sorted(models.values(), key=lambda d: (_position(d.arch), d.name or "", repr(d))))


def native_code(arch: str) -> str:
    """The best machine code for one arch: the `a` target where there is one."""
    if (sm_number(arch) or 0) >= SUFFIXES["a"].since:
        return f"{arch}a"
    return arch


def known_archs(vendor: str = "nvidia") -> tuple[str, ...]:
    """The archs in our tables; none for a vendor that has no table."""
    if vendor == "nvidia":
        return tuple(f"sm_{number}" for number in NVIDIA_ARCHS)
    if vendor == "amd":
        return tuple(AMD_ARCHS)
    return ()


def only_integrated(archs: Sequence[str]) -> bool:
    """Whether there are GPUs, and all of them are just the graphics that come with a Ryzen."""
    for arch in archs:
        if arch not in AMD_ARCHS or not AMD_ARCHS[arch].integrated:
            return False
    return bool(archs)


def device_for(arch: str) -> Device:
    """A device of which only the arch is known."""
    number = sm_number(arch)
    if number is not None:
        smem = NVIDIA_ARCHS.get(number, NvidiaArch()).smem
        return Device(arch, shared_memory_per_block_optin=smem, warp_size=32)
    if arch in AMD_ARCHS:
        return Device(arch, warp_size=AMD_ARCHS[arch].warp_size)
    return Device(arch)


def has_feature(arch: str, feature: str) -> bool | None:
    """None where the feature belongs to certain archs and this one is newer than our tables."""
    number = sm_number(arch)
    if number is None:
        return False
    return _nvidia_has(number, GPU_FEATURES[feature])


def has_dtype(arch: str, dtype: str) -> bool | None:
    """Whether the arch computes on one of DTYPES in hardware; None where no table says."""
    number = sm_number(arch)
    if number is not None:
        return _nvidia_has(number, DTYPES[dtype])
    if arch not in AMD_ARCHS:
        return None
    return dtype in AMD_ARCHS[arch].dtypes


def has_amd_feature(arch: str, feature: str) -> bool | None:
    """Whether the arch has one of AMD_FEATURES; None for an AMD arch that is not in our table."""
    if sm_number(arch):
        return False
    if arch not in AMD_ARCHS:
        return None
    return feature in AMD_ARCHS[arch].features


def _nvidia_has(number: int, row: GpuFeature) -> bool | None:
    if row.since is not None:
        return number >= row.since
    if number not in NVIDIA_ARCHS and number > min(row.archs):
        return None
    return number in row.archs


def features_of(arch: str) -> frozenset[str]:
    return frozenset(name for name in GPU_FEATURES if has_feature(arch, name))


def specific_features() -> frozenset[str]:
    """The features that only `a` and `f` targets offer."""
    return frozenset(name for name, row in GPU_FEATURES.items() if row.archs)


def gencode(codes: Iterable[str]) -> tuple[str, ...]:
    """nvcc's flags. `-arch` is never used, since it embeds PTX that nobody asked for."""
    flags = []
    for code in codes:
        if sm_number(code):
            flags.append(f"-gencode=arch=compute_{code.partition('_')[2]},code={code}")
    return tuple(flags)


def offload_archs(codes: Iterable[str]) -> tuple[str, ...]:
    """hipcc's flags. A generic target exists only in version 6 of the code object format."""
    amd = [code for code in codes if not sm_number(code)]
    flags = [f"--offload-arch={code}" for code in amd]
    if AMD_GENERIC_TARGETS.keys() & amd:
        flags.append("-mcode-object-version=6")
    return tuple(flags)


def torch_list(codes: Iterable[str]) -> str:
    """TORCH_CUDA_ARCH_LIST. It cannot ask for PTX alone, so such an entry gets machine code too."""
    entries: dict[str, str] = {}
    for code in codes:
        number = sm_number(code)
        if number is None:
            continue
        name = dotted(number) + suffix_of(code)
        if is_ptx(code):
            entries[name] = f"{name}+PTX"
        else:
            entries.setdefault(name, name)
    return ";".join(entries.values())


def cmake_list(codes: Iterable[str]) -> str:
    """CMAKE_CUDA_ARCHITECTURES, also known as CUDAARCHS."""
    entries = []
    for code in codes:
        if is_ptx(code):
            entries.append(f"{code.removeprefix('compute_')}-virtual")
        elif sm_number(code):
            entries.append(f"{code.removeprefix('sm_')}-real")
    return ";".join(entries)


def parse_cuda(text: str) -> int | None:
    """`12.8`, `12080` and the driver release `570.26` are all 12080."""
    match = re.fullmatch(r"(?:cuda ?|r|v)?([0-9]{1,5})(?:\.([0-9]{1,3}))?(?:\.[0-9]{1,3})?", text)
    if not match:
        return None
    major, minor = int(match[1]), int(match[2] or 0)
    if major >= 1000:  # the driver's own number
        if match[2] is None and major >= 9000 and major % 10 == 0:
            return major
        return None
    if major >= 100:
        for name, release in reversed(DRIVER_RELEASES.items()):
            if release <= major:
                return parse_cuda(name)
        return None
    if major < 9 or minor >= 100:
        return None
    return cuda_number(major, minor)
