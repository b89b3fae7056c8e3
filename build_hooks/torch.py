"""Building against the torch that an extension will run with, without importing it."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hwconfig.errors import HwconfigError
from hwconfig.pipeline import (
    plan_for_build,
)
from hwconfig.plan.checks import stop_unless_waived
from hwconfig.plan.model import Plan
from hwconfig.probe.torch import read_torch
from hwconfig.project.pyproject import read_spec
from hwconfig.target.frameworks import Torch
from hwconfig.target.packages import applicable, satisfies

from .project import Project, full_name
from .state import BuildState

_CUDA_FLAGS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
)


def uses_torchs_command(command: type) -> bool:
    return any(each.__module__ == "torch.utils.cpp_extension" for each in command.__mro__)


def _wanted(plan: Plan) -> frozenset[str]:
    builds = plan.compiled.extensions
    return frozenset(
        n for n, each in plan.spec.extensions.items() if each.torch and builds[n].binaries
    )


def _requirement(project: Project, plan: Plan) -> Requirement:
    """The project's requirement on torch, or the version that a profile or an override gives."""
    markers = project.build_env.markers(plan.spec, plan.target)
    requirement = Requirement("torch")
    for lines in (plan.spec.dependencies, plan.spec.extras):
        found = [each for each in applicable(lines, markers) if each.name.lower() == "torch"]
        for each in found:
            requirement.specifier &= each.specifier
        if found:
            break
    stated = plan.target.stated
    version = plan.target.packages.by_name["torch"].version
    if version and ("torch" in stated.packages or (stated.profile and stated.profile.packages)):
        return Requirement(f"torch=={version}")
    return requirement


def _installed(project: Project, plan: Plan) -> Torch | None:
    """The torch of the environment being installed into."""
    build_env = project.build_env
    if plan.target.cpu.arch != build_env.host.arch and not build_env.settings.get("python"):
        raise HwconfigError(
            f"a torch extension for {plan.target.cpu.arch} needs a torch of that arch.",
            "Point HWCONFIG_PYTHON at a folder or an environment that has one.",
        )
    environment = build_env.python_environment(plan.spec.detect)
    module = environment.modules.get("torch") if environment else None
    return read_torch(module.places[0]) if module and module.places else None


def _importable() -> Torch | None:
    spec = importlib.util.find_spec("torch")
    return read_torch(Path(spec.origin).parent) if spec and spec.origin else None


def build_requirement(project: Project, distribution: Any | None) -> list[str]:
    """torch is a build dependency only if it is needed and the target environment has none."""
    spec = project.spec(distribution) if distribution else read_spec(project.folder)
    plan = plan_for_build(project.build_env, spec)
    if not _wanted(plan):
        return []
    requirement, torch = _requirement(project, plan), _installed(project, plan)
    return [] if torch and satisfies(requirement, torch.version) else [str(requirement)]


def choose_torch(project: Project, distribution: Any, state: BuildState) -> None:
    """Finds the torch to build against, and the extensions that use it."""
    plan = state.decided
    # torch's CppExtension and CUDAExtension have already named the torch that setup.py imported.
    imported = {
        full_name(distribution, each)
        for each in distribution.ext_modules
        if "c10" in each.libraries
    } & plan.spec.extensions.keys()
    own = _importable() if imported else None
    users = _wanted(plan) | (imported if own else set())
    if not users:
        return
    requirement, installed = _requirement(project, plan), _installed(project, plan)
    if installed and not satisfies(requirement, installed.version):
        installed = None
    if own and installed and own.version != installed.version:
        note = stop_unless_waived(
            plan.target,
            "torch-mismatch",
            f"setup.py imported torch {own.version}, but the environment being installed into has"
            f" torch {installed.version}",
            "Build with --no-build-isolation, or use a plain Extension with torch = true.",
        )
        state.notes.append(note)
    torch = own or installed or _importable()
    if torch is None or not (own or satisfies(requirement, torch.version)):
        raise HwconfigError(
            f"{', '.join(sorted(users))} must be built against {requirement}, and"
            f" {f'torch {torch.version}' if torch else 'no torch'} was found.",
            f'Run pip install "{requirement}" first, or leave build isolation on.',
        )
    state.torch, state.torch_users = torch, users


def add_torch(extension: Any, torch: Torch, vendor: str | None, msvc: bool) -> dict[str, list[str]]:
    """Gives an Extension torch's headers and libraries. Returns flags for each kind of source."""
    folder = Path(torch.folder)
    extension.include_dirs += [
        str(folder / "include"),
        str(folder / "include/torch/csrc/api/include"),
    ]
    extension.library_dirs.append(str(folder / "lib"))
    extension.libraries += ["c10", "torch", "torch_cpu"]
    extension.define_macros.append(("TORCH_EXTENSION_NAME", extension.name.rpartition(".")[2]))
    if not extension.py_limited_api:
        extension.libraries.append("torch_python")
        extension.define_macros.append(("TORCH_API_INCLUDE_EXTENSION_H", None))
    if torch.cxx11_abi is not None:
        extension.define_macros.append(("_GLIBCXX_USE_CXX11_ABI", str(int(torch.cxx11_abi))))
    standard = f"c++{torch.cxx_standard or 17}"
    flags = {
        "c++": [f"/std:{standard}" if msvc else f"-std={standard}"],
        "gpu": [f"-std={standard}"],
    }
    if vendor == "nvidia":
        extension.libraries += ["c10_cuda", "torch_cuda"] if torch.cuda else []
        flags["gpu"] += _CUDA_FLAGS
        # torch's headers need those of cuBLAS and the like, which a small toolkit may lack.
        for include in sorted(folder.parent.glob("nvidia/*/include")) if not msvc else ():
            flags["gpu"] += ["-isystem", str(include)]
            flags["c++"] += ["-isystem", str(include)]
    elif vendor == "amd":
        extension.libraries += ["c10_hip", "torch_hip"] if torch.hip else []
        extension.define_macros.append(("USE_ROCM", "1"))
    return flags
