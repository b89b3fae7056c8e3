"""Choosing the torch that extensions are built against, without importing it."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection
from pathlib import Path

from packaging.requirements import Requirement

from ..errors import HwconfigError
from ..pipeline import plan_for_build
from ..plan.checks import stop_unless_waived
from ..plan.model import Plan
from ..probe.build_environment import BuildEnvironment
from ..probe.packages.torch import read_torch
from ..project.requirements import applicable, satisfies
from ..project.spec import Spec
from ..target.frameworks import Torch
from .context import Notes


def torch_requirement(build_env: BuildEnvironment, spec: Spec) -> list[str]:
    """torch is a build requirement only if it is needed and the target environment has none."""
    plan = plan_for_build(build_env, spec, will_render=False)
    users = _declared_users(plan)
    if not users:
        return []
    requirement, torch = _requirement(build_env, plan, users), _installed(build_env, plan)
    if torch and satisfies(requirement, torch.version):
        return []
    return [str(requirement)]


def choose_torch(
    build_env: BuildEnvironment, plan: Plan, linked: Collection[str], notes: Notes
) -> tuple[Torch | None, frozenset[str]]:
    """Returns the torch to build against, and the extensions that use it.

    The project has already linked the extensions in `linked` to the torch that it can import, as
    torch's CppExtension and CUDAExtension do.
    """
    linked = plan.spec.extensions.keys() & linked
    imported = importable_torch() if linked else None
    users = _declared_users(plan)
    if imported:
        users = users.union(linked)
    if not users:
        return None, users

    requirement, installed = _requirement(build_env, plan, users), _installed(build_env, plan)
    if installed and not satisfies(requirement, installed.version):
        installed = None
    all_stable = all(plan.spec.extensions[name].torch_range for name in users)
    if imported and installed and imported.version != installed.version and not all_stable:
        user, remedy = "setup.py imported", "use a plain Extension with torch = true"
        if plan.spec.backend:
            user, remedy = "the build has", "take torch out of build-system.requires"
        problem = (
            f"{user} torch {imported.version}, but the environment being installed into"
            f" has torch {installed.version}"
        )
        remedy = f"Build with --no-build-isolation, or {remedy}."
        notes.lines.add(stop_unless_waived(plan.target, "torch-mismatch", problem, remedy))
    if imported and not all_stable:
        return imported, users

    torch = imported or installed or importable_torch()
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


def _requirement(build_env: BuildEnvironment, plan: Plan, users: frozenset[str]) -> Requirement:
    """The project's requirement on torch, or the version that a profile or an override gives."""
    stated, version = plan.target.stated, plan.target.packages.by_name["torch"].version
    if version and ("torch" in stated.packages or (stated.profile and stated.profile.packages)):
        requirement = Requirement(f"torch=={version}")
    else:
        requirement = _declared_requirement(build_env, plan)
    for name in users:
        requirement.specifier &= plan.spec.extensions[name].torch_range or ""
    return requirement


def _declared_requirement(build_env: BuildEnvironment, plan: Plan) -> Requirement:
    markers = build_env.markers(plan.spec, plan.target)
    requirement = Requirement("torch")
    for lines in (plan.spec.dependencies, plan.spec.extras):
        found = [each for each in applicable(lines, markers) if each.name.lower() == "torch"]
        for each in found:
            requirement.specifier &= each.specifier
        if found:
            break
    return requirement


def _installed(build_env: BuildEnvironment, plan: Plan) -> Torch | None:
    """The torch of the environment being installed into."""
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


def importable_torch() -> Torch | None:
    """The torch that an import in this process gives."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    return read_torch(Path(spec.origin).parent)
