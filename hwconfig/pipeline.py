"""The ways from settings and a machine to a Target or a Plan: one for each kind of caller."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from .errors import HwconfigError
from .plan import plan_build
from .plan.cpu import features_to_try
from .plan.gpu import unbuildable
from .plan.model import Plan
from .probe.build_environment import BuildEnvironment
from .probe.toolchain import probe_compiler, probe_toolchain
from .project.spec import Spec
from .target.model import Overrides, Target
from .target.overrides import read_overrides
from .target.resolve import resolve
from .target.toolchain import Toolchain


def plan_for_build(build_env: BuildEnvironment, spec: Spec) -> Plan:
    """For the backend, `render` and the API. Raises where a build would stop."""
    return accepted(_with_compilers(build_env, spec))


def plan_for_flags(build_env: BuildEnvironment, project: Spec, compiler: str | None) -> Plan:
    """For `flags`. The CPU's flags do not depend on whether the GPU can be seen."""
    spec = Spec(gpu=project.gpu, variants=project.variants)
    plan = accepted(
        _with_compilers(
            build_env, spec, tolerant=compiler == "cc", for_nvcc=compiler in (None, "nvcc")
        )
    )
    if plan.toolchain.nvcc:
        errors = unbuildable(plan.compiled.code, plan.target.gpu, plan.toolchain.nvcc)
        if errors:
            raise errors[0]
    return plan


def plan_without_compilers(build_env: BuildEnvironment, spec: Spec, tolerant: bool) -> Plan:
    """For `matrix` and `frozen_for`, which must give the same answer on any laptop."""
    return plan_build(runtime_target(build_env, spec, Overrides(), tolerant), spec, Toolchain())


def runtime_target(
    build_env: BuildEnvironment, spec: Spec, earlier: Overrides, tolerant: bool
) -> Target:
    """For `check` and `freeze`: the machine that a package runs on, over `earlier` overrides.

    An image's arch list says nothing of its hardware, so it is not read.
    """
    return build_env.with_packages(spec, _hardware(build_env, spec, earlier, tolerant))


def accepted(plan: Plan) -> Plan:
    """The plan, if nothing stops it."""
    if plan.stops:
        raise HwconfigError(*plan.stops[0].args)
    return plan


def _hardware(
    build_env: BuildEnvironment, spec: Spec, earlier: Overrides | None, tolerant: bool
) -> Target:
    overrides = read_overrides(build_env.settings, spec.variants, build_env.host.arch, earlier)
    return resolve(overrides, build_env.host, spec.gpu, tolerant)


def _with_compilers(
    build_env: BuildEnvironment, spec: Spec, tolerant: bool = False, for_nvcc: bool = False
) -> Plan:
    hardware = _hardware(build_env, spec, None, tolerant)
    with ThreadPoolExecutor(1) as pool:  # both mostly wait for other programs
        compiler = pool.submit(probe_compiler, build_env, hardware, features_to_try(hardware, spec))
        target = build_env.with_packages(spec, hardware)
    toolchain, notes = probe_toolchain(build_env, spec, target, compiler.result(), for_nvcc)
    return plan_build(target, spec, toolchain, notes)
