"""GPU products whose sizes are known. product_families.py gives the arch of the rest.

Figures are from XLA's target specs and ROCm's arch table (both published by the ROCm project), from
public deviceQuery printouts (thamada/nvidia-smi and others), and, for the H200, from its driver.
Those marked "one printout" rest on a single public report. An RDNA card's sm_count is half of
its compute units, as HIP counts. From MI300 on, the driver gives the L2 of one chiplet, where AMD's
table adds them all up; it is here only for the chip of which we have rocminfo's printout.
"""

from __future__ import annotations

from typing import NamedTuple


class Product(NamedTuple):
    arch: str
    sm_count: int | None = None
    smem: int | None = None  # opt-in shared memory per block, in bytes
    l2: int | None = None  # in bytes
    # In bytes. NVIDIA's is as one driver gave it, and AMD's is nominal: a card may differ by 1%.
    memory: int | None = None
    # Other names. One that several products share gives only the facts on which they agree.
    also: tuple[str, ...] = ()


_GIB = 2**30

# fmt: off
PRODUCTS = {
    "V100 SXM2": Product(arch="sm_70", sm_count=80, smem=98304, l2=6291456, also=("v100",)),
    "T4": Product(arch="sm_75", sm_count=40, smem=65536, l2=4194304),  # one printout
    "A100 SXM4 80GB": Product(arch="sm_80", sm_count=108, smem=166912, l2=41943040, memory=85100068864, also=("a100",)),
    "A100 SXM4 40GB": Product(arch="sm_80", sm_count=108, smem=166912, l2=41943040, also=("a100",)),
    "A10G": Product(arch="sm_86", sm_count=80, smem=101376, l2=6291456),  # one printout
    "RTX 3090": Product(arch="sm_86", sm_count=82, smem=101376, l2=6291456, memory=25327697920),
    "L4": Product(arch="sm_89", sm_count=58, smem=101376, l2=50331648, memory=23570219008),
    "L40S": Product(arch="sm_89", sm_count=142, smem=101376, l2=100663296, memory=47803596800),
    "RTX 4090": Product(arch="sm_89", sm_count=128, smem=101376, l2=75497472, memory=25386352640),
    "H100 SXM": Product(arch="sm_90", sm_count=132, smem=232448, l2=52428800, memory=84942979072, also=("h100", "h100-80gb-hbm3", "h100-sxm5")),
    "H100 PCIe": Product(arch="sm_90", sm_count=114, smem=232448, l2=52428800, also=("h100",)),
    "H100 NVL": Product(arch="sm_90", sm_count=132, smem=232448, l2=62914560, memory=99861594112, also=("h100",)),
    "H200": Product(arch="sm_90", sm_count=132, smem=232448, l2=62914560, memory=150109880320),
    "GH200": Product(arch="sm_90", sm_count=132, smem=232448, l2=62914560),  # one printout
    "B200": Product(arch="sm_100", sm_count=148, smem=232448, l2=132644864, memory=191514411008),
    "B300 SXM6 AC": Product(arch="sm_103", smem=232448, also=("b300",)),  # one printout; sources disagree on its SM count, 148 or 158
    "GB200": Product(arch="sm_100", sm_count=152, smem=232448, l2=135528448),
    "GB300": Product(arch="sm_103", sm_count=152, smem=232448, l2=135528448),
    "RTX 5090": Product(arch="sm_120", sm_count=170, smem=101376, l2=100663296),  # one printout
    "DGX Spark GB10": Product(arch="sm_121", sm_count=48, smem=101376, l2=25165824, also=("gb10", "dgx-spark")),  # one printout
    "Jetson AGX Orin 64GB": Product(arch="sm_87", sm_count=16, smem=166912, l2=4194304, also=("orin", "jetson-agx-orin")),  # one printout
    "Jetson AGX Orin 32GB": Product(arch="sm_87", sm_count=14, smem=166912, also=("orin", "jetson-agx-orin")),  # 1,792 cores
    "Jetson Orin NX 16GB": Product(arch="sm_87", sm_count=8, smem=166912, l2=2097152, also=("orin", "jetson-orin-nx")),  # one printout
    "Jetson AGX Thor": Product(arch="sm_110", sm_count=20, smem=232448, l2=33554432, also=("thor",)),  # one printout
    "Jetson T4000": Product(arch="sm_110", sm_count=12, smem=232448, also=("thor",)),  # 1,536 cores
    "MI100": Product(arch="gfx908", sm_count=120, smem=65536, l2=8388608, memory=32 * _GIB),
    "MI210": Product(arch="gfx90a", sm_count=104, smem=65536, l2=8388608, memory=64 * _GIB),
    "MI250": Product(arch="gfx90a", sm_count=104, smem=65536, l2=8388608, memory=64 * _GIB),  # one of its two dies
    "MI250X": Product(arch="gfx90a", sm_count=110, smem=65536, l2=8388608, memory=64 * _GIB),  # one of its two dies
    "MI300X": Product(arch="gfx942", sm_count=304, smem=65536, l2=4194304, memory=192 * _GIB),
    "MI300A": Product(arch="gfx942", sm_count=228, smem=65536, memory=128 * _GIB),
    "MI325X": Product(arch="gfx942", sm_count=304, smem=65536, l2=4194304, memory=256 * _GIB),
    "MI350X": Product(arch="gfx950", sm_count=256, smem=163840, memory=288 * _GIB),
    "MI355X": Product(arch="gfx950", sm_count=256, smem=163840, memory=288 * _GIB),
    "RX 7900 XT": Product(arch="gfx1100", sm_count=42, smem=65536, l2=6291456, memory=20 * _GIB),
    "RX 7900 XTX": Product(arch="gfx1100", sm_count=48, smem=65536, l2=6291456, memory=24 * _GIB),
    "W7900": Product(arch="gfx1100", sm_count=48, smem=65536, l2=6291456, memory=48 * _GIB),
}
