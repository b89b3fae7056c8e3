"""Building against the torch that an extension will run with, without importing it."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hwconfig.errors import HwconfigError
from hwconfig.plan.checks import stop_unless_waived
from hwconfig.plan.model import Plan
from hwconfig.probe.packages.torch import read_torch
from hwconfig.project.requirements import applicable, satisfies
from hwconfig.project.spec import Extension
from hwconfig.target.frameworks import Torch

from .jobs import Jobs
from .project import Project, full_name
from .state import Notes

_CUDA_FLAGS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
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


def torch_requirement(project: Project, plan: Plan) -> list[str]:
    """torch is a build requirement only if it is needed and the target environment has none."""
    users = _declared_users(plan)
    if not users:
        return []
    requirement, torch = _requirement(project, plan, users), _installed(project, plan)
    if torch and satisfies(requirement, torch.version):
        return []
    return [str(requirement)]


def choose_torch(
    project: Project, distribution: Any, plan: Plan, notes: Notes
) -> tuple[Torch | None, frozenset[str]]:
    """The torch to build against, and the extensions that use it."""
    # torch's CppExtension and CUDAExtension have already named the torch that setup.py imported.
    linked = {full_name(distribution, e) for e in distribution.ext_modules if "c10" in e.libraries}
    linked &= plan.spec.extensions.keys()
    imported = _importable() if linked else None
    users = _declared_users(plan)
    if imported:
        users |= linked
    if not users:
        return None, users

    requirement, installed = _requirement(project, plan, users), _installed(project, plan)
    if installed and not satisfies(requirement, installed.version):
        installed = None
    all_stable = all(plan.spec.extensions[name].torch_range for name in users)
    if imported and installed and imported.version != installed.version and not all_stable:
        problem = (
            f"setup.py imported torch {imported.version}, but the environment being installed into"
            f" has torch {installed.version}"
        )
        remedy = "Build with --no-build-isolation, or use a plain Extension with torch = true."
        notes.lines.add(stop_unless_waived(plan.target, "torch-mismatch", problem, remedy))
    if imported and not all_stable:
        return imported, users

    torch = imported or installed or _importable()
    if torch and satisfies(requirement, torch.version):
        return torch, users
    found = f"torch {torch.version}" if torch else "no torch"
    raise HwconfigError(
        f"{', '.join(sorted(users))} must be built against {requirement}, and {found} was found.",
        f'Run pip install "{requirement}" first, or leave build isolation on.',
    )


def _declared_users(plan: Plan) -> frozenset[str]:
    built = [name for name, build in plan.compiled.extensions.items() if build.binaries]
    return frozenset(name for name in built if plan.spec.extensions[name].torch)


def _requirement(project: Project, plan: Plan, users: frozenset[str]) -> Requirement:
    """The project's requirement on torch, or the version that a profile or an override gives."""
    stated, version = plan.target.stated, plan.target.packages.by_name["torch"].version
    if version and ("torch" in stated.packages or (stated.profile and stated.profile.packages)):
        requirement = Requirement(f"torch=={version}")
    else:
        requirement = _declared_requirement(project, plan)
    for name in users:
        requirement.specifier &= plan.spec.extensions[name].torch_range or ""
    return requirement


def _declared_requirement(project: Project, plan: Plan) -> Requirement:
    markers = project.build_env.markers(plan.spec, plan.target)
    requirement = Requirement("torch")
    for lines in (plan.spec.dependencies, plan.spec.extras):
        found = [each for each in applicable(lines, markers) if each.name.lower() == "torch"]
        for each in found:
            requirement.specifier &= each.specifier
        if found:
            break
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
    if environment is None:
        return None
    module = environment.modules.get("torch")
    if module is None or not module.places:
        return None
    return read_torch(module.places[0])


def _importable() -> Torch | None:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    return read_torch(Path(spec.origin).parent)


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
        extension.define_macros.append(("USE_ROCM", "1"))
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
