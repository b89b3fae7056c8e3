"""Finding the compilers that a build may use."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from pathlib import Path

from ...data.cpu import cpu_arch
from ...project.spec import Spec
from ...rules.names import toolkits_named
from ...target import archs
from ...target.model import Target
from ...target.toolchain import Compiler, Nvcc, Toolchain
from ..build_environment import BuildEnvironment
from . import cc, gpu_compilers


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
    """The toolchain, and notes on it. A GPU compiler is looked for only if it matters."""
    notes: list[str] = []
    if compiler is None and cpu_arch(target.cpu.arch).features:
        notes.append(f"no C compiler for {target.cpu.arch} was found, so CFLAGS were not tested")
    vendors = _vendors(spec, target, for_nvcc) | toolkits_named(spec)
    nvcc = hipcc = None
    if "nvidia" in vendors:
        nvcc = _nvcc(build_env, spec, target, notes)
    if "amd" in vendors:
        hipcc = gpu_compilers.probe_hipcc(build_env.environ)
    return Toolchain(cc=compiler, nvcc=nvcc, hipcc=hipcc), notes


def _nvcc(build_env: BuildEnvironment, spec: Spec, target: Target, notes: list[str]) -> Nvcc | None:
    arch, host_arch, environ = target.cpu.arch, build_env.host.arch, build_env.environ
    if nvcc := gpu_compilers.probe_cudacxx(arch, host_arch, environ):
        return nvcc
    site = list(map(Path, sys.path))
    if environment := build_env.python_environment(spec.detect):
        site += environment.path
    path = gpu_compilers.find_nvcc(environ, site)
    if path is None:
        return None
    if environ.get("CUDACXX"):
        notes.append("CUDACXX names no working nvcc, so another was used")
    if environ.get("CUDA_HOME") and not path.startswith(environ["CUDA_HOME"]):
        notes.append("CUDA_HOME holds no nvcc, so another was used")
    return gpu_compilers.probe_nvcc(path, arch, host_arch, environ)


def _vendors(spec: Spec, target: Target, for_nvcc: bool) -> set[str]:
    """The vendors whose compilers this build may run."""
    gpu = target.gpu
    if not gpu.present and "gpu" not in target.probed:
        return set()
    vendors = set(spec.define_vendors)
    if for_nvcc:
        vendors.add("nvidia")
    for extension in spec.extensions.values():
        if extension.vendors is not None:
            vendors.update(extension.vendors)
        elif gpu.vendor:  # its sources cannot be seen, and may be for this GPU
            vendors.add(gpu.vendor)
    if gpu.vendor and not ("gpu" in target.probed and archs.only_integrated(gpu.archs)):
        vendors &= {gpu.vendor}
    return vendors
