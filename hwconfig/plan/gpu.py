"""Which GPU code to compile, and whether the nvcc at hand can."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..data.gpu import NVIDIA_ARCHS, SUFFIXES
from ..errors import HwconfigError
from ..runtime.versions import cuda_name
from ..target import archs
from ..target.archs import parse_cuda
from ..target.model import Gpu, Target
from ..target.toolchain import Nvcc

# CUDA 13 gave Thor another number.
_THOR_BEFORE = 101
_THOR = 110


class Obstacle(NamedTuple):
    why: str
    toolkit: str  # one that can build the code


def plan_code(target: Target, nvcc: Nvcc | None) -> tuple[Target, tuple[str, ...]]:
    """The target, less any arch that was dropped and with notes on it; and the code to compile."""
    gpu = target.gpu
    if nvcc and _THOR in nvcc.archs and _THOR_BEFORE not in nvcc.archs:
        gpu = _with_thor_renamed(gpu, nvcc, target.gpu_is_listed)
    code = list(gpu.code) or [best_code(arch, nvcc) for arch in gpu.archs]
    notes = list(gpu.notes)
    for arch in archs_served(gpu, code):
        if archs.sm_number(arch) and arch not in archs.known_archs():
            notes.append(
                f"{arch} is not in hwconfig's tables: it is passed to nvcc, and its arch-specific"
                " features are unknown"
            )
    for each in tuple(code):
        if f"{each}f" in code and not archs.is_ptx(each):
            code.remove(each)
            notes.append(
                f"{each} is left out: nvcc refuses it beside {each}f, which serves its GPUs"
            )
    if nvcc and gpu.loose:
        dropped = [each for each in code if nvcc_obstacle(each, nvcc)]
        if dropped and dropped != code:
            code = [each for each in code if each not in dropped]
            notes.append(
                f"nvcc {cuda_name(nvcc.version)} cannot build {', '.join(dropped)}"
                f" (from {gpu.code_source}), so that is left out"
            )
            if target.gpu_is_listed:
                left = set(map(archs.arch_of, code))
                gpu = replace(gpu, devices=tuple(d for d in gpu.devices if d.arch in left))
    gpu = replace(gpu, notes=tuple(dict.fromkeys(notes)))
    return replace(target, gpu=gpu), archs.in_order(code)


def archs_served(gpu: Gpu, code: Iterable[str]) -> tuple[str, ...]:
    """The hardware's archs, and those that the code names."""
    found = list(gpu.archs)
    for each in code:
        found += archs.archs_of(each)
    return archs.in_order(found)


def best_code(arch: str, nvcc: Nvcc | None) -> str:
    code = archs.native_code(arch)
    if nvcc and nvcc_obstacle(code, nvcc) and not nvcc_obstacle(arch, nvcc):
        return arch
    return code


def unbuildable(code: Iterable[str], gpu: Gpu, nvcc: Nvcc) -> list[HwconfigError]:
    errors = []
    for each in code:
        obstacle = nvcc_obstacle(each, nvcc)
        if obstacle is None:
            continue
        if archs.arch_of(each) in map(archs.arch_of, gpu.code):
            origin, alternative = gpu.code_source, f"drop {each}"
        else:
            origin, alternative = gpu.source, "state other archs in HWCONFIG_GPU"
        if not origin.startswith(("from", "probed")):
            origin = f"from {origin}"
        errors.append(
            HwconfigError(
                f"cannot build for {each} ({origin}): {obstacle.why}.",
                f"Point CUDA_HOME at {obstacle.toolkit}, or {alternative}.",
            )
        )
    return errors


def _with_thor_renamed(gpu: Gpu, nvcc: Nvcc, is_listed: bool) -> Gpu:
    """A driver that reports the old number runs no code of this nvcc, so only a list is changed."""
    old_code = [each for each in gpu.code if archs.sm_number(each) == _THOR_BEFORE]
    if not old_code:
        return gpu

    def renamed(name: str) -> str:
        return name.replace(f"_{_THOR_BEFORE}", f"_{_THOR}")

    devices = gpu.devices
    if is_listed:
        devices = archs.devices_in_order(replace(each, arch=renamed(each.arch)) for each in devices)
    note = (
        f"nvcc {cuda_name(nvcc.version)} calls {archs.dotted(_THOR_BEFORE)} {archs.dotted(_THOR)},"
        f" so {', '.join(old_code)} (from {gpu.code_source}) is built as"
        f" {', '.join(map(renamed, old_code))}"
    )
    code = archs.in_order(map(renamed, gpu.code))
    return replace(gpu, code=code, devices=devices, notes=(*gpu.notes, note))


def nvcc_obstacle(code: str, nvcc: Nvcc) -> Obstacle | None:
    """Why this nvcc cannot build the code."""
    number = archs.sm_number(code)
    if number is None or not nvcc.archs:
        return None
    needed = 0
    for row in (NVIDIA_ARCHS.get(number), SUFFIXES.get(archs.suffix_of(code))):
        if row:
            needed = max(needed, parse_cuda(row.toolkit) or 0)
    name = f"nvcc {cuda_name(nvcc.version)}"
    if needed > nvcc.version:
        why = f"it needs CUDA {cuda_name(needed)}, and this is {name}"
        return Obstacle(why, f"a CUDA {cuda_name(needed)} or newer toolkit")
    if number in nvcc.archs:
        return None
    if number < min(nvcc.archs):
        major = 12 if number >= 50 else 11
        return Obstacle(
            f"{name} supports sm_{min(nvcc.archs)} and newer", f"a CUDA {major} toolkit"
        )
    return Obstacle(f"{name} does not know it", "a toolkit that does")
