"""GPU archs and their features, as ptxas 13.5 and LLVM assemble them."""

from __future__ import annotations

from typing import NamedTuple


class GpuFeature(NamedTuple):
    since: int | None = None  # it is part of plain PTX, so every later arch has it
    archs: tuple[int, ...] = ()  # it exists only there, in code built for an `a` or `f` target


class NvidiaArch(NamedTuple):
    smem: int | None = None  # opt-in shared memory per block, in bytes
    toolkit: str = ""  # the first CUDA that builds it


class AmdArch(NamedTuple):
    features: tuple[str, ...] = ()  # of AMD_FEATURES
    dtypes: tuple[str, ...] = ()  # of DTYPES
    warp_size: int = 64
    smem: int = 65536  # shared memory (LDS) per block, in bytes
    # The graphics of a desktop or laptop CPU, which a machine has whether or not anyone means to
    # compute on it. APUs that are bought for their GPU, MI300A and Strix Halo, are not marked.
    integrated: bool = False


class Suffix(NamedTuple):
    since: int  # the first arch with it
    toolkit: str  # the first CUDA with it


GPU_FEATURES = {
    "bf16": GpuFeature(since=80),
    "cp_async": GpuFeature(since=80),
    "fp8": GpuFeature(since=89),
    "tma": GpuFeature(since=90),
    "clusters": GpuFeature(since=90),
    "pdl": GpuFeature(since=90),
    "wgmma": GpuFeature(archs=(90,)),
    "tcgen05": GpuFeature(archs=(100, 101, 103, 107, 110)),
    "fp4": GpuFeature(archs=(100, 101, 103, 107, 110, 120, 121)),
}

#: The data types that a rule can ask for, each with the NVIDIA archs that have it in hardware.
DTYPES = {
    "bf16": GPU_FEATURES["bf16"],
    "tf32": GpuFeature(since=80),
    "fp8": GPU_FEATURES["fp8"],
    "fp4": GPU_FEATURES["fp4"],
}

NVIDIA_ARCHS = {
    50: NvidiaArch(smem=49152),
    52: NvidiaArch(smem=49152),
    53: NvidiaArch(smem=49152),
    60: NvidiaArch(smem=49152),
    61: NvidiaArch(smem=49152),
    62: NvidiaArch(smem=49152),
    70: NvidiaArch(smem=98304),
    72: NvidiaArch(smem=98304),
    75: NvidiaArch(smem=65536),
    80: NvidiaArch(smem=166912, toolkit="11.0"),
    86: NvidiaArch(smem=101376, toolkit="11.1"),
    87: NvidiaArch(smem=166912, toolkit="11.4"),
    88: NvidiaArch(toolkit="13.0"),
    89: NvidiaArch(smem=101376, toolkit="11.8"),
    90: NvidiaArch(smem=232448, toolkit="11.8"),
    100: NvidiaArch(smem=232448, toolkit="12.8"),
    101: NvidiaArch(smem=232448, toolkit="12.8"),
    103: NvidiaArch(smem=232448, toolkit="12.9"),
    107: NvidiaArch(toolkit="13.4"),
    110: NvidiaArch(smem=232448, toolkit="13.0"),
    120: NvidiaArch(smem=101376, toolkit="12.8"),
    121: NvidiaArch(smem=101376, toolkit="12.9"),
}

#: AMD's families, and their matrix units.
AMD_FEATURES = ("cdna", "rdna", "mfma", "wmma")

_GCN = AmdArch()
_CDNA = AmdArch(features=("cdna", "mfma"), dtypes=("bf16",))
_RDNA = AmdArch(features=("rdna",), warp_size=32)
_RDNA3 = AmdArch(features=("rdna", "wmma"), dtypes=("bf16",), warp_size=32)
_RDNA4 = _RDNA3._replace(dtypes=("bf16", "fp8"))
_CDNA5 = AmdArch(
    features=("cdna", "wmma"), dtypes=("bf16", "fp8", "fp4"), warp_size=32, smem=327680
)

AMD_ARCHS = {
    "gfx803": _GCN,
    "gfx900": _GCN,
    "gfx902": _GCN._replace(integrated=True),
    "gfx904": _GCN,
    "gfx906": _GCN,
    "gfx908": _CDNA,
    "gfx909": _GCN._replace(integrated=True),
    "gfx90a": _CDNA,
    "gfx90c": _GCN._replace(integrated=True),
    "gfx942": _CDNA._replace(dtypes=("bf16", "tf32", "fp8")),
    "gfx950": _CDNA._replace(dtypes=("bf16", "fp8", "fp4"), smem=163840),
    "gfx1010": _RDNA,
    "gfx1011": _RDNA,
    "gfx1012": _RDNA,
    "gfx1013": _RDNA,
    "gfx1030": _RDNA,
    "gfx1031": _RDNA,
    "gfx1032": _RDNA,
    "gfx1033": _RDNA._replace(integrated=True),
    "gfx1034": _RDNA,
    "gfx1035": _RDNA._replace(integrated=True),
    "gfx1036": _RDNA._replace(integrated=True),
    "gfx1100": _RDNA3,
    "gfx1101": _RDNA3,
    "gfx1102": _RDNA3,
    "gfx1103": _RDNA3._replace(integrated=True),
    "gfx1150": _RDNA3._replace(integrated=True),
    "gfx1151": _RDNA3,
    "gfx1152": _RDNA3._replace(integrated=True),
    "gfx1153": _RDNA3._replace(integrated=True),
    "gfx1154": _RDNA3._replace(integrated=True),
    "gfx1170": _RDNA4._replace(integrated=True),
    "gfx1171": _RDNA4._replace(integrated=True),
    "gfx1172": _RDNA4._replace(integrated=True),
    "gfx1200": _RDNA4,
    "gfx1201": _RDNA4,
    "gfx1250": _CDNA5,
    "gfx1251": _CDNA5,
}

SUFFIXES = {
    "a": Suffix(since=90, toolkit="12.0"),
    "f": Suffix(since=100, toolkit="12.9"),
}

#: Names for lists. Generations are as torch expands them.
ARCH_LISTS = {
    "kepler": "3.5+PTX",
    "kepler+tesla": "3.7",
    "maxwell": "5.0 5.2+PTX",
    "maxwell+tegra": "5.3",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "volta+tegra": "7.2",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ampere+tegra": "8.7",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "blackwell+tegra": "11.0",
    "all": "7.0 7.5 8.0 8.6 8.9 9.0+PTX 10.0 10.3 12.0+PTX 12.1",
    "all-major": "7.0 7.5 8.0 9.0+PTX 10.0 12.0+PTX",
}

#: The first driver release that supports each CUDA version.
DRIVER_RELEASES = {
    "11.0": 450,
    "11.1": 455,
    "11.2": 460,
    "11.3": 465,
    "11.4": 470,
    "11.5": 495,
    "11.6": 510,
    "11.7": 515,
    "11.8": 520,
    "12.0": 525,
    "12.1": 530,
    "12.2": 535,
    "12.3": 545,
    "12.4": 550,
    "12.5": 555,
    "12.6": 560,
    "12.8": 570,
    "12.9": 575,
    "13.0": 580,
    "13.1": 590,
    "13.2": 595,
    "13.3": 610,
}
