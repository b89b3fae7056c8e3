"""What an adaptive package's cached answer depends on, as far as that is cheap to see.

None of this starts a driver. It can tell that something has changed, and never what is there.
"""

from __future__ import annotations

import os
import sys

from ..fit.finder import describe_modules
from .cache_reader import file_stamp, short_hash

# Masks, overrides and search paths: any variable with one of these in its name may steer a driver.
_GPU_WORDS = ("CUDA", "NVIDIA", "GPU", "HIP_", "HSA_", "ROCM", "ROCR", "PTXAS", "VISIBLE_DEVICES")
# Jobs set variables with these in their names for themselves, and no probe depends on them.
_HARMLESS_WORDS = ("CACHE", "_LOG", "DUMP", "ALLOC_CONF", "LAUNCH_BLOCKING", "HWCONFIG_")
_LINKER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES")
_OTHER_VARIABLES = ("PATH", "HWCONFIG_ASSUME_GPU", "HWCONFIG_SET", *_LINKER_VARIABLES)
_DRIVER_FILES = ("/etc/ld.so.cache", "/usr/lib/wsl/lib/libcuda.so.1", "/opt/rocm")
_KFD_TOPOLOGY = "/sys/class/kfd/kfd/topology"


def process_environment() -> dict[str, str]:
    """The variables as a driver in this process would see them, which os.environ may not show."""
    # os.environ misses what os.putenv and C code set. Python reads the real variables only when it
    # makes its `posix` or `nt` module, so this makes a second one. Importing ctypes is far slower.
    spec = sys.modules[os.name].__spec__
    system = spec.loader.create_module(spec)  # type: ignore[union-attr,arg-type]
    spec.loader.exec_module(system)  # type: ignore[union-attr,arg-type]
    variables = vars(system)["environ"].items()
    if os.name == "nt":
        return {name.upper(): value for name, value in variables}
    environ = {os.fsdecode(name): os.fsdecode(value) for name, value in variables}

    # The dynamic linker goes by what the process started with. setproctitle spoils that record.
    at_start = os.fsdecode(_contents("/proc/self/environ"))
    if at_start.endswith("\0") and all("=" in entry for entry in at_start[:-1].split("\0")):
        for name in _LINKER_VARIABLES:
            environ.pop(name, None)
            _, found, rest = f"\0{at_start}".partition(f"\0{name}=")
            if found:
                environ[name] = rest.partition("\0")[0]
    return environ


def cache_key(package: list[str], names: tuple[str, ...], environ: dict[str, str]) -> str:
    """`package` identifies the installed package, and `names` are the modules that it looks for.

    The part before the hyphen is the same for all entries of one boot of one machine.
    """
    state = [
        package,
        sys.version,
        os.geteuid() if os.name == "posix" else None,
        _driver_files(environ),
        _device_nodes(),
        # AMD's GPUs can be partitioned anew with no reboot.
        sorted(_listing(f"{_KFD_TOPOLOGY}/nodes")),
        _contents(f"{_KFD_TOPOLOGY}/generation_id"),
        sorted(item for item in environ.items() if _may_matter(item[0])),
        _installed(names),
    ]
    return f"{boot_key()}-{short_hash(ascii(state).encode())}"


def boot_key() -> str:
    return short_hash(ascii(_boot()).encode())[:16]


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def _boot() -> object:
    """Tells the machines that share a home folder apart, and one machine's boots."""
    if hasattr(os, "uname"):
        system = os.uname()
        return _contents("/proc/sys/kernel/random/boot_id") or tuple(system), system.machine
    import time

    # Windows has no boot id, but its monotonic clock counts from the boot.
    minute_of_boot = (time.time() - time.monotonic()) // 60
    return os.environ.get("COMPUTERNAME"), minute_of_boot


def _driver_files(environ: dict[str, str]) -> list[object]:
    if os.name == "nt":
        return [file_stamp(os.path.join(environ.get("SYSTEMROOT", ""), "System32", "nvcuda.dll"))]
    paths = list(_DRIVER_FILES)
    for folder in environ.get("LD_LIBRARY_PATH", "").split(":"):
        paths.append(os.path.join(folder, "libcuda.so.1"))
    return [_contents("/sys/module/nvidia/version"), *map(file_stamp, paths)]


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


def _may_matter(variable: str) -> bool:
    for word in _GPU_WORDS:  # any() takes twice as long, for each variable
        if word in variable and not any(each in variable for each in _HARMLESS_WORDS):
            return True
    return variable in _OTHER_VARIABLES


def _installed(names: tuple[str, ...]) -> list[object]:
    """Where the modules are, and which distributions there are. Other files do not count."""
    report = describe_modules(names)
    state: list[object] = [report["found"]]
    standard_library = os.path.dirname(getattr(os, "__file__", ""))
    for folder in report["path"]:
        if folder in (standard_library, os.path.join(standard_library, "lib-dynload")):
            continue
        distributions = sorted(item for item in _listing(folder) if item.endswith("-info"))
        if distributions:
            state.append((os.path.abspath(folder), distributions))
    return state
