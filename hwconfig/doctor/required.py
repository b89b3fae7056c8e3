"""Implements `doctor --require`, which checks that a package can use the target's GPU.

A package passes if it holds code for the GPU, or makes kernels with an installed compiler such as
Triton. A package that compiles CUDA sources at run time needs an nvcc that suits the GPU and the
driver. Without one it fails, unless most of its kernels need no nvcc or a distribution such as
flashinfer-jit-cache holds compiled ones. Caches of earlier compilations are not examined.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..audit.files import recorded_files
from ..data.distributions import CUDA_BUILDS
from ..plan.gpu import nvcc_obstacle
from ..probe.build_environment import BuildEnvironment
from ..probe.compilers.gpu_compilers import find_nvcc, probe_nvcc
from ..probe.packages.environment import Environment
from ..runtime.fit.finding import Finding, Topic, Verdict, worst_verdict
from ..runtime.gpu.coverage import driver_suffices
from ..runtime.versions import cuda_major, cuda_name
from ..target.model import Target
from ..verdicts.gpu_code import COMPILES_GPU_CODE
from .installation import Installation, conda_command
from .subjects import Subject

_NOTHING = "it is required, and holds nothing for the GPU"
_INSTALL_A_BUILD = "Install a build for this GPU, or require the package that holds its kernels."

# Compilers that make GPU kernels from Python at run time, and how a kernel is written for them.
_COMPILER_IMPORT = re.compile(
    rb"^[ \t]*(?:import|from) (triton|cutlass|tilelang|cupy|warp|numba(?=\.cuda| import cuda))\b",
    re.MULTILINE,
)
_KERNEL = re.compile(
    rb"@(triton|cute|tilelang|numba\.cuda|cuda|warp|wp|T)\.(jit|kernel|prim_func)\b"
    rb"|\.(Raw|Elementwise|Reduction)(Kernel|Module)\b"
)
# torch's load() or load_inline(), or nvcc as a program to run.
_RUNS_NVCC = re.compile(
    rb"""cpp_extension(\.| import (\([^)]*|[^\n]*)\b)load|["'/]nvcc["'](?![:\]])"""
)


def not_installed(name: str) -> Finding:
    reason = "it is required, and is not installed"
    return Finding(Verdict.FAILS, Topic.REQUIRED, reason, remedy=f"Install {name}.")


@dataclass
class _Sources:
    """What a package's source files show of GPU code that it makes at run time."""

    imports: Counter[str] = field(default_factory=Counter)  # how many files import each compiler
    has_kernels: bool = False  # some file defines a kernel for one of those
    for_nvcc: int = 0  # how many hold CUDA C++; 0 unless the package runs nvcc


def _read_sources(subject: Subject) -> _Sources:
    sources = _Sources()
    files = _files_of(subject)
    in_cuda = sum(path.suffix in (".cu", ".cuh") for path in files)
    runs_nvcc = False
    for path in files:
        try:
            text = path.read_bytes() if path.suffix == ".py" else b""
        except OSError:
            continue
        sources.imports.update({name.decode() for name in _COMPILER_IMPORT.findall(text)})
        sources.has_kernels = sources.has_kernels or bool(_KERNEL.search(text))
        if (b"cpp_extension" in text or b"nvcc" in text) and _RUNS_NVCC.search(text):
            runs_nvcc = True
            in_cuda += b"cuda_sources" in text
    sources.for_nvcc = in_cuda if runs_nvcc else 0
    return sources


def _files_of(subject: Subject) -> list[Path]:
    if subject.distribution and not subject.distribution.lists("__editable__"):
        names = recorded_files(subject.distribution.record, r"\.(py|cuh?)")
        if any(name.endswith(".py") for name in names):
            return [subject.distribution.folder.parent / name for name in names]
    places = [place for module in subject.modules.values() for place in module.places]
    return [path for place in places for path in (place, *place.rglob("*"))]


