"""The entry points that turn settings and a machine into a Target or a Plan, one per caller."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from .adaptive.modules import with_module_needs
from .adaptive.replan import overrides_at_import, plan_here
from .errors import HwconfigError
from .plan import plan_build, plan_constants
from .plan.checks import before_compiling
from .plan.cpu import features_to_try
from .plan.gpu import unbuildable
from .plan.model import Plan
from .plan.record import Record
from .probe.build_environment import BuildEnvironment
from .probe.compilers.toolchain import probe_compiler, probe_toolchain
from .probe.installer.frontend import Purpose
from .project.layout import BUILD_FILES
from .project.set_constants import with_set_constants
from .project.spec import Spec
from .settings.gpu_setting import parse_gpu
from .settings.overrides import read_overrides
from .settings.resolve import resolve
from .settings.variables import Setting
from .target.archs import only_integrated
from .target.model import Answer, Overrides, Target
from .target.toolchain import Toolchain

ONLY_BUILDS_PROBE = "only a build, `hwconfig freeze` and an adaptive import run a probe"


def plan_for_build(build_env: BuildEnvironment, spec: Spec, will_render: bool = True) -> Plan:
    """For the backend, `render` and the API. Raises where a build would stop."""
    with ThreadPoolExecutor(1) as pool:
        if will_render:
            from .render import warm_up  # other callers need no Jinja

            pool.submit(warm_up, *BUILD_FILES)
        stated = _build_overrides(build_env, spec)
        if spec.adaptive:
            return accepted(_plan_adaptive(build_env, spec, stated))
        return accepted(_with_compilers(build_env, spec, stated))


def plan_for_flags(build_env: BuildEnvironment, project: Spec, compiler: str | None) -> Plan:
    """For `flags`. The CPU's flags do not depend on whether the GPU can be seen."""
    build_env = replace(build_env, standalone=True)
    spec = Spec(gpu=project.gpu, variants=project.variants)
    tolerant = compiler == "cc"
    for_nvcc = compiler in (None, "nvcc")
    stated = _build_overrides(build_env, spec)
    plan = accepted(_with_compilers(build_env, spec, stated, tolerant, for_nvcc))
    if plan.toolchain.nvcc:
        errors = unbuildable(plan.compiled.code, plan.target.gpu, plan.toolchain.nvcc)
        if errors:
            raise errors[0]
    return plan


def plan_without_compilers(build_env: BuildEnvironment, spec: Spec, tolerant: bool) -> Plan:
    """For `matrix` and `frozen_for`, which must give the same answer on any laptop."""
    build_env = replace(build_env, standalone=True)
    stated = read_overrides(build_env.settings, spec.variants, build_env.host.arch, Overrides())
    stated = with_set(stated, build_env, spec)
    hardware = resolve(_for_release(stated, spec), build_env.host, spec.gpu, tolerant)
    target = _with_packages(build_env, spec, hardware)
    target = with_answers(build_env, spec, target, why_no_probes=ONLY_BUILDS_PROBE)
    return plan_build(target, spec, Toolchain(), toolkits_unknown=True)


def plan_for_import(build_env: BuildEnvironment, record: Record, folder: Path) -> Plan:
    """For `show` and `explain`: what importing the adaptive package in `folder` would decide."""
    python = build_env.settings.get("python")
    settings = replace(build_env.settings, given={"python": python} if python else {})
    build_env = replace(build_env, settings=settings)
    stated, _ = overrides_at_import(record, build_env.environ)
    target = runtime_target(build_env, record.spec, stated, tolerant=True)
    if record.spec.has_questions:
        from .adaptive.last_import import answers_of_last_import

        target = replace(target, answers=answers_of_last_import(record.spec, folder))
    return plan_here(record, target)


def target_for_prebuilt(build_env: BuildEnvironment, spec: Spec) -> Target:
    """For a wheel that a build takes as it is, which needs no compiler and no visible GPU."""
    stated = read_overrides(build_env.settings, spec.variants, build_env.host.arch)
    hardware = resolve(with_set(stated, build_env, spec), build_env.host, spec.gpu, tolerant=True)
    return with_answers(build_env, spec, _with_packages(build_env, spec, hardware))


def runtime_target(
    build_env: BuildEnvironment, spec: Spec, earlier: Overrides, tolerant: bool
) -> Target:
    """For `check` and `freeze`: the machine that a package runs on.

    New settings outrank the `earlier` ones. An image's arch list says nothing about the hardware,
    so it is not read.
    """
    overrides = read_overrides(build_env.settings, spec.variants, build_env.host.arch, earlier)
    return _with_packages(build_env, spec, resolve(overrides, build_env.host, spec.gpu, tolerant))


def with_set(stated: Overrides, build_env: BuildEnvironment, spec: Spec) -> Overrides:
    """`stated`, with the constants that HWCONFIG_SET gives this project."""
    setting = build_env.settings.get("set")
    if setting is None:
        return stated
    stated, problems = with_set_constants(stated, setting.value, spec)
    if problems:
        raise setting.error(problems[0])
    return stated


