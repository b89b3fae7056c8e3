"""Whether a torch can use a GPU: its vendor, then its CUDA against the driver, then its archs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..versions import cuda_major, cuda_name, cuda_number, release_of
from .coverage import covers, driver_suffices


def torch_fleet_problem(
    torch: Mapping[str, Any],
    vendor: str | None,
    machines: Sequence[Sequence[str]],
    cuda_driver: int | None,
) -> tuple[str, str] | None:
    """The problem of the first machine on which torch can use no GPU at all.

    `machines` holds each machine's archs, and is empty where only the vendor is known. As for
    torch.cuda.is_available(), one usable GPU in a machine is enough.
    """
    if not machines:
        return torch_problem(torch, vendor, None, cuda_driver)
    for archs in machines:
        problems = [torch_problem(torch, vendor, arch, cuda_driver) for arch in archs]
        if all(problems):
            return problems[0]
    return None


def torch_problem(
    torch: Mapping[str, Any], vendor: str | None, arch: str | None, cuda_driver: int | None
) -> tuple[str, str] | None:
    """What is known to keep this torch from this GPU, as a clause, and the remedy, as a sentence.

    `torch` is what read_torch_files() gives, and `cuda_driver` is a number such as 12080.
    """
    problem = _torch_vendor_problem(torch, vendor)
    if problem is None and vendor == "nvidia":
        problem = _torch_driver_problem(torch, cuda_driver)
    if problem is None and vendor in ("nvidia", "amd") and arch:
        problem = _torch_arch_problem(torch, arch, cuda_driver)
    return problem


def torch_toolkit(torch: Mapping[str, Any]) -> int | None:
    """The CUDA that built this torch, as a number such as 12080."""
    release = release_of(torch.get("cuda") or "")
    return cuda_number(*release[:2]) if release else None


def _torch_vendor_problem(torch: Mapping[str, Any], vendor: str | None) -> tuple[str, str] | None:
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


def _torch_driver_problem(torch: Mapping[str, Any], driver: int | None) -> tuple[str, str] | None:
    toolkit = torch_toolkit(torch)
    if not toolkit or not driver or driver_suffices(toolkit, driver):
        return None
    return (
        f"torch {torch['version']} is built for CUDA {torch['cuda']}, "
        f"and the driver supports only CUDA {cuda_name(driver)}",
        f"Install a torch that is built for CUDA {cuda_major(driver)}, "
        f"or a driver for CUDA {cuda_major(toolkit)}.0 or newer.",
    )


def _torch_arch_problem(
    torch: Mapping[str, Any], arch: str, driver: int | None
) -> tuple[str, str] | None:
    codes, toolkit = torch.get("archs"), torch_toolkit(torch)
    if torch.get("device_wheels") and not covers(codes or (), arch):
        return (
            f"torch {torch['version']} keeps its kernels in a wheel for each arch, "
            f"and the one for {arch} is not installed",
            f"Install amd-torch-device-{arch}=={torch['version']}, from torch's index.",
        )
    if not codes or covers(codes, arch, toolkit, driver):
        return None
    remedy = f"Install a torch that is built for {arch}"
    if arch.startswith("gfx103") and "gfx1030" in codes:  # all of RDNA 2 has one instruction set
        remedy += ", or set HSA_OVERRIDE_GFX_VERSION=10.3.0"
    if covers(codes, arch, toolkit):
        return (
            f"torch {torch['version']} has only PTX for {arch}, "
            "and the driver is too old to compile it",
            f"{remedy}, or a driver for CUDA {torch['cuda']} or newer.",
        )
    return (
        f"torch {torch['version']} holds code for {', '.join(codes)}, none of which runs on {arch}",
        f"{remedy}.",
    )
