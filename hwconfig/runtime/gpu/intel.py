"""Whether this machine has an Intel GPU, from what the system lists. No driver is started."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_DISPLAY_ADAPTERS = "{4d36e968-e325-11ce-bfc1-08002be10318}"  # Windows' class of devices
_PRESENT_IN_CLASS = 0x300  # CM_GETIDLIST_FILTER_PRESENT | CM_GETIDLIST_FILTER_CLASS


def has_intel_gpu(root: str = "/") -> bool:
    """Integrated graphics count, since torch uses those where there is no card."""
    if sys.platform == "win32":
        return any(name.upper().startswith("PCI\\VEN_8086&") for name in _display_adapters())
    if os.path.exists(os.path.join(root, "dev/dxg")):
        # WSL lists no PCI devices, but it does mount the drivers that Windows has installed.
        drivers = _names_in(Path(root, "usr/lib/wsl/drivers"))
        return any(name.startswith("iigd_dch") for name in drivers)
    # A container's /sys lists all of the host's GPUs, and its /dev only those that it was given.
    nodes = [name for name in _names_in(Path(root, "dev/dri")) if name.startswith("renderD")]
    return any(_pci_vendor(Path(root, "sys/class/drm", name)) == b"0x8086" for name in nodes)


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _pci_vendor(node: Path) -> bytes | None:
    try:
        return (node / "device/vendor").read_bytes().strip()
    except OSError:
        return None


def _display_adapters() -> list[str]:
    """The instance IDs of those that are present, on Windows."""
    import ctypes

    ids = ctypes.create_unicode_buffer(16384)
    list_devices = ctypes.CDLL("cfgmgr32").CM_Get_Device_ID_ListW
    if list_devices(_DISPLAY_ADAPTERS, ids, len(ids), _PRESENT_IN_CLASS) != 0:
        return []
    return ctypes.wstring_at(ids, len(ids)).rstrip("\0").split("\0")