def with_answers(
    build_env: BuildEnvironment, spec: Spec, target: Target, why_no_probes: str = ""
) -> Target:
    """Imports what `has.` terms ask about, and runs the probes if the target is this machine."""
    if not spec.has_questions:
        return target
    from .probe.questions import Questions

    environment = None
    if not _lists_packages(build_env, target) and target.cpu.arch == build_env.host.arch:
        environment = build_env.python_environment(spec.detect)
    coming = build_env.dependencies_to_come(spec, target) if environment else {}
    if not why_no_probes and target.elsewhere:
        why_no_probes = f"a probe runs only on the target, and {target.elsewhere}"
    elif not why_no_probes and not (environment and spec.folder):
        why_no_probes = f"there is no environment to run it in: {target.packages.source}"
    elif not why_no_probes and (replaced := [name for name in coming if coming[name]]):
        why_no_probes = f"it was not run, since the installer is about to replace {replaced[0]}"
    answers = dict.fromkeys(spec.probes, Answer(unasked=why_no_probes or "it is set"))
    if environment is None:
        return replace(target, answers=answers)
    folder = "" if why_no_probes else spec.folder
    environ = build_env.destination.environ
    found = Questions(spec, target.stated, target.packages, environment, environ, folder).answers()
    for name in spec.probes.keys() & found.keys():
        if coming and not found[name].error and not found[name].value:
            found[name] = Answer(unasked=f"it found nothing, but {min(coming)} is still to come")
    return replace(target, answers=answers | found)


def accepted(plan: Plan) -> Plan:
    """The plan, if nothing stops it."""
    if plan.stops:
        raise HwconfigError(*plan.stops[0].args)
    return plan


def _build_overrides(build_env: BuildEnvironment, spec: Spec) -> Overrides:
    stated = read_overrides(build_env.settings, spec.variants, build_env.host.arch)
    stated = with_set(stated, build_env, spec)
    unstated = not (build_env.settings.get("target") or build_env.settings.get("cpu"))
    if spec.adaptive and unstated and build_env.destination.purpose is Purpose.RELEASE:
        stated = replace(stated, portable=True)
    return _for_release(stated, spec)


def _for_release(stated: Overrides, spec: Spec) -> Overrides:
    """A wheel to publish takes nothing from its builder, so `archs` says what to compile."""
    return _with_project_archs(stated, spec) if stated.portable else stated


def _with_project_archs(stated: Overrides, spec: Spec) -> Overrides:
    """A GPU that is stated outranks `archs`, which outranks an inherited list."""
    if not spec.archs or stated.gpu or stated.native_gpu or stated.profile:
        return stated
    source = "archs in pyproject.toml"
    gpu = parse_gpu(Setting("gpu", spec.archs, source), source)
    notes = [f"{source} outranks {each.source}" for each in stated.inherited]
    gpu = replace(gpu, code_source=source, loose=True, notes=(*gpu.notes, *notes))
    return replace(stated, gpu=gpu, inherited=())


def _plan_adaptive(build_env: BuildEnvironment, spec: Spec, stated: Overrides) -> Plan:
    """The builder's GPU only decides what is compiled. If it shows none, `archs` decides that."""
    plain = _with_compilers(build_env, spec, stated, tolerant=True)
    with_archs = _with_project_archs(stated, spec)
    gpu = plain.target.gpu
    shows_gpu = "gpu" in plain.target.probed and gpu.archs and not only_integrated(gpu.archs)
    if with_archs is stated or not spec.extensions or shows_gpu:
        return plain

    # If the project builds with no GPU, this may well be the machine that will run it.
    builds_without = _obstacle(plain) is None
    if builds_without and "cpu" in plain.target.probed:
        with_archs = replace(with_archs, native_cpu=())
    plan = _with_compilers(build_env, spec, with_archs)
    if not builds_without:
        return plan
    if not any(build.code for build in plan.compiled.extensions.values()):
        return plain
    if obstacle := _obstacle(plan):
        warning = f"archs in pyproject.toml is not used: {obstacle.args[0].rstrip('.')}"
        target = replace(plain.target, gpu=replace(gpu, warnings=(*gpu.warnings, warning)))
        return plan_constants(target, spec, plain.toolchain, plain.compiled)
    return plan


def _obstacle(plan: Plan) -> HwconfigError | None:
    """What would stop the build before anything is compiled."""
    torch_users = frozenset(name for name, each in plan.spec.extensions.items() if each.torch)
    try:
        before_compiling(accepted(plan), plan.target.packages.torch, torch_users)
    except HwconfigError as error:
        return error
    return None


def _with_compilers(
    build_env: BuildEnvironment,
    spec: Spec,
    stated: Overrides,
    tolerant: bool = False,
    for_nvcc: bool = False,
) -> Plan:
    hardware = resolve(stated, build_env.host, spec.gpu, tolerant)
    with ThreadPoolExecutor(1) as pool:  # both mostly wait for other programs
        compiler = pool.submit(probe_compiler, build_env, hardware, features_to_try(hardware, spec))
        target = with_answers(build_env, spec, _with_packages(build_env, spec, hardware))
    toolchain, notes = probe_toolchain(build_env, spec, target, compiler.result(), for_nvcc)
    return plan_build(target, spec, toolchain, notes)


def _with_packages(build_env: BuildEnvironment, spec: Spec, hardware: Target) -> Target:
    target = build_env.with_packages(spec, hardware)
    if not spec.examined_modules or _lists_packages(build_env, target):
        return target
    environment = build_env.python_environment(spec.detect)
    if environment is None:
        return target
    as_found = target.packages.as_found
    read = with_module_needs(as_found or target.packages, spec, environment, build_env.environ)
    packages = replace(target.packages, modules=read.modules, as_found=as_found and read)
    return replace(target, packages=packages)


def _lists_packages(build_env: BuildEnvironment, target: Target) -> bool:
    """Whether the target's packages are a profile's, and not those of an environment here."""
    profile = target.stated.profile
    return bool(profile and profile.packages and not build_env.settings.get("python"))
