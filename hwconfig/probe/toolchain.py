"""Finding the compilers that a build may use."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from pathlib import Path

from ..data.cpu import cpu_arch
from ..project.spec import Spec
from ..target.model import Target
from ..target.toolchain import Compiler, Toolchain
from . import cc, gpu_compilers
from .build_environment import BuildEnvironment


def probe_compiler(
    build_env: BuildEnvironment, target: Target, features: Iterable[str]
) -> Compiler | None:
    """The C compiler for the target, tried on `features`."""
    host, system = build_env.host.arch, platform.system()
    found = cc.probe_cc(target.cpu, features, host, system, build_env.environ)
    if found and cc.builds_for(found, target.cpu.arch):
        return found
    return None


def probe_toolchain(
    build_env: BuildEnvironment,
    spec: Spec,
    target: Target,
    compiler: Compiler | None,
    for_nvcc: bool = False,
) -> tuple[Toolchain, list[str]]:
    """The toolchain, and notes on it. GPU compilers are looked for only if they may be used."""
    arch, environ, notes = target.cpu.arch, build_env.environ, []
    if compiler is None and cpu_arch(arch).features:
        notes.append(f"no C compiler for {arch} was found, so CFLAGS were not tried on one")
    vendors = _vendors(spec, target, for_nvcc)
    nvcc = hipcc = None
    if "nvidia" in vendors and target.gpu.vendor in (None, "nvidia"):
        environment = build_env.python_environment(spec.detect)
        site = [*map(Path, sys.path), *(environment.path if environment else ())]
        if path := gpu_compilers.find_nvcc(environ, site):
            nvcc = gpu_compilers.probe_nvcc(path, arch, build_env.host.arch, environ)
            if environ.get("CUDA_HOME") and not path.startswith(environ["CUDA_HOME"]):
                notes.append("CUDA_HOME holds no nvcc, so another was used")
    if "amd" in vendors and target.gpu.vendor in (None, "amd"):
        hipcc = gpu_compilers.probe_hipcc(environ)
    return Toolchain(compiler, nvcc, hipcc), notes


def _vendors(spec: Spec, target: Target, for_nvcc: bool) -> set[str]:
    vendors: set[str] = set()
    if not target.gpu.present and "gpu" not in target.probed:
        return vendors
    if for_nvcc:
        vendors.add("nvidia")
    for extension in spec.extensions.values():
        if extension.vendors is not None:
            vendors.update(extension.vendors)
        elif target.gpu.vendor:  # its sources are not in view, and may be for this GPU
            vendors.add(target.gpu.vendor)
    return vendors
