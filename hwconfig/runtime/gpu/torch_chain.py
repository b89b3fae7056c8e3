"""Whether a torch can use a GPU: its vendor, then its CUDA against the driver, then its archs."""

from __future__ import annotations

from ..versions import cuda_major, cuda_name, cuda_number, release_of
from .coverage import code_runs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def broken_link(
    torch: Mapping[str, Any],
    vendor: str | None,
    arch: str | None,
    cuda_driver: int | None,
    tegra: tuple[int, ...],
) -> tuple[str, str] | None:
    """What is known to keep this torch from this GPU, and the remedy.

    The first is a clause with no full stop, and the second a sentence. Unknown links are passed
    over. `torch` is what read_torch_files() gives, and `cuda_driver` is a number such as 12080.
    """
    broken = _torch_vendor_link(torch, vendor)
    if broken is None and vendor == "nvidia":
        broken = _torch_driver_link(torch, cuda_driver)
    if broken is None and vendor in ("nvidia", "amd") and arch:
        broken = _torch_arch_link(torch, arch, cuda_driver, tegra)
    return broken


def _torch_vendor_link(torch: Mapping[str, Any], vendor: str | None) -> tuple[str, str] | None:
    if torch.get("hip"):
        kind = "ROCm"
    elif torch.get("cuda"):
        kind = "CUDA"
    elif torch.get("xpu"):
        kind = "XPU"
    else:
        kind = "CPU"

    if vendor == "nvidia":
        needed, maker = "CUDA", "NVIDIA"
    elif vendor == "amd":
        needed, maker = "ROCm", "AMD"
    elif vendor == "intel" and (release_of(torch["version"]) or ()) >= (2, 6):
        needed, maker = "XPU", "Intel"
    else:
        # Other vendors, and Intel before torch 2.6, add their device to torch with a plug-in.
        return None
    if kind == needed:
        return None
    return (
        f"torch {torch['version']} is built for {kind}, and cannot use an {maker} GPU",
        f"Install a torch that is built for {needed}.",
    )


def _torch_driver_link(torch: Mapping[str, Any], driver: int | None) -> tuple[str, str] | None:
    cuda = release_of(torch["cuda"])
    # Machine code needs only a driver of the toolkit's major version.
    if not cuda or not driver or cuda_major(driver) >= cuda[0]:
        return None
    return (
        f"torch {torch['version']} is built for CUDA {torch['cuda']}, "
        f"and the driver supports only CUDA {cuda_name(driver)}",
        f"Install a torch that is built for CUDA {cuda_major(driver)}, "
        f"or a driver for CUDA {cuda[0]}.0 or newer.",
    )


def _torch_arch_link(
    torch: Mapping[str, Any], arch: str, driver: int | None, tegra: tuple[int, ...]
) -> tuple[str, str] | None:
    codes = torch.get("archs")
    if not codes:
        return None
    cuda = release_of(torch.get("cuda") or "") or ()
    major, minor = (*cuda, 0, 0)[:2]
    toolkit = cuda_number(major, minor)
    if toolkit >= 13020:  # from here on, Orin runs the code of the other 8.x archs
        tegra = tuple(number for number in tegra if number != 87)
    spellings = [arch]
    if arch in ("sm_101", "sm_110"):  # CUDA 13 renamed the first to the second
        spellings = ["sm_101", "sm_110"]

    def runs(under: int | None) -> bool:
        return any(
            code_runs(code, name, tegra, toolkit, under) for code in codes for name in spellings
        )

    if runs(driver):
        return None
    remedy = f"Install a torch that is built for {arch}"
    if runs(None):
        return (
            f"torch {torch['version']} has only PTX for {arch}, "
            "and the driver is too old to compile it",
            f"{remedy}, or a driver for CUDA {torch['cuda']} or newer.",
        )
    return (
        f"torch {torch['version']} holds code for {', '.join(codes)}, none of which runs on {arch}",
        f"{remedy}.",
    )
