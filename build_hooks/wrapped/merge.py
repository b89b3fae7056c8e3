"""Collects each extension from its variants' builds, for the steps that all back ends share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from hwconfig.builder.context import BuildContext
from hwconfig.builder.cpu_check import compile_cpu_check
from hwconfig.builder.finished import BuiltVariant, Finished
from hwconfig.builder.package_build import PackageBuild
from hwconfig.builder.wheels import Wheel
from hwconfig.plan.model import Binary, Build
from hwconfig.verdicts.cpu_code import first_few

from .variants import Binaries, build_for, builds_needed, check_groups, editable_build

Run = Callable[[str, Binary], Wheel]  # calls one of the back end's hooks for a variant


def merge_variants(build: PackageBuild, context: BuildContext, run: Run) -> tuple[Wheel, Finished]:
    """Starts from the lowest variant's wheel, whose files are safest without a loader."""
    builds = builds_needed(build.plan)
    wheels = {}
    found = {}
    for binary in reversed(builds):  # the best is left in a kept folder's usual place
        wheels[binary] = run("build_wheel", binary)
        found[binary] = Binaries(wheels[binary], f"the {binary.variant} variant")
        for name, each in build.plan.compiled.extensions.items():
            if any(build_for(wanted, builds) == binary for wanted in each.binaries):
                found[binary].built(name, is_library=False)  # it raises before the next build
    best, lowest = builds[0], builds[-1]
    if lowest.features:  # as under setuptools, every module then gets a loader
        unlisted = set(found[lowest].modules()) - build.plan.spec.extensions.keys()
        build.revise({name: Build((lowest,)) for name in sorted(unlisted)})
    names = build.wanted
    finished = _finished(build, context, names, found, wheels[lowest])
    check_groups(build.plan, found[lowest], found.values())

    declared = {path for name in names for path in found[lowest].paths_of(name)}
    if unlisted_files := sorted(set(found[best].differing(found[lowest])) - declared):
        context.notes.lines.add(
            f"the wheel has only the {lowest.variant} build of {first_few(unlisted_files)};"
            " list a file in tool.hwconfig.extensions to choose its variants"
        )
    return wheels[lowest], finished


def one_variant(build: PackageBuild, context: BuildContext, run: Run) -> tuple[Wheel, Finished]:
    """For an editable install. library_path() needs files of its own, which a wheel supplies."""
    binary, plan = editable_build(build.plan), build.plan
    names = build.wanted
    build.revise(
        {name: replace(plan.compiled.extensions[name], binaries=(binary,)) for name in names}
    )
    libraries = [name for name in names if plan.spec.extensions[name].library]
    finished = Finished()
    if libraries:
        wheel = run("build_wheel", binary)
        found = {binary: Binaries(wheel, f"the {binary.variant} variant")}
        finished = _finished(build, context, libraries, found, wheel)
    return run("build_editable", binary), finished


def _finished(
    build: PackageBuild,
    context: BuildContext,
    names: list[str],
    found: Mapping[Binary, Binaries],
    wheel: Wheel,
) -> Finished:
    extensions: dict[str, dict[str, BuiltVariant]] = {}
    without_code = {}
    for name in names:
        planned = build.plan.compiled.extensions[name]
        is_library = build.plan.spec.extensions[name].library
        extensions[name] = {}
        for binary in planned.binaries:
            binaries = found[build_for(binary, list(found))]
            extensions[name][binary.variant] = binaries.built(name, is_library)
        # Only the finished build shows which of a project's extensions hold its GPU code.
        if planned.code and not binaries.has_gpu_code(binaries.linked(name)):
            without_code[name] = replace(planned, code=())
    if without_code and not any(each.has_gpu_code(list(each.files)) for each in found.values()):
        context.notes.warnings.add(
            f"it was to be built for {', '.join(build.plan.compiled.code)}, and holds no GPU code;"
            " check the names in tool.hwconfig.defines"
        )
    build.revise(without_code)
    return Finished(
        extensions=extensions,
        cpu_check=compile_cpu_check(context, for_ctypes=wheel.abi == "none"),
        torch=context.torch.version if context.torch else None,
        torch_users=context.torch_users,
    )
