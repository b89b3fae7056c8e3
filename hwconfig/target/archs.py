"""GPU archs and code: one parser for every dialect, and what the tables know of each arch.

An arch is hardware (`sm_90`, `gfx942`). Code is what gets compiled: machine code (`sm_90a`), PTX
(`compute_90`) or an AMD code object (`gfx942`).
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..data.gpu import ARCH_LISTS, GPU_FEATURES, NVIDIA_ARCHS, SUFFIXES, NvidiaArch
from ..runtime.coverage import code_runs
from .model import Device

_NVIDIA = re.compile(
    r"(?P<kind>sm_?|compute_?)?(?P<number>[0-9]{1,3}(?:\.[0-9])?)(?P<suffix>[af]?)"
    r"(?P<form>\+ptx|-real|-virtual)?"
)
_AMD = re.compile(r"(gfx[0-9]{1,2}[0-9a-f]{2})(?::(?:sramecc|xnack)[+-])*")


def parse_sm(text: str) -> int | None:
    """`9.0`, `90` and `9` are all 90. Two digits below 20 are a major whose `.0` was lost."""
    match = _NVIDIA.fullmatch(text)
    if not match or match["suffix"] or match["form"]:
        return None
    major, dot, minor = match["number"].partition(".")
    number = int(major) * 10 + int(minor or 0) if dot or int(major) < 20 else int(major)
    return number if 20 <= number <= 999 else None


def parse_code(word: str, bare_has_ptx: bool = False) -> list[str] | None:
    """The code that one entry of a list asks for, or None if it is not an arch.

    Raises ValueError for an arch that cannot have its suffix.
    """
    word = word.lower()
    if amd := _AMD.fullmatch(word):
        return [amd[1]]
    if (named := ARCH_LISTS.get(word.removesuffix("+ptx"))) is not None:
        return [code for entry in named.split() for code in parse_code(entry) or ()]
    match = _NVIDIA.fullmatch(word)
    number = parse_sm(match["number"]) if match else None
    if not match or number is None:
        return None
    suffix, form = match["suffix"], match["form"]
    if suffix and number < (since := SUFFIXES[suffix].since):
        raise ValueError(f"the suffix {suffix} exists only from {dotted(since)} on")
    real, virtual = f"sm_{number}{suffix}", f"compute_{number}{suffix}"
    if form == "-virtual" or (match["kind"] or "").startswith("compute"):
        return [virtual]
    return [real, virtual] if form == "+ptx" or (bare_has_ptx and not form) else [real]


def sm_number(code: str) -> int | None:
    """90 for `sm_90`, `sm_90a` and `compute_90`; None for AMD's."""
    return None if code.startswith("gfx") else int(code.partition("_")[2].rstrip("af"))


def suffix_of(code: str) -> str:
    return code[-1] if code[-1] in "af" and not code.startswith("gfx") else ""


def is_ptx(code: str) -> bool:
    return code.startswith("compute_")


def arch_of(code: str) -> str:
    return code if code.startswith("gfx") else f"sm_{sm_number(code)}"


def dotted(number: int) -> str:
    return f"{number // 10}.{number % 10}"


def in_order(codes: Iterable[str]) -> tuple[str, ...]:
    """Archs or code without repeats: by number, machine code before PTX."""
    return tuple(
        sorted(set(codes), key=lambda code: (sm_number(code) or 0, is_ptx(code), len(code), code))
    )


def devices_in_order(devices: Iterable[Device]) -> tuple[Device, ...]:
    unique = set(devices)
    archs = in_order(device.arch for device in unique)
    return tuple(sorted(unique, key=lambda d: (archs.index(d.arch), d.name or "", repr(d))))


def native_code(arch: str) -> str:
    """The best machine code for one arch: the `a` target where there is one."""
    has_a = (sm_number(arch) or 0) >= SUFFIXES["a"].since
    return f"{arch}a" if has_a else arch


def known_archs() -> tuple[str, ...]:
    return tuple(f"sm_{number}" for number in NVIDIA_ARCHS)


def tegra() -> tuple[int, ...]:
    return tuple(number for number, row in NVIDIA_ARCHS.items() if row.tegra)


def covers(
    codes: Iterable[str], arch: str, toolkit: int | None = None, driver: int | None = None
) -> bool:
    return any(code_runs(code, arch, tegra(), toolkit, driver) for code in codes)


def device_for(arch: str) -> Device:
    """A device of which only the arch is known."""
    row = NVIDIA_ARCHS.get(sm_number(arch) or 0, NvidiaArch())
    return Device(arch, shared_memory_per_block_optin=row.smem)


def has_feature(arch: str, feature: str) -> bool | None:
    """None where the feature belongs to certain archs and this one is newer than our tables."""
    number, row = sm_number(arch), GPU_FEATURES[feature]
    if number is None:
        return False
    if row.since is not None:
        return number >= row.since
    if arch not in known_archs() and number > min(row.archs):
        return None
    return number in row.archs


def features_of(arch: str) -> frozenset[str]:
    return frozenset(name for name in GPU_FEATURES if has_feature(arch, name))


def specific_features() -> frozenset[str]:
    """The features that only `a` and `f` targets offer."""
    return frozenset(name for name, row in GPU_FEATURES.items() if row.archs)


def gencode(codes: Iterable[str]) -> tuple[str, ...]:
    """nvcc's flags. `-arch` is never used, since it embeds PTX that nobody asked for."""
    nvidia = (code for code in codes if sm_number(code))
    return tuple(f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in nvidia)


def offload_archs(codes: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"--offload-arch={code}" for code in codes if not sm_number(code))


def torch_list(codes: Iterable[str]) -> str:
    """TORCH_CUDA_ARCH_LIST. It cannot ask for PTX alone, so such an entry gets machine code too."""
    entries: dict[str, str] = {}
    for code in codes:
        if number := sm_number(code):
            name = dotted(number) + suffix_of(code)
            entries[name] = "+PTX" if is_ptx(code) else entries.get(name, "")
    return ";".join(name + ptx for name, ptx in entries.items())


def cmake_list(codes: Iterable[str]) -> str:
    """CMAKE_CUDA_ARCHITECTURES, also known as CUDAARCHS."""
    return ";".join(
        code.partition("_")[2] + ("-virtual" if is_ptx(code) else "-real")
        for code in codes
        if sm_number(code)
    )
