"""Giving an Extension what it needs of torch, and working with torch's own BuildExtension."""

from __future__ import annotations

import linecache
import os
import re
import shlex
import traceback
from pathlib import Path
from typing import Any

from hwconfig.builder.context import Jobs
from hwconfig.builder.torch_choice import importable_torch
from hwconfig.errors import HwconfigError, quoted
from hwconfig.plan.model import Plan
from hwconfig.project.spec import Extension
from hwconfig.target.frameworks import Torch

_CUDA_FLAGS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
)
_HIP_FLAGS = (
    "-DCUDA_HAS_FP16=1",
    "-D__HIP_NO_HALF_OPERATORS__=1",
    "-D__HIP_NO_HALF_CONVERSIONS__=1",
    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
)
_FIRST_STABLE_ABI = (2, 9)


def uses_torchs_command(command: type) -> bool:
    return any(each.__module__ == "torch.utils.cpp_extension" for each in command.__mro__)


def prepare_torchs_command(plan: Plan, jobs: Jobs) -> None:
    """Sets the variables that torch's BuildExtension reads."""
    os.environ.setdefault("MAX_JOBS", str(jobs.heavy))
    nvcc = plan.toolchain.nvcc
    if nvcc and os.environ.get("CUDACXX"):
        os.environ.setdefault("PYTORCH_NVCC", shlex.join([nvcc.path, *nvcc.flags]))


def blame_torch_without_cuda(error: BaseException) -> None:
    """Raises if the project failed over CUDA_HOME, and its torch has no CUDA.

    Such a torch ignores the variable, and then CUDAExtension reports that it is not set.
    """
    torch = importable_torch()
    if isinstance(error, HwconfigError) or torch is None or torch.cuda or torch.hip:
        return
    lines = [str(error)]
    for frame in traceback.extract_tb(error.__traceback__):
        # setuptools runs setup.py as a string, so the traceback lacks its lines.
        file = "setup.py" if frame.filename == "<string>" else frame.filename
        lines.append(linecache.getline(file, frame.lineno or 0))
    if any("CUDA_HOME" in line for line in lines):
        raise HwconfigError(
            f"the project needs a torch with CUDA, and torch {torch.version} (in {torch.folder})"
            " has no CUDA.",
            f"Such a torch ignores CUDA_HOME, so the build failed with {quoted(str(error))}.",
            "Install a torch built for CUDA. With build isolation, setup.py gets the one that"
            " `requires` in [build-system] names.",
        ) from None


def add_torch(
    extension: Any, options: Extension, torch: Torch, vendor: str | None, is_msvc: bool
) -> tuple[list[str], list[str]]:
    """Gives an Extension torch's headers and libraries. Returns flags for C++ and GPU sources."""
    folder = Path(torch.folder)
    extension.include_dirs.append(str(folder / "include"))
    extension.include_dirs.append(str(folder / "include/torch/csrc/api/include"))
    extension.library_dirs.append(str(folder / "lib"))
    extension.libraries += ["c10", "torch", "torch_cpu"]
    extension.define_macros.append(("TORCH_EXTENSION_NAME", extension.name.rpartition(".")[2]))
    if options.torch_range:
        add_stable_abi(extension, options.torch_range, vendor)
    elif not extension.py_limited_api and not options.library:
        extension.libraries.append("torch_python")
        extension.define_macros.append(("TORCH_API_INCLUDE_EXTENSION_H", None))
    if torch.cxx11_abi is not None:
        extension.define_macros.append(("_GLIBCXX_USE_CXX11_ABI", str(int(torch.cxx11_abi))))

    standard = f"c++{torch.cxx_standard or 17}"
    cxx_flags = [f"/std:{standard}" if is_msvc else f"-std={standard}"]
    gpu_flags = [f"-std={standard}"]
    if vendor == "nvidia":
        if torch.cuda:
            extension.libraries += ["c10_cuda", "torch_cuda"]
        gpu_flags += _CUDA_FLAGS
        if not is_msvc:
            # torch's headers need those of cuBLAS and the like, which a small toolkit may lack.
            for include in sorted(folder.parent.glob("nvidia/*/include")):
                gpu_flags += ["-isystem", str(include)]
                cxx_flags += ["-isystem", str(include)]
    elif vendor == "amd":
        if torch.hip:
            extension.libraries += ["c10_hip", "torch_hip"]
        extension.define_macros += [("USE_ROCM", "1"), ("HIPBLAS_V2", None)]
        gpu_flags += _HIP_FLAGS
    return cxx_flags, gpu_flags


def add_stable_abi(extension: Any, versions: str, vendor: str | None) -> None:
    """torch's headers then refuse all that is unstable, or newer than the oldest version."""
    extension.libraries = [name for name in extension.libraries if name != "torch_python"]
    if vendor:  # the stable functions for streams and devices are declared only with this
        extension.define_macros.append(("USE_CUDA", None))
    if "TORCH_TARGET_VERSION" in repr([extension.define_macros, extension.extra_compile_args]):
        return
    oldest = _FIRST_STABLE_ABI
    for major, minor in re.findall(r"(?:>=?|==|~=)\s*(\d+)(?:\.(\d+))?", versions):
        oldest = max(oldest, (int(major), int(minor or 0)))
    target = (oldest[0] << 56) | (oldest[1] << 48)
    extension.define_macros.append(("TORCH_TARGET_VERSION", f"{target:#018x}"))
