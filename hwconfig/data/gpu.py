"""NVIDIA archs and their features, as ptxas 13.5 assembles them."""

from __future__ import annotations

from typing import NamedTuple


class GpuFeature(NamedTuple):
    since: int | None = None  # it is part of plain PTX, so every later arch has it
    archs: tuple[int, ...] = ()  # it exists only there, in code built for an `a` or `f` target


class NvidiaArch(NamedTuple):
    smem: int | None = None  # opt-in shared memory per block, in bytes
    toolkit: str = ""  # the first CUDA that builds it
    tegra: bool = False  # its machine code is not shared with any other arch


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

NVIDIA_ARCHS = {
    50: NvidiaArch(smem=49152),
    52: NvidiaArch(smem=49152),
    53: NvidiaArch(smem=49152, tegra=True),
    60: NvidiaArch(smem=49152),
    61: NvidiaArch(smem=49152),
    62: NvidiaArch(smem=49152, tegra=True),
    70: NvidiaArch(smem=98304),
    72: NvidiaArch(smem=98304, tegra=True),
    75: NvidiaArch(smem=65536),
    80: NvidiaArch(smem=166912, toolkit="11.0"),
    86: NvidiaArch(smem=101376, toolkit="11.1"),
    87: NvidiaArch(smem=166912, toolkit="11.4", tegra=True),
    88: NvidiaArch(toolkit="13.0", tegra=True),
    89: NvidiaArch(smem=101376, toolkit="11.8"),
    90: NvidiaArch(smem=232448, toolkit="11.8"),
    100: NvidiaArch(smem=232448, toolkit="12.8"),
    101: NvidiaArch(smem=232448, toolkit="12.8", tegra=True),
    103: NvidiaArch(smem=232448, toolkit="12.9"),
    107: NvidiaArch(toolkit="13.4"),
    110: NvidiaArch(smem=232448, toolkit="13.0", tegra=True),
    120: NvidiaArch(smem=101376, toolkit="12.8"),
    121: NvidiaArch(smem=101376, toolkit="12.9"),
}

SUFFIXES = {
    "a": Suffix(since=90, toolkit="12.0"),
    "f": Suffix(since=100, toolkit="12.9"),
}

#: Names for lists. Generations are as torch expands them.
ARCH_LISTS = {
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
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