@dataclass(frozen=True)
class Requirements:
    build_env: BuildEnvironment
    target: Target
    environment: Environment
    installation: Installation
    subjects: Sequence[Subject]

    def findings(self, subject: Subject, found: list[Finding]) -> list[Finding]:
        """What being required adds to the findings that a package already has."""
        gpu = self.target.gpu
        if not gpu.present:
            if any(each.topic is not Topic.LOADING for each in found):
                return []
            return [Finding(Verdict.RUNS, Topic.REQUIRED, "it is installed")]
        if worst_verdict(found) is Verdict.FAILS:
            return []
        if any(each.topic in (Topic.SERVES_GPU, Topic.UNREAD) for each in found):
            return []
        if gpu.vendor not in ("nvidia", "amd"):
            reason = f"it is required, and code for {gpu.vendor}'s GPUs cannot be recognized"
            return [Finding(Verdict.UNKNOWN, Topic.REQUIRED, reason)]

        reason, cure = _NOTHING, ""
        for each in found:
            if each.topic is Topic.GPU_UNUSED:
                remedy = self._cuda_build_command(subject) or each.remedy
                return [_failure(f"{reason}: {each.reason}", remedy)]
            if each.topic is Topic.LOADING and each.verdict is Verdict.PROBABLY:
                reason, cure = f"it is required, and nothing for the GPU loads: {each}", each.remedy
            if each.topic is Topic.OVERWRITTEN:
                return [_failure(f"{reason}: {each}", each.remedy)]
        if _is_cpu_build(subject):
            reason = "it is required, and is a build for the CPU"
            return [_failure(reason, self._cuda_build_command(subject))]
        return self._compiler_findings(subject) or [_failure(reason, cure)]

    def _cuda_build_command(self, subject: Subject) -> str:
        """Returns the command that installs the CUDA build, or "" if none is known for this GPU."""
        if self.target.gpu.vendor != "nvidia":
            return ""
        if subject.conda:
            specs = [f"{name}=*=*cuda*" for name in _conda_cpu_builds(subject)]
            if not specs:
                return ""
            command, driver = conda_command(subject.conda, specs), self.target.driver.cuda
            if driver and "gpu" not in self.target.probed:  # conda would ask this machine's
                return f"CONDA_OVERRIDE_CUDA={cuda_name(driver)} {command}"
            return command
        if subject.distribution and subject.name in CUDA_BUILDS:
            return self.installation.exchange(subject.distribution, CUDA_BUILDS[subject.name])
        return ""

    def _compiler_findings(self, subject: Subject) -> list[Finding]:
        """Judges a package with no GPU code by its run-time compilers. Empty if it has none."""
        sources = _read_sources(subject)
        imported = sorted(sources.imports)
        found = self.build_env.python_environment(imported) if imported else None
        usable = [name for name in imported if found and name in found.modules]
        findings = [_python_compiler_finding(subject, sources, usable)] if usable else []
        if not sources.for_nvcc or self.target.gpu.vendor != "nvidia":
            return findings

        nvcc = self._nvcc_finding
        if sum(sources.imports[name] for name in usable) >= sources.for_nvcc:
            others = f"most of its kernels are for {' or '.join(usable)}"
        elif companion := self._companion(subject):
            others = f"{companion} holds some that are compiled"
            findings = []
        else:
            return [nvcc]
        if nvcc.fails:
            return [*findings, replace(nvcc, verdict=Verdict.PROBABLY, reason=f"{nvcc}; {others}")]
        return findings or [nvcc]

    def _companion(self, subject: Subject) -> str:
        """A distribution of libraries that is named after it, as flashinfer-jit-cache is."""
        stem = f"{subject.name.removesuffix('-python')}-"
        for other in self.subjects:
            has_libraries = any(name.endswith(".so") for name in other.binaries)
            if other is not subject and other.name.startswith(stem) and has_libraries:
                return other.name
        return ""

    @cached_property
    def _nvcc_finding(self) -> Finding:
        environ, driver = self.build_env.environ, self.target.driver.cuda
        in_view = find_nvcc(environ, [])
        path = in_view or find_nvcc(environ, self.environment.path)
        nvcc = path and probe_nvcc(path, self.target.cpu.arch, self.build_env.host.arch, environ)
        needs = "it compiles CUDA sources at run time"
        if not nvcc:
            lack = f"{path} does not run" if path else "there is no nvcc"
            return _failure(f"{needs}, and {lack}", "Install a CUDA toolkit, and set CUDA_HOME.")
        for arch in self.target.gpu.archs:
            if obstacle := nvcc_obstacle(arch, nvcc):
                reason = f"{needs}, and cannot for {arch}: {obstacle.why}"
                return _failure(reason, f"Point CUDA_HOME at {obstacle.toolkit}.")
        name = f"nvcc {cuda_name(nvcc.version)}"
        if driver and not driver_suffices(nvcc.version, driver):
            reason = f"{needs} with {name}, and the driver supports only CUDA {cuda_name(driver)}"
            return _failure(reason, f"Point CUDA_HOME at a CUDA {cuda_major(driver)} toolkit.")
        if not in_view:
            reason = f"{needs}, and may not find {name}, which is only among the Python packages"
            remedy = f"Set CUDA_HOME to {Path(nvcc.path).parent.parent}."
            return Finding(Verdict.PROBABLY, Topic.REQUIRED, reason, remedy=remedy)
        return Finding(Verdict.RUNS, Topic.SERVES_GPU, f"{COMPILES_GPU_CODE}, with {name}")


def _failure(reason: str, remedy: str = "") -> Finding:
    return Finding(Verdict.FAILS, Topic.REQUIRED, reason, remedy=remedy or _INSTALL_A_BUILD)


def _python_compiler_finding(subject: Subject, sources: _Sources, usable: list[str]) -> Finding:
    """A compiled package may import CuPy only to accept its arrays."""
    names = " or ".join(usable)
    is_compiler = subject.distribution and any(map(subject.distribution.provides, usable))
    if subject.binaries and not (sources.has_kernels or is_compiler):
        reason = f"{_NOTHING}; it imports {names}, but defines no kernel"
        return Finding(Verdict.UNKNOWN, Topic.REQUIRED, reason, remedy=_INSTALL_A_BUILD)
    return Finding(Verdict.RUNS, Topic.SERVES_GPU, f"{COMPILES_GPU_CODE}, with {names}")


def _is_cpu_build(subject: Subject) -> bool:
    """Whether the distribution's name or conda's build string marks it as a CPU build."""
    is_named_so = subject.name in CUDA_BUILDS or subject.name.endswith("-cpu")
    return is_named_so or bool(_conda_cpu_builds(subject))


def _conda_cpu_builds(subject: Subject) -> list[str]:
    packages = subject.conda.packages if subject.conda else ()
    return [each.name for each in packages if "cpu" in each.build]
