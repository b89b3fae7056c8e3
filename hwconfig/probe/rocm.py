"""AMD GPUs, from the kernel's KFD topology, which needs no ROCm install."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..runtime.kfd import gfx_arch, kfd_nodes, read_numbers
from ..target.archs import devices_in_order
from ..target.model import Device, Gpu

_SOURCE = "probed"
_VERSION_FILES = ("share/hip/version", "bin/.hipVersion", "lib/.hipVersion")


def probe_rocm(root: Path, environ: Mapping[str, str]) -> Gpu | None:
    """None where the kernel lists no AMD GPU."""
    nodes = kfd_nodes(str(root))
    gpus = {Path(folder): values for folder, values in nodes.items() if values.get("simd_count")}
    if not gpus:
        # In a container, the nodes of GPUs that it was not given cannot be read.
        why = "the kernel lists AMD devices that cannot be read"
        return None if all(nodes.values()) else Gpu(None, source=_SOURCE, why=why)
    devices, notes = [], set()
    for folder, values in gpus.items():
        arch, real = gfx_arch(values, environ.get("HSA_OVERRIDE_GFX_VERSION", "")), gfx_arch(values)
        if arch is None:
            why = "this kernel lists an AMD GPU without its gfx_target_version"
            return Gpu(None, source=_SOURCE, why=why)
        if arch != real:
            notes.add(f"HSA_OVERRIDE_GFX_VERSION makes {real or 'the GPU'} run as {arch}")
        devices.append(_device(arch, folder, values))
    return Gpu(True, "amd", devices_in_order(devices), _SOURCE, notes=tuple(sorted(notes)))


def _device(arch: str, folder: Path, values: Mapping[str, int]) -> Device:
    caches = (read_numbers(str(path)) for path in sorted(folder.glob("caches/*/properties")))
    level_two = next((cache.get("size", 0) for cache in caches if cache.get("level") == 2), 0)
    per_unit = values.get("simd_per_cu")
    return Device(
        arch,
        sm_count=values["simd_count"] // per_unit if per_unit else None,
        shared_memory_per_block_optin=values.get("lds_size_in_kb", 0) * 1024 or None,
        l2_cache_bytes=level_two * 1024 or None,
    )


def hip_version(root: Path, environ: Mapping[str, str]) -> int | None:
    """The number that hipDriverGetVersion returns, from the file that it is compiled from."""
    for home in (environ.get("ROCM_PATH"), environ.get("HIP_PATH"), "opt/rocm", "usr"):
        for name in _VERSION_FILES if home else ():
            values = read_numbers(str(root / str(home).lstrip("/") / name))
            parts = [values.get(f"HIP_VERSION_{part}") for part in ("MAJOR", "MINOR", "PATCH")]
            if parts[0] is not None:
                return parts[0] * 10_000_000 + (parts[1] or 0) * 100_000 + (parts[2] or 0)
    return None
