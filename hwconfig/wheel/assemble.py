"""Verifying the finished binaries, then making the package's files and its final plan."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .. import render
from ..errors import HwconfigError
from ..plan import plan_constants
from ..plan.model import Build, Plan
from ..project.layout import CPU_CHECK, in_package
from ..runtime.binaries import code_digest
from .archs import check_cpu_arch, check_gpu_archs
from .binary import BinaryFile
from .contents import Contents, Guard, gather_contents
from .cpu_leak import CpuLeakCheck
from .finished import Finished
from .symbols import check_symbols


@dataclass(frozen=True)
class Package:
    plan: Plan  # for what was really compiled
    files: dict[str, bytes]  # by path below the site folder, in the order to write them
    binaries: frozenset[str]  # those of the files that are binaries


def assemble(
    plan: Plan, finished: Finished, editable: bool = False, locate: Callable[[str], Path] = Path
) -> Package:
    """Raises if a check fails. `locate` says where a path below the site folder will lie."""
    contents = gather_contents(plan, finished)
    leaks = CpuLeakCheck(plan, contents)
    notes = [*finished.notes, *contents.notes, *_check_archs(plan, contents)]
    notes += check_symbols(plan, contents)
    builds = _final_builds(plan, finished, contents, leaks)
    leaks.check_the_rest()

    binaries = dict(contents.binaries)
    cpu_check = None
    if _needs_cpu_check(builds, contents):
        cpu_check, binaries[cpu_check] = _cpu_check(plan, finished)
        leaks.check_cpu_check(binaries[cpu_check])
    final = _final_plan(plan, builds, [*notes, *leaks.notes()])

    files = {}
    for path, binary in binaries.items():
        if path == cpu_check or path not in contents.in_place:
            files[path] = binary.contents()
    written_binaries = frozenset(files)
    names = _names_by_variant(contents)
    for name in names:
        if not plan.spec.extensions[name].library:
            path = f"{name.replace('.', '/')}.py"
            from_loader = _relative(cpu_check, path, locate)
            files[path] = render.loader(final, name, names[name], from_loader).encode()

    package = plan.spec.package
    rendered = [in_package(package, template.output) for template in plan.spec.templates]
    texts = render.package_files(
        final,
        binaries=names,
        files=tuple(sorted([*files, *rendered])),
        editable=editable,
        verified={path: code_digest(binaries[path].source) for path in sorted(binaries)},
    )
    for name, text in texts.items():
        files[in_package(package, name)] = text.encode()
    return Package(plan=final, files=files, binaries=written_binaries)


def _check_archs(plan: Plan, contents: Contents) -> list[str]:
    notes = []
    for each in contents.variants:
        for path in (each.path, *each.helpers):
            check_cpu_arch(plan, contents.binaries[path])
        notes += check_gpu_archs(plan, each.extension, contents.binaries[each.path])
    return notes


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


def _final_plan(first: Plan, builds: dict[str, Build], notes: list[str]) -> Plan:
    final = first
    if builds != first.compiled.extensions or notes:
        all_notes = (*first.compiled.notes, *sorted(set(notes)))
        compiled = replace(first.compiled, extensions=builds, notes=all_notes)
        final = plan_constants(first.target, first.spec, first.toolchain, compiled)
    if final.stops:  # such as `requires`, if it names an extension that failed to compile
        raise HwconfigError(*final.stops[0].args)
    return final


def _names_by_variant(contents: Contents) -> dict[str, dict[str, str]]:
    names: dict[str, dict[str, str]] = {}
    for each in contents.variants:
        if each.guard is not Guard.NONE:
            names.setdefault(each.extension, {})[each.variant] = posixpath.basename(each.path)
    return names


def _relative(path: str | None, user: str, locate: Callable[[str], Path]) -> str:
    if path is None:
        return ""
    return Path(os.path.relpath(locate(path), locate(user).parent)).as_posix()
