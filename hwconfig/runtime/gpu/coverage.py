"""The one rule for which GPU code runs on which arch, and under which driver."""

from __future__ import annotations

from collections.abc import Iterable

from ..versions import cuda_major, cuda_number, cuda_release

# AMD's generic targets, each with the archs that load its code.
AMD_GENERIC_TARGETS = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154",
    "gfx11-7-generic": "gfx1170 gfx1171 gfx1172",
    "gfx12-generic": "gfx1200 gfx1201",
    "gfx12-5-generic": "gfx1250 gfx1251",
}

# These Tegra archs share no machine code with the other archs of their major version.
_TEGRA = (53, 62, 72, 87, 88, 101, 110)
_ORIN = 87  # it does run the other 8.x archs' code, if CUDA 13.2 or newer built that
_THOR = {101, 110}  # CUDA 13 renamed the first to the second


def oldest_driver(toolkit: int, is_ptx: bool = False) -> int:
    """Machine code needs a driver of its toolkit's major version, and PTX one as new as that."""
    major, minor = cuda_release(toolkit)
    return cuda_number(major, minor if is_ptx else 0)


def driver_suffices(toolkit: int | None, driver: int | None, is_ptx: bool = False) -> bool:
    """Where either version is not known, the driver is taken to be new enough."""
    return not toolkit or not driver or driver >= oldest_driver(toolkit, is_ptx)


def toolkit_supports(toolkit: int | None, arch: str) -> bool:
    """CUDA 13 builds no code for NVIDIA's archs below 7.5, and its runtime refuses them."""
    return cuda_major(toolkit or 0) < 13 or int(arch[3:]) >= 75


def covers(
    codes: Iterable[str], arch: str, toolkit: int | None = None, driver: int | None = None
) -> bool:
    """Whether any of `codes`, such as sm_90a, compute_80 or gfx11-generic, launches on `arch`.

    `toolkit` is the CUDA that built the code. Without it, an exception that only newer toolkits
    bring does not apply.
    """
    return any(_code_runs(code, arch, toolkit, driver) for code in codes)


def _code_runs(code: str, arch: str, toolkit: int | None, driver: int | None) -> bool:
    if not (code.startswith(("sm_", "compute_")) and arch.startswith("sm_")):
        return arch in AMD_GENERIC_TARGETS.get(code, code).split()
    is_ptx = code.startswith("compute_")
    if not driver_suffices(toolkit, driver, is_ptx):
        return False
    built, found = int(code.partition("_")[2].rstrip("af")), int(arch[3:])
    if built == found or {built, found} == _THOR:
        return True
    if built > found or code.endswith("a"):
        return False
    if is_ptx and not code.endswith("f"):
        return True
    if built // 10 != found // 10 or built in _TEGRA:
        return False
    if found == _ORIN:
        return (toolkit or 0) >= cuda_number(13, 2)
    return found not in _TEGRA
