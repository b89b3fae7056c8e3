"""Which GPUs this machine has. Builds, commands, first imports and the fit check all ask here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...data.vendors import VENDORS
from ..cpu import process_arch
from ..process import run
from .intel import has_intel_gpu
from .kfd import (
    find_rocminfo,
    gfx_arch,
    hip_version,
    is_withheld,
    kfd_nodes,
    visible_amd_agents,
)

_NO_DEVICE = 100
_CUDA_ERROR_CAUSES = {
    34: "the toolkit's stub libcuda was found in place of the driver",
    802: "the system is not ready; on NVSwitch machines the fabric manager must run",
    803: "the kernel module and libcuda are of different versions",
    804: "this GPU does not support the forward-compatible libcuda that was found",
}


@dataclass(frozen=True)
class DetectedGpu:
    present: bool | None  # None: unknown
    vendor: str | None = None
    devices: Sequence[dict[str, Any]] = ()
    why: str = ""  # the reason, where none is present or it is unknown
    masked: bool = False  # it is unknown only because this process is denied every device
    source: str = "probed"
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    cuda_driver: int | None = None
    hip_driver: int | None = None


def detect_gpu(
    environ: Mapping[str, str],
    ask_cuda: Callable[[], dict[str, Any]],
    preferred: str | None = None,
    only_integrated: Callable[[list[str]], bool] | None = None,
    has_rocm_torch: Callable[[], bool] | None = None,
) -> DetectedGpu:
    """The GPUs of one vendor: the `preferred` one if it is here, else NVIDIA, AMD or another.

    `ask_cuda` gives what cuda_report() gives, from this process or from a child. With
    `only_integrated`, another vendor's card outranks the graphics of an AMD CPU.

    Most laptops have Intel's graphics and never compute on them, so those are looked for only if
    they are preferred.
    """
    if preferred == "amd":
        first = detect_amd("/", environ)
    elif preferred == "intel":
        first = detect_intel()
    else:
        first = detect_by_command([preferred] if preferred else [], environ)
    if first and first.present:
        return first

    nvidia = detect_nvidia(ask_cuda(), "/", environ)
    if nvidia.present:
        return nvidia
    amd = None
    # An NVIDIA card that cannot be seen may well sit beside an integrated AMD one.
    if nvidia.present is False:
        amd = detect_amd("/", environ, has_rocm_torch)
    if amd and not (only_integrated and only_integrated([each["arch"] for each in amd.devices])):
        return amd
    return detect_by_command(VENDORS, environ) or amd or detect_apple() or nvidia


def detect_apple() -> DetectedGpu | None:
    """Every Apple Silicon Mac is taken to have a GPU, even a virtual one. Metal is not asked."""
    import platform

    if platform.system() == "Darwin" and process_arch() == "aarch64":
        return DetectedGpu(True, "apple")
    return None


def detect_intel() -> DetectedGpu | None:
    return DetectedGpu(True, "intel") if has_intel_gpu() else None


def detect_nvidia(report: dict[str, Any], root: str, environ: Mapping[str, str]) -> DetectedGpu:
    """What the driver's report means."""
    if report.get("missing"):
        return _without_cuda_driver(root, environ)
    if "unanswered" in report:
        return DetectedGpu(None, why=f"the CUDA driver's probe {report['unanswered']}")
    code, version = report.get("code"), report.get("version")
    if "error" in report and code != _NO_DEVICE:
        cause = f" ({_CUDA_ERROR_CAUSES[code]})" if code in _CUDA_ERROR_CAUSES else ""
        return DetectedGpu(None, why=f"the CUDA driver does not work: {report['error']}{cause}")

    masks = ["CUDA_VISIBLE_DEVICES"] if "CUDA_VISIBLE_DEVICES" in environ else []
    if report.get("devices"):
        notes = _mask_notes(masks)
        return DetectedGpu(True, "nvidia", report["devices"], notes=notes, cuda_driver=version)
    if masks:
        why = "CUDA_VISIBLE_DEVICES hides every device"
        return DetectedGpu(None, why=why, masked=True, cuda_driver=version)
    return DetectedGpu(False, why="the CUDA driver lists no device", cuda_driver=version)


def _without_cuda_driver(root: str, environ: Mapping[str, str]) -> DetectedGpu:
    if environ.get("NVIDIA_VISIBLE_DEVICES", "").lower() not in ("", "none", "void"):
        why = (
            "this is a CUDA image (NVIDIA_VISIBLE_DEVICES is set) with no driver in it, as during"
            " an image build"
        )
        return DetectedGpu(None, why=why, masked=True)
    if os.path.exists(os.path.join(root, "dev/nvidiactl")):
        why = "/dev/nvidiactl exists, but libcuda.so.1 is not on the library path"
        return DetectedGpu(None, why=why)
    return DetectedGpu(False, why="no GPU was found")


