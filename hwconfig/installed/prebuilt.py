"""Checking a ready-made wheel that a project's own bdist_wheel supplies instead of building."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.tags import Tag, parse_tag, platform_tags, sys_tags

from ..data.cpu import cpu_arch
from ..errors import HwconfigError, quoted
from ..pipeline import target_for_prebuilt
from ..plan.model import Plan
from ..plan.needs import as_machine, plan_needs
from ..probe.build_environment import BuildEnvironment
from ..project.spec import Spec
from ..runtime.fit.finding import Topic
from ..runtime.fit.machine_checks import MACHINE_CHECKS, machine_findings
from ..target.model import Target
from .hints import rebuild_hints
from .package import Installed, in_wheel

_COMPILE = "To compile instead, turn off the project's use of prebuilt wheels."


def accept_prebuilt(wheel: Path, spec: Spec, build_env: BuildEnvironment) -> None:
    """Raises unless hwconfig built the wheel from this project, and it fits the target.

    The project has named the file after a build that did not happen, so it gets its true tag back.
    """
    start = "cannot use the wheel that the project's bdist_wheel made without running `build`"
    try:
        package = in_wheel(wheel.name, wheel)
    except HwconfigError as error:
        hint = "A wheel that hwconfig did not build has no constants."
        raise HwconfigError(f"{start}: {error.args[0]}", hint) from None
    if package.record.spec.package != spec.package:
        raise HwconfigError(f"{start}: it is a build of {package.record.spec.package}.")
    tags = _true_tags(wheel)
    target = target_for_prebuilt(build_env, spec)
    is_native = target.cpu.arch == build_env.host.arch
    problems = [*_tag_problems(tags, is_native), *_machine_problems(package, target)]
    problems += _constant_problems(package, target)
    if problems:
        raise HwconfigError(f"the prebuilt wheel {wheel.name} does not fit.", *problems, _COMPILE)
    parts = zip(*(str(tag).split("-") for tag in tags), strict=True)
    true_tag = "-".join(".".join(sorted(set(each))) for each in parts)
    wheel.replace(wheel.with_name(f"{wheel.name.rsplit('-', 3)[0]}-{true_tag}.whl"))


def _true_tags(wheel: Path) -> set[Tag]:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/WHEEL")]
        text = "".join(archive.read(name).decode(errors="replace") for name in names)
    written = re.findall(r"(?m)^Tag: ([\w.]+-[\w.]+-[\w.]+)", text)
    return {tag for each in written for tag in parse_tag(each)}


def _tag_problems(tags: set[Tag], is_native: bool) -> Iterator[str]:
    built_for = tags
    if not is_native:  # of another machine's tags, only the Python is known
        built_for = {Tag(each.interpreter, each.abi, next(platform_tags())) for each in built_for}
    if built_for.isdisjoint(sys_tags()):
        yield f"It is built for {', '.join(sorted(map(str, tags)))}, which this Python cannot load."


def _machine_problems(package: Installed, target: Target) -> Iterator[str]:
    frozen = package.written_plan
    found = _as_it_is_judged(target, frozen)
    needs = plan_needs(frozen, package.record)
    for each in machine_findings(needs, as_machine(found, needs), MACHINE_CHECKS):
        if each.fails or (each.topic is Topic.LEFT_UNUSED and each.subject in needs["extensions"]):
            yield each.message
    if found.cpu.arch == frozen.target.cpu.arch and target.gpu.present:
        yield from (each.message for each in rebuild_hints(frozen, found) if each.fails)


def _as_it_is_judged(target: Target, frozen: Plan) -> Target:
    """A hidden GPU is not checked. A visible one counts as stated, so the wheel must use it."""
    cpu, gpu = target.cpu, target.gpu
    if cpu.features is None:  # a build would compile for any CPU
        cpu = replace(cpu, features=frozenset(cpu_arch(cpu.arch).baseline))
    if gpu.present is None or ("gpu" in target.probed and gpu.vendor in (None, "apple")):
        gpu = replace(frozen.target.gpu, members=frozen.target.gpu_machines())
    return replace(target, cpu=cpu, gpu=gpu, probed=frozenset())


def _constant_problems(package: Installed, target: Target) -> Iterator[str]:
    """Set values, probes and `has.` terms must match the wheel's, unless it is adaptive."""
    if package.record.open:
        return
    for name, was in package.written_plan.target.packages.by_name.items():
        if was.present and not was.pending and target.packages.by_name[name].present is None:
            yield f"This build relies on {name}, which is not known to be installed."
    frozen = {k: v.value for k, v in package.written_plan.target.answers.items() if v.is_known}
    frozen |= {name: package.written_constants.get(name) for name in target.stated.constants}
    for key, here in {**target.answers, **target.stated.constants}.items():
        if here.is_known and frozen.get(key, here.value) != here.value:
            yield f"{key} was frozen as {quoted(frozen[key])}, and here it is {quoted(here.value)}."
