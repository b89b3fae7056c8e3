"""NVIDIA GPUs, asked of the driver in a child process, which may crash or hang without harm."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

from ..runtime import cuda
from ..target.archs import devices_in_order
from ..target.model import Device, Gpu
from .process import run

TIMEOUT = 30.0

_SOURCE = "probed"
_NO_DEVICE = 100
_CAUSES = {
    34: "the toolkit's stub libcuda was found in place of the driver",
    802: "the system is not ready; on NVSwitch machines the fabric manager must run",
    803: "the kernel module and libcuda are of different versions",
    804: "this GPU does not support the forward-compatible libcuda that was found",
}


def probe_nvidia(
    environ: Mapping[str, str],
    root: Path = Path("/"),
    libraries: tuple[str, ...] = (),
    timeout: float = TIMEOUT,
) -> tuple[Gpu, int | None]:
    """What was found, and the driver's CUDA version."""
    result = run([sys.executable, "-I", "-S", cuda.__file__, *libraries], environ, timeout)
    report = result.report()
    if report is None:
        return _unknown(f"the CUDA driver's probe {result.failure}"), None
    if report.get("missing"):
        return _without_driver(environ, root), None
    code, version = report.get("code"), report.get("version")
    if "error" in report and code != _NO_DEVICE:
        cause = f" ({_CAUSES[code]})" if code in _CAUSES else ""
        return _unknown(f"{report['error']}{cause}"), None
    masked = "CUDA_VISIBLE_DEVICES" in environ
    try:
        devices = devices_in_order(Device(**facts) for facts in report.get("devices", ()))
    except ValueError as error:
        return _unknown(f"the CUDA driver's answer makes no sense: {error}"), None
    if devices:
        notes = ("CUDA_VISIBLE_DEVICES was set, so only the GPUs that it lets through were seen",)
        return Gpu(True, "nvidia", devices, _SOURCE, notes=notes if masked else ()), version
    if masked:
        return _unknown("CUDA_VISIBLE_DEVICES hides every device"), version
    return Gpu(False, source=_SOURCE, why="the CUDA driver lists no device"), version


def _without_driver(environ: Mapping[str, str], root: Path) -> Gpu:
    if environ.get("NVIDIA_VISIBLE_DEVICES", "").lower() not in ("", "none", "void"):
        return _unknown(
            "this is a CUDA image (NVIDIA_VISIBLE_DEVICES is set) with no driver in it, as during"
            " an image build"
        )
    if (root / "dev/nvidiactl").exists():
        return _unknown("/dev/nvidiactl exists, but libcuda.so.1 is not on the library path")
    return Gpu(False, source=_SOURCE, why="no GPU was found")


def _unknown(why: str) -> Gpu:
    return Gpu(None, source=_SOURCE, why=why)