def _mask_notes(masks: list[str]) -> tuple[str, ...]:
    return tuple(
        f"{mask} was set, so only the GPUs that it lets through were seen" for mask in masks
    )


def detect_amd(
    root: str, environ: Mapping[str, str], has_rocm_torch: Callable[[], bool] | None = None
) -> DetectedGpu | None:
    """None where there is no sign of an AMD GPU. This needs no ROCm install, except on WSL."""
    agents = visible_amd_agents(root, environ)
    if agents is None:
        return _amd_on_wsl_without_answer(root, environ, has_rocm_torch)
    if not agents:
        return _no_visible_amd_gpu(root, environ)

    notes, warnings = set(_mask_notes(_amd_masks(environ))), set()
    for agent in agents:
        arch, variable = agent["device"]["arch"], agent["override"]
        if variable and not gfx_arch({}, environ[variable]):
            warnings.add(
                f"{variable} is {environ[variable][:100]!r}, and ROCm does not start unless that"
                " is a version such as 10.3.0"
            )
        if arch is None:
            why = "this kernel lists an AMD GPU without its gfx_target_version"
            return DetectedGpu(None, why=why)
        if arch != agent["real_arch"]:
            notes.add(f"{variable} makes {agent['real_arch'] or 'the GPU'} run as {arch}")
    return DetectedGpu(
        present=True,
        vendor="amd",
        devices=[agent["device"] for agent in agents],
        notes=tuple(sorted(notes | warnings)),
        warnings=tuple(sorted(warnings)),
        hip_driver=hip_version(root, environ),
    )


def _amd_masks(environ: Mapping[str, str]) -> list[str]:
    """The masks in force. HIP reads CUDA's only where its own is unset."""
    names = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
    if "HIP_VISIBLE_DEVICES" not in environ:
        names.append("CUDA_VISIBLE_DEVICES")
    return [name for name in names if name in environ]


def _no_visible_amd_gpu(root: str, environ: Mapping[str, str]) -> DetectedGpu | None:
    masks = _amd_masks(environ)
    unmasked = {name: value for name, value in environ.items() if name not in masks}
    unmasked.pop("CUDA_VISIBLE_DEVICES", None)
    if masks and visible_amd_agents(root, unmasked):
        return DetectedGpu(None, why=f"{' with '.join(masks)} hides every device", masked=True)
    if any(is_withheld(root, node) for node in kfd_nodes(root).values()):
        return DetectedGpu(None, why="the kernel lists AMD devices that cannot be read")
    return None


def _amd_on_wsl_without_answer(
    root: str, environ: Mapping[str, str], has_rocm_torch: Callable[[], bool] | None
) -> DetectedGpu | None:
    """Every WSL has /dev/dxg, so only an installed ROCm suggests that an AMD GPU is behind it."""
    why = "this is WSL, where only rocminfo can see an AMD GPU"
    if find_rocminfo(root, environ):
        return DetectedGpu(None, why=f"{why}, and it failed")
    if hip_version(root, environ) or (has_rocm_torch and has_rocm_torch()):
        return DetectedGpu(None, why=f"{why}, and it is missing")
    return None


def find_vendor_command(vendor: str, environ: Mapping[str, str]) -> str | None:
    """The path of a vendor's management command, if it has one and that is installed."""
    import shutil

    command = VENDORS[vendor].command
    return shutil.which(command[0], path=environ.get("PATH", "")) if command else None


def detect_by_command(
    vendors: Iterable[str], environ: Mapping[str, str], timeout: float = 10
) -> DetectedGpu | None:
    """The first vendor whose management command succeeds. One that hangs is no proof of absence."""
    import signal

    undecided = None
    for vendor in vendors:
        row = VENDORS[vendor]
        path = find_vendor_command(vendor, environ)
        if not path:
            continue
        if os.name == "posix" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            why = f"this process ignores SIGCHLD, so it cannot tell whether {row.command[0]} fails"
            return DetectedGpu(None, why=why)
        result = run([path, *row.command[1:]], environ, timeout)
        if result.code == 0:
            return DetectedGpu(row.device != "cpu", vendor, source=f"probed ({row.command[0]})")
        if result.code is None and undecided is None:
            undecided = DetectedGpu(None, why=f"{row.command[0]} {result.failure}")
    return undecided
