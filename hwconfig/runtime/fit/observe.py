"""This machine, as far as the fit check asks about it."""

from __future__ import annotations

import os

from ..gpu.cuda import CudaError
from ..gpu.devices import cuda_device, device_count, started_driver
from ..gpu.kfd import hip_version, visible_amd_gpus
from ..loader.extension import load_cpu_check
from .finder import describe_modules
from .torch_files import read_torch_files
from .triton_files import triton_digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..schema import Machine, MachineGpu, Needs, PackageNeeds


def observe(needs: Needs, folder: str, look_for_gpu: bool) -> Machine:
    """`folder` is the package's. Looking for a GPU starts the CUDA driver."""
    import platform

    gpu, cuda_driver = _gpu(None, why="it was not looked for"), None
    if look_for_gpu:
        gpu, cuda_driver = _observe_gpu(needs)
    packages = {name: _observe_package(name, each) for name, each in needs["packages"].items()}
    torch_folder, triton_folder = folder_of_package("torch"), folder_of_package("triton")
    torch = read_torch_files(torch_folder) if torch_folder and packages["torch"][0] else None
    if torch:  # its metadata lacks the local tag
        packages["torch"] = (True, torch["version"])
    digest = ""
    if triton_folder and needs["triton_digest"]:
        digest = triton_digest(triton_folder, os.environ)
    arch = platform.machine().lower()
    return {
        "cpu_arch": {"amd64": "x86_64", "arm64": "aarch64"}.get(arch, arch),
        "cpu_features": _observe_cpu(needs, folder, arch),
        "gpu": gpu,
        "cuda_driver": cuda_driver,
        "hip_driver": hip_version("/", os.environ) if gpu["vendor"] == "amd" else None,
        "packages": packages,
        "torch": torch,
        "triton_digest": digest,
    }


def _observe_cpu(needs: Needs, folder: str, arch: str) -> dict[str, bool]:
    listed = _listed_features("flags" if arch == "x86_64" else "features")
    known = {}
    if listed is not None:
        known = {name: name in listed for name in needs["cpu_features"].split()}
    # The loaders' own check also knows what an emulator or the kernel withholds.
    for extension in needs["extensions"].values():
        path = os.path.join(folder, extension["loader"]["cpu_check"])
        if arch not in needs["cpu_arch"] or not os.path.isfile(path):
            continue
        try:
            cpu = load_cpu_check(path)
        except ImportError:  # the check of the files says why
            break
        for _, _, features in extension["loader"]["binaries"]:
            known.update({name: not cpu.missing(name) for name in features.split()})
    return known


def _listed_features(key: str) -> set[str] | None:
    """What /proc/cpuinfo gives for every core; None where it says nothing of this arch."""
    cores = []
    try:
        with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            for line in file:
                name, _, value = line.partition(":")
                if name.strip().lower() == key:
                    cores.append(set(value.split()))
    except OSError:
        return None
    return set.intersection(*cores) if cores else None


def _gpu(
    present: bool | None, vendor: str | None = None, devices: Any = (), why: str = ""
) -> MachineGpu:
    return {
        "present": present,
        "vendor": vendor,
        "devices": list(devices),
        "why": why,
        "probed": True,
    }


def _observe_gpu(needs: Needs) -> tuple[MachineGpu, int | None]:
    """The GPU, and the CUDA driver's version. The vendor that was built for is tried first."""
    vendor, command = needs["gpu"]["vendor"], needs["gpu"]["command"]
    if command and _succeeds(command):
        return _gpu(True, vendor), None
    amd = visible_amd_gpus("/", os.environ)
    if not all(gpu["arch"] for gpu in amd):
        return _gpu(None, why="this kernel lists an AMD GPU without its arch"), None
    if amd and vendor == "amd":
        return _gpu(True, "amd", amd), None
    try:
        devices = [cuda_device(ordinal) for ordinal in range(device_count())]
        if devices:
            return _gpu(True, "nvidia", devices), started_driver().number("cuDriverGetVersion")
    except (OSError, CudaError) as error:
        return _gpu(None, why=f"the CUDA driver does not work ({error})"), None
    if amd:
        return _gpu(True, "amd", amd), None
    return _gpu(False, why="no GPU was found"), None


def _succeeds(command: tuple[str, ...]) -> bool:
    import subprocess

    try:
        return subprocess.run(command, input=b"", capture_output=True, timeout=10).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def folder_of_package(name: str) -> str | None:
    found = describe_modules([name])["found"].get(name)
    if found is None:
        return None
    places, is_regular = found
    return str(places[0]) if is_regular else None


def _observe_package(name: str, frozen: PackageNeeds) -> tuple[bool | None, str | None]:
    from importlib import metadata

    found = describe_modules([name])["found"].get(name)
    if found is None or frozen["left_out"]:
        return False, None
    top = name.partition(".")[0]
    try:
        return True, metadata.version(frozen["distribution"] or top)
    except metadata.PackageNotFoundError:
        pass
    # Another distribution may provide it. Listing them all is slow, and needs Python 3.10.
    if hasattr(metadata, "packages_distributions"):
        for owner in metadata.packages_distributions().get(top, ()):
            return True, metadata.version(owner)
    _, is_regular = found  # a bare folder is what an uninstall leaves behind
    return is_regular, None
