"""Which embedded GPU code runs on which GPU."""

from __future__ import annotations

from ..versions import cuda_major, cuda_release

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


def code_runs(
    code: str, arch: str, tegra: tuple[int, ...], toolkit: int | None, driver: int | None
) -> bool:
    """Whether `code`, such as sm_90a, compute_80 or gfx11-generic, launches on a GPU of `arch`.

    `toolkit` built the code. Where it or `driver` is None, the driver is taken to be new enough.
    """
    if not (code.startswith(("sm_", "compute_")) and arch.startswith("sm_")):
        return arch in AMD_GENERIC_TARGETS.get(code, code).split()
    is_ptx = code.startswith("compute_")
    if toolkit and driver:
        # The driver compiles PTX, so it must be as new as the toolkit. Machine code needs only
        # a driver of the toolkit's major version.
        if cuda_major(driver) < cuda_major(toolkit):
            return False
        if is_ptx and cuda_release(driver) < cuda_release(toolkit):
            return False
    built = int(code.partition("_")[2].rstrip("af"))
    found = int(arch[3:])
    if built == found:
        return True
    if built > found or code.endswith("a"):
        return False
    if is_ptx and not code.endswith("f"):
        return True
    return built // 10 == found // 10 and built not in tegra and found not in tegra
