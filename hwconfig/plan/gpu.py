"""Which GPU code to compile, and whether the nvcc at hand can."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ..data.gpu import NVIDIA_ARCHS, SUFFIXES
from ..errors import HwconfigError
from ..target import archs
from ..target.driver import cuda_name, parse_cuda
from ..target.model import Gpu
from ..target.toolchain import Nvcc


def plan_code(gpu: Gpu, nvcc: Nvcc | None) -> tuple[Gpu, tuple[str, ...]]:
    """The GPU, less any arch that was dropped and with notes on it; and the code to compile."""
    code = list(gpu.code or (best_code(arch, nvcc) for arch in gpu.archs))
    notes = [
        f"{arch} is not in hwconfig's tables: it is passed to nvcc, and its arch-specific features"
        " are unknown"
        for arch in archs.in_order([*map(archs.arch_of, code), *gpu.archs])
        if archs.sm_number(arch) and arch not in archs.known_archs()
    ]
    for each in [c for c in code if f"{c}f" in code and not archs.is_ptx(c)]:
        code.remove(each)
        notes.append(f"{each} is left out: nvcc refuses it beside {each}f, which serves its GPUs")
    dropped = [each for each in code if nvcc and obstacle(each, nvcc)]
    if nvcc and gpu.loose and dropped and dropped != code:
        code = [each for each in code if each not in dropped]
        notes.append(
            f"nvcc {cuda_name(nvcc.version)} cannot build {', '.join(dropped)}"
            f" (from {gpu.code_source}), so that is left out"
        )
        if gpu.source == gpu.code_source:  # the list is all that we know of the hardware
            left = set(map(archs.arch_of, code))
            gpu = replace(gpu, devices=tuple(d for d in gpu.devices if d.arch in left))
    return replace(gpu, notes=tuple(dict.fromkeys([*gpu.notes, *notes]))), archs.in_order(code)


def best_code(arch: str, nvcc: Nvcc | None) -> str:
    code = archs.native_code(arch)
    return arch if nvcc and obstacle(code, nvcc) and not obstacle(arch, nvcc) else code


def obstacle(code: str, nvcc: Nvcc) -> tuple[str, str] | None:
    """Why this nvcc cannot build the code, and which toolkit can."""
    number = archs.sm_number(code)
    if number is None or not nvcc.archs:
        return None
    rows = (NVIDIA_ARCHS.get(number), SUFFIXES.get(archs.suffix_of(code)))
    needed = max((parse_cuda(row.toolkit) or 0 for row in rows if row), default=0)
    if number in nvcc.archs and needed <= nvcc.version:
        return None
    name = f"nvcc {cuda_name(nvcc.version)}"
    if needed > nvcc.version:
        return (
            f"it needs CUDA {cuda_name(needed)}, and this is {name}",
            f"{cuda_name(needed)} or newer",
        )
    if number < min(nvcc.archs):
        return f"{name} supports sm_{min(nvcc.archs)} and newer", "12" if number >= 50 else "11"
    return f"{name} does not know it", ""


def unbuildable(code: Iterable[str], gpu: Gpu, nvcc: Nvcc) -> list[HwconfigError]:
    errors = []
    for each in code:
        if found := obstacle(each, nvcc):
            why, version = found
            listed = archs.arch_of(each) in map(archs.arch_of, gpu.code)
            origin = f"from {gpu.code_source}" if listed else gpu.source
            origin = origin if origin.startswith(("from", "probed")) else f"from {origin}"
            toolkit = f"a CUDA {version} toolkit" if version else "a toolkit that does"
            other = f"drop {each}" if listed else "state other archs in HWCONFIG_GPU"
            errors.append(
                HwconfigError(
                    f"cannot build for {each} ({origin}): {why}.",
                    f"Point CUDA_HOME at {toolkit}, or {other}.",
                )
            )
    return errors
