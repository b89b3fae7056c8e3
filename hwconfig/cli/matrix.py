"""hwconfig matrix"""

from __future__ import annotations

import itertools
from argparse import Namespace
from typing import Any

from ..errors import HwconfigError
from ..pipeline import (
    plan_without_compilers,
)
from ..plan.model import Build, Choice, Plan
from ..probe.build_environment import BuildEnvironment
from ..project.pyproject import read_spec
from ..target.settings import SETTINGS, Setting, flag
from . import output
from .parser import overrides

_ALWAYS = ("CPU_VARIANT", "GPU_ARCHS", "TRITON_USABLE")


def run(options: Namespace) -> int:
    spec, plans = read_spec(options.project), {}
    shared = overrides(options, SETTINGS.keys() - {"target", "cpu", "gpu"})
    for column in _columns(options):
        build_env = BuildEnvironment.open([*shared, *column], options.project)
        name = " ".join(setting.value for setting in column)
        plans[name] = plan_without_compilers(build_env, spec, tolerant=True)
    reached = {
        (op, choice.candidate)
        for each in plans.values()
        for ops in each.dispatch.values()
        for op, choices in ops.items()
        for choice in _tried(choices)
        if not each.stops
    }
    unreached = [
        (op, c.use) for op, each in spec.dispatch.items() for c in each if (op, c) not in reached
    ]
    columns = {name: _column(each) for name, each in plans.items()}
    if options.json:
        output.print_json(
            {"targets": columns, "unreached": [{"op": op, "use": use} for op, use in unreached]}
        )
        return 0

    rows: list[list[output.Cell]] = [["", *((name, "bold") for name in columns)]]
    rows.append(["builds", *(output.truth(not each["stops"]) for each in columns.values())])
    for group in ("constants", "extensions", "dispatch"):
        for name in next(iter(columns.values()))[group]:
            rows.append(
                [name, *(_cell(spec.package, each[group][name]) for each in columns.values())]
            )
    output.table(rows, indent=0, wrap=False)
    if stops := [(name, each["stops"]) for name, each in columns.items() if each["stops"]]:
        output.heading("Builds that would stop")
        output.table(stops)
    if unreached:
        output.heading("Candidates that no target reaches")
        output.table(unreached)
    return 0


def _columns(options: Namespace) -> list[tuple[Setting, ...]]:
    """One for each profile, and one for each pair of a CPU and a GPU."""

    def settings(name: str) -> list[Setting]:
        return [Setting(name, value, flag(name)) for value in getattr(options, name) or ()]

    axes = [axis for axis in (settings("cpu"), settings("gpu")) if axis]
    columns = [
        *((each,) for each in settings("target")),
        *(itertools.product(*axes) if axes else ()),
    ]
    if not columns:
        raise HwconfigError(
            "name at least one target.", "For example: --gpu a100 --gpu h100 --gpu none"
        )
    return columns


def _tried(choices: tuple[Choice, ...]) -> list[Choice]:
    """The candidates that may be taken when all that is installed imports."""
    kept = [choice for choice in choices if choice.kept]
    certain = next((n for n, choice in enumerate(kept) if choice.outcome.value), len(kept))
    return kept[: certain + 1]


def _column(each: Plan) -> dict[str, Any]:
    def built(name: str, build: Build) -> list[str]:
        variants = [binary.variant for binary in build.binaries]
        return [
            *(variants if each.spec.extensions[name].variants or not build.code else ()),
            *build.code,
        ]

    return {
        "stops": each.stops[0].args[0] if each.stops else None,
        "constants": {name: each.constants[name] for name in (*_ALWAYS, *each.spec.constants)},
        "extensions": {
            name: built(name, build) for name, build in each.compiled.extensions.items()
        },
        "dispatch": {
            op: [c.candidate.use + ("" if c.outcome.value else "?") for c in _tried(choices)]
            for op, choices in each.dispatch[None].items()
        },
    }


def _cell(package: str | None, value: Any) -> output.Cell:
    if not isinstance(value, (list, tuple)):
        return output.truth(value)
    # A candidate is shown by its module; ? marks one whose package is still to come.
    items = [v.partition(":")[0].removeprefix(f"{package}.") + "?" * v.endswith("?") for v in value]
    return " ".join(items if len(items) < 5 else [items[0], "...", items[-1]]) or "-"
