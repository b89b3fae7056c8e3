"""Which embedded GPU code runs on which GPU."""

from __future__ import annotations


def code_runs(
    code: str, arch: str, tegra: tuple[int, ...], toolkit: int | None, driver: int | None
) -> bool:
    """Whether `code`, such as sm_90a or compute_80, launches on a GPU of `arch`.

    `toolkit` built the code. Where it or `driver` is None, the driver is taken to be new enough.
    """
    if not (code.startswith(("sm_", "compute_")) and arch.startswith("sm_")):
        return code == arch
    kind, _, name = code.partition("_")
    built, found = int(name.rstrip("af")), int(arch[3:])
    if toolkit and driver:
        # The driver compiles PTX, so it must be as new as the toolkit. Machine code needs only
        # a driver of the toolkit's major version.
        step = 10 if kind == "compute" else 1000
        if driver // step < toolkit // step:
            return False
    if built == found or name.endswith("a"):
        return built == found
    if kind == "compute" and not name.endswith("f"):
        return built < found
    same_family = built // 10 == found // 10 and built not in tegra and found not in tegra
    return same_family and built < found
