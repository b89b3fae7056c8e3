"""What an adaptive package's cached answer depends on, as far as that is cheap to see.

None of this starts a driver. It can tell that something has changed, and never what is there.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# Masks, overrides and search paths: any variable with one of these in its name may steer a driver.
_GPU_WORDS = ("CUDA", "NVIDIA", "GPU", "HIP_", "HSA_", "ROCM", "ROCR", "PTXAS", "VISIBLE_DEVICES")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES")
_DRIVER_FILES = ("/etc/ld.so.cache", "/usr/lib/wsl/lib/libcuda.so.1", "/opt/rocm")
_KFD_TOPOLOGY = "/sys/class/kfd/kfd/topology"


def machine_key(names: tuple[str, ...]) -> list[object]:
    """`names` are the modules that the project looks for."""
    return [
        sys.version,
        _boot(),
        _driver_files(),
        _device_nodes(),
        # AMD's GPUs can be partitioned anew with no reboot.
        sorted(_listing(f"{_KFD_TOPOLOGY}/nodes")),
        _contents(f"{_KFD_TOPOLOGY}/generation_id"),
        _gpu_variables(),
        _import_path(names),
    ]


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(256)
    except OSError:
        return b""


def _stamp(path: str) -> tuple[int, int, int] | None:
    """Installers and image builders set a file's modification time, but cannot set its ctime."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def _boot() -> object:
    """Tells the machines that share a home folder apart, and one machine's boots."""
    boot_id = _contents("/proc/sys/kernel/random/boot_id")
    if hasattr(os, "uname"):
        system = os.uname()
        return boot_id or tuple(system), system.machine
    return os.environ.get("COMPUTERNAME"), _stamp(r"C:\Windows\System32\nvcuda.dll")


def _driver_files() -> list[object]:
    paths = list(_DRIVER_FILES)
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        paths.append(os.path.join(folder, "libcuda.so.1"))
    return [_contents("/sys/module/nvidia/version"), *map(_stamp, paths)]


def _device_nodes() -> list[tuple[str, bool]]:
    """A scheduler such as Slurm lists every node, and denies access to those of other jobs."""
    paths = []
    for name in _listing("/dev"):
        if name in ("dri", "nvidia-caps"):
            paths += [f"/dev/{name}/{node}" for node in _listing(f"/dev/{name}")]
        # nvidia-uvm and its like are made when the driver first starts, and are no GPU's.
        elif name.startswith(("nvidia", "kfd", "dxg")) and "-" not in name:
            paths.append(f"/dev/{name}")
    return [(path, os.access(path, os.R_OK | os.W_OK)) for path in sorted(paths)]


def _gpu_variables() -> list[tuple[str, str]]:
    found = []
    for name in os.environ:
        if name in _SEARCH_PATHS or (_names_a_gpu(name) and not name.startswith("HWCONFIG_")):
            found.append((name, os.environ[name]))
    return sorted(found)


def _names_a_gpu(variable: str) -> bool:
    for word in _GPU_WORDS:  # noqa: SIM110 (any() takes twice as long, for each variable)
        if word in variable:
            return True
    return False


def _import_path(names: tuple[str, ...]) -> list[object]:
    """What is installed. A folder that holds nothing of interest, as a script's, is left out."""
    state: list[object] = []
    standard_library = os.path.dirname(getattr(os, "__file__", ""))
    of_no_interest = ("", standard_library, os.path.join(standard_library, "lib-dynload"))
    for folder in sys.path:
        # An empty entry is the current folder, which is no part of the environment.
        if not isinstance(folder, str) or folder in of_no_interest:
            continue
        if folder.endswith((".zip", ".egg", ".whl")):
            state.append(_stamp(folder))
        items = _listing(folder)
        installed = [item for item in items if item.endswith(("-info", ".pth"))]
        stamps = _module_stamps(folder, items, names)
        if installed or stamps:
            state.append((os.path.abspath(folder), sorted(installed), sorted(stamps)))
    return state


def _module_stamps(folder: str, items: list[str], names: Sequence[str]) -> list[Any]:
    """The files of those of `names` that are among a folder's `items`, and of their parents."""
    wanted = {name.partition(".")[0] for name in names}
    stamps = []
    for item in items:
        if item.partition(".")[0] not in wanted:
            continue
        path = os.path.join(folder, item)
        below = [name.partition(".")[2] for name in names if name.startswith(f"{item}.")]
        if below:
            stamps += _module_stamps(path, _listing(path), below)
        # A package's own folder changes whenever Python writes bytecode into it.
        if os.path.isdir(path):
            path = os.path.join(path, "__init__.py")
        stamps.append((path, _stamp(path)))
    return stamps
