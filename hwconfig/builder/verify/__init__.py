"""Runs every check on a package's binaries.

Two failures cannot be waived: a binary that was compiled for another CPU arch, and a `requires`
that no longer holds because an optional extension failed to compile. Libraries outside the package,
`data_files`, static archives and code generated at run time are not read.
"""

from __future__ import annotations

import posixpath
from dataclasses import replace

from ...binaries.elf import is_other_arch
from ...binaries.gpu_code import GpuCode
from ...errors import HwconfigError
from ...plan.checks import stop_unless_waived
from ...plan.model import Build, Plan
from ...project.layout import CPU_CHECK, in_package
from ...runtime.fit.digest import code_digest
from ...runtime.fit.elf import STACK_REASON
from ...target import archs
from ...verdicts.cpu_code import first_few
from ..finished import Finished, Verified
from .binary import BinaryFile
from .contents import Contents, Guard, gather_contents
from .cpu_leak import CpuLeakCheck
from .symbols import check_symbols


def verify(plan: Plan, finished: Finished) -> Verified:
    """Raises if a check fails and is not waived."""
    contents = gather_contents(plan, finished)
    leaks = CpuLeakCheck(plan, contents, finished.native_target)
    notes = [*contents.notes, *_check_archs(plan, contents), *check_symbols(plan, contents)]
    builds = _final_builds(plan, finished, contents, leaks)
    leaks.check_the_rest()

    binaries = dict(contents.binaries)
    cpu_check = None
    if _needs_cpu_check(builds, contents):
        cpu_check, module = _cpu_check(plan, finished)
        binaries[cpu_check] = module
        leaks.check_cpu_check(module)
    files = {}
    for path, binary in binaries.items():
        if path == cpu_check or path not in contents.in_place:
            files[path] = binary.contents()
    return Verified(
        builds=builds,
        files=files,
        digests={path: code_digest(binaries[path].source) for path in sorted(binaries)},
        names=_names_by_variant(contents),
        cpu_check=cpu_check,
        notes=(*notes, *leaks.notes()),
        warnings=(*leaks.warnings(), *_stack_warnings(binaries)),
    )


def _check_archs(plan: Plan, contents: Contents) -> list[str]:
    """Checks that each binary holds the code that the constants will claim for it."""
    notes = []
    for each in contents.variants:
        for path in (each.path, *each.helpers):
            _check_cpu_arch(plan, contents.binaries[path])
        if not plan.compiled.extensions[each.extension].code:
            continue
        # CMake and Meson often put the GPU code into a library that the extension links.
        paths = contents.linked(each.path) if plan.spec.backend else [each.path]
        found = {path: contents.binaries[path].gpu_code for path in paths}
        holders = [code for code in found.values() if code and (code.code or code.unexamined)]
        for code in holders or filter(None, [found[each.path]]):
            notes += _check_gpu_archs(plan, each.extension, code)
    return notes


def _check_cpu_arch(plan: Plan, binary: BinaryFile) -> None:
    if not binary.is_elf:
        return
    arch = plan.target.cpu.arch
    with binary.open() as elf:
        if is_other_arch(elf.machine, arch):
            raise HwconfigError(
                f"{binary.label} was compiled for {elf.arch}, and the target is {arch}.",
                "Check that the project's own build steps use the compiler in CC.",
            )


def _check_gpu_archs(plan: Plan, name: str, found: GpuCode) -> list[str]:
    """The `uncovered-arch` check. Raises, or returns notes."""
    planned = plan.compiled.extensions[name].code
    wanted = archs.in_order(map(archs.arch_of, planned))
    toolkit = plan.compiled.toolkit
    missing = ", ".join(arch for arch in wanted if not archs.covers(found.code, arch, toolkit))
    if not missing:
        return []
    if found.unexamined:
        kinds = "; ".join(each.value for each in found.unexamined)
        return [f"{name} was not examined for {missing}: it holds {kinds}"]
    # If an extension's sources cannot be seen, it may rightly have no GPU code of its own.
    if not found.code and not plan.spec.extensions[name].vendors:
        return []
    note = stop_unless_waived(
        plan.target,
        "uncovered-arch",
        f"{name} should run on {missing}, but holds code for {', '.join(found.code) or 'no GPU'}",
        "Something in the project's build sets its own archs: let it read hwconfig.cmake or"
        " `hwconfig flags nvcc`.",
    )
    return [note]


def _stack_warnings(binaries: dict[str, BinaryFile]) -> list[str]:
    """The build goes on, because the package works wherever glibc is older."""
    paths = sorted(path for path, binary in binaries.items() if binary.links.executable_stack)
    if not paths:
        return []
    subject = paths[0] if len(paths) == 1 else f"each of {first_few(paths)}"
    return [
        f"{subject} {STACK_REASON}; link with -Wl,-z,noexecstack, unless the code takes the address"
        " of a nested function"
    ]


def _final_builds(
    plan: Plan, finished: Finished, contents: Contents, leaks: CpuLeakCheck
) -> dict[str, Build]:
    shipped = {(each.extension, each.variant): each for each in contents.variants}
    builds = {}
    for name, build in plan.compiled.extensions.items():
        if name in finished.torch_users and finished.torch:
            build = replace(build, torch=finished.torch)
        if finished.extensions.get(name):
            binaries = []
            for binary in build.binaries:
                binaries.append(leaks.check_variant(shipped[name, binary.variant], binary))
            build = replace(build, binaries=tuple(binaries))
        elif name in finished.extensions:
            build = Build(why="it is optional, and failed to compile")
        builds[name] = build
    return builds


def _needs_cpu_check(builds: dict[str, Build], contents: Contents) -> bool:
    for each in contents.variants:
        has_features = any(binary.features for binary in builds[each.extension].binaries)
        if has_features and each.guard is not Guard.NONE:
            return True
    return False


def _cpu_check(plan: Plan, finished: Finished) -> tuple[str, BinaryFile]:
    if finished.cpu_check is None:
        raise HwconfigError(
            f"a loader must check the CPU, but {CPU_CHECK} was not compiled.",
            "Let the project's build run setuptools' build_ext.",
        )
    path = in_package(plan.spec.package, finished.cpu_check.name)
    return path, BinaryFile(source=finished.cpu_check, label=CPU_CHECK)


def _names_by_variant(contents: Contents) -> dict[str, dict[str, str]]:
    names: dict[str, dict[str, str]] = {}
    for each in contents.variants:
        if each.guard is not Guard.NONE:
            names.setdefault(each.extension, {})[each.variant] = posixpath.basename(each.path)
    return names
