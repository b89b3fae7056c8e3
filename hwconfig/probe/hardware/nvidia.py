"""NVIDIA GPUs, asked of the driver in a child process, which may crash or hang without harm."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...runtime.gpu import cuda
from ...target.archs import devices_in_order
from ...target.model import Device, Gpu
from ..process import Result, run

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
    python = _interpreter()
    if python is None:
        return _read_report(cuda.cuda_report(list(libraries)), environ, root)
    result = _run_child(python, environ, libraries, timeout)
    report = result.report()
    if report is None:
        return _unknown(f"the CUDA driver's probe {result.failure}"), None
    return _read_report(report, environ, root)


def _read_report(
    report: dict[str, Any], environ: Mapping[str, str], root: Path
) -> tuple[Gpu, int | None]:
    if report.get("missing"):
        return _without_driver(environ, root), None
    code, version = report.get("code"), report.get("version")
    if code in _CAUSES:
        return _unknown(f"{report['error']} ({_CAUSES[code]})"), None
    if "error" in report and code != _NO_DEVICE:
        return _unknown(report["error"]), None
    try:
        devices = devices_in_order(Device(**facts) for facts in report.get("devices", ()))
    except ValueError as error:
        return _unknown(f"the CUDA driver's answer makes no sense: {error}"), None
    masked = "CUDA_VISIBLE_DEVICES" in environ
    if masked and not devices:
        why = "CUDA_VISIBLE_DEVICES hides every device"
        return Gpu(None, source=_SOURCE, why=why, masked=True), version
    if not devices:
        return Gpu(False, source=_SOURCE, why="the CUDA driver lists no device"), version
    notes: tuple[str, ...] = ()
    if masked:
        notes = ("CUDA_VISIBLE_DEVICES was set, so only the GPUs that it lets through were seen",)
    return Gpu(True, "nvidia", devices, source=_SOURCE, notes=notes), version


def _interpreter() -> str | None:
    """A Python to run the child in.

    Under PyInstaller or uwsgi, sys.executable is the application, which would start all over again.
    """
    if getattr(sys, "frozen", False):
        return None
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy", "platform-python")):
        return sys.executable
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    for name in (f"bin/python{version}", "bin/python3", "python.exe"):
        if Path(sys.exec_prefix, name).is_file():
            return str(Path(sys.exec_prefix, name))
    return None


def _run_child(
    python: str, environ: Mapping[str, str], libraries: tuple[str, ...], timeout: float
) -> Result:
    if Path(cuda.__file__).is_file():
        return run([python, "-I", "-S", cuda.__file__, *libraries], environ, timeout)
    import inspect  # the module is in a zip file

    try:
        source = inspect.getsource(cuda)
    except OSError:
        return Result(None, err="has no source file to run")
    return run([python, "-I", "-S", "-", *libraries], environ, timeout, text=source)


def _without_driver(environ: Mapping[str, str], root: Path) -> Gpu:
    if environ.get("NVIDIA_VISIBLE_DEVICES", "").lower() not in ("", "none", "void"):
        why = (
            "this is a CUDA image (NVIDIA_VISIBLE_DEVICES is set) with no driver in it, as during"
            " an image build"
        )
        return Gpu(None, source=_SOURCE, why=why, masked=True)
    if (root / "dev/nvidiactl").exists():
        return _unknown("/dev/nvidiactl exists, but libcuda.so.1 is not on the library path")
    return Gpu(False, source=_SOURCE, why="no GPU was found")


def _unknown(why: str) -> Gpu:
    return Gpu(None, source=_SOURCE, why=why)
