"""Rendering a package's Python files again in place, with no compiler and no sources.

Compiled code stays as it is, so CPU_VARIANTS, GPU_TARGETS and the flags go on describing it. The
build's settings are kept, and new ones outrank them. In an editable install, the options are read
from pyproject.toml again.

`freeze` refuses to run while every GPU is hidden, because it would record "no GPU" for good.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .. import render
from ..adaptive.replan import ASSUME_GPU, lasting_overrides, overrides_at_import, replan
from ..errors import HwconfigError
from ..locks import locked
from ..pipeline import accepted, runtime_target, with_answers, with_set
from ..plan.model import Plan
from ..plan.needs import as_machine, plan_needs
from ..plan.record import Record
from ..probe.build_environment import BuildEnvironment
from ..project import layout
from ..project.options import ORIGIN
from ..project.pyproject import project_above, read_spec
from ..project.spec import Extension, Spec
from ..runtime.fit.conditions import Conditions
from ..runtime.fit.finding import PROBLEM, REBUILD, Finding
from ..runtime.fit.machine_checks import compiled_code_findings
from ..target.model import Overrides
from .hints import difference, rebuild_hints
from .package import Installed, read_record
from .remedies import with_commands
from .rewrite import rewrite


@dataclass(frozen=True)
class FreezeResult:
    plan: Plan
    written: list[Path]
    rebuild: list[Finding]  # what freezing could not fix


def freeze(package: Installed, build_env: BuildEnvironment, reset: bool) -> FreezeResult:
    folder = package.folder
    if folder is None:
        raise HwconfigError(f"cannot freeze inside the wheel {package.name}.", "Install it first.")
    with locked(folder), ThreadPoolExecutor(1) as pool:
        pool.submit(render.warm_up)
        record = read_record(package.name, folder)  # another freeze may have changed it
        plan = _plan(package.name, folder, record, build_env, reset)
        distribution = None if record.editable else package.distribution
        contents = _contents(plan, record, folder)
        written = rewrite(folder, contents, distribution, build_env)
        if record.editable:
            _remove_stale(record, folder, contents)
    findings = list(_needs_rebuild(plan, record))
    return FreezeResult(plan, written, with_commands(findings, package, build_env.settings))


def _plan(
    name: str, folder: Path, record: Record, build_env: BuildEnvironment, reset: bool
) -> Plan:
    spec = record.spec
    if record.editable and (project := project_above(folder)):
        spec = read_spec(project, record.spec)
    earlier = Overrides() if reset else lasting_overrides(record)
    if record.open and not reset and build_env.environ.get(ASSUME_GPU):  # as an import would
        earlier, problems = overrides_at_import(record, build_env.environ)
        if problems:
            raise HwconfigError(problems[0], "Correct it or unset it.")
    target = runtime_target(build_env, spec, with_set(earlier, build_env, spec), tolerant=False)
    target = with_answers(build_env, replace(spec, folder=str(folder.absolute())), target)
    if record.target and spec.extensions and record.target.cpu.arch != target.cpu.arch:
        raise HwconfigError(
            f"{name} is compiled for {record.target.cpu.arch}, and the target is"
            f" {target.cpu.arch}.",
            "Freezing cannot change that: build it for the target.",
        )
    return accepted(replan(record, spec, target))


def _generated(spec: Spec) -> set[str]:
    """The names of the files in the package's folder that a freeze may write."""
    return {*layout.GENERATED, *(template.output for template in spec.templates)}


def _contents(plan: Plan, record: Record, folder: Path) -> dict[Path, bytes]:
    package, before = plan.spec.package, _generated(record.spec)
    files = set(record.files) - {layout.in_package(package, name) for name in before}
    files.update(layout.in_package(package, template.output) for template in plan.spec.templates)
    texts = render.package_files(
        plan,
        binaries=record.binaries,
        files=tuple(sorted(files)),
        editable=record.editable,
        verified=record.verified,
        may_stay_open=False,
    )
    for name in sorted(texts.keys() - before):
        if (folder / name).exists():
            raise HwconfigError(f"{folder / name} is in the way of a generated file.", "Move it.")
    return {folder / name: text.encode() for name, text in texts.items()}


def _remove_stale(record: Record, folder: Path, contents: dict[Path, bytes]) -> None:
    """Deletes the generated files that pyproject.toml no longer asks for."""
    for name in _generated(record.spec):
        if folder / name not in contents:
            (folder / name).unlink(missing_ok=True)


def _needs_rebuild(plan: Plan, record: Record) -> Iterator[Finding]:
    needs = plan_needs(plan, record)
    yield from compiled_code_findings(Conditions(needs, as_machine(plan.target, needs)))
    yield from rebuild_hints(plan, plan.target)
    for name, extension in plan.spec.extensions.items():
        if _compile_options(extension) != _compile_options(record.spec.extensions[name]):
            changed = f"its options in {ORIGIN} have changed"
            yield difference(name, "built with its earlier options", changed, REBUILD, PROBLEM)


def _compile_options(extension: Extension) -> tuple[object, ...]:
    torch = (extension.torch, extension.torch_range)
    return extension.variants, torch, extension.library, extension.sources
