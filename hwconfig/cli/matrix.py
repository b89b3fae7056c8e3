"""hwconfig matrix"""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from ..errors import HwconfigError, quoted
from ..pipeline import plan_without_compilers
from ..plan.model import Choice, Plan
from ..probe.build_environment import BuildEnvironment
from ..project.pyproject import read_spec
from ..project.spec import Candidate, Spec
from ..settings.variables import SETTINGS, Setting, flag
from . import output
from .parser import overrides

_ALWAYS_SHOWN = ("CPU_VARIANT", "GPU_ARCHS", "TRITON_USABLE")
_MOST_WORDS = 4  # in one cell
_UNCERTAIN = "?"  # marks a candidate that is taken only if it imports


def run(options: Namespace) -> int:
    spec = read_spec(options.project)
    shared = overrides(options, SETTINGS.keys() - {"target", "cpu", "gpu"})
    plans = {}
    for settings in _targets(options):
        build_env = BuildEnvironment.open([*shared, *settings], options.project)
        name = " ".join(setting.value for setting in settings)
        plans[name] = plan_without_compilers(build_env, spec, tolerant=True)
    columns = {name: _column(plan) for name, plan in plans.items()}
    unreached = _unreached(spec, plans.values())
    if options.json:
        listed = [{"op": op, "use": use} for op, use in unreached]
        output.print_json({"targets": columns, "unreached": listed})
    else:
        _print(spec, columns, unreached)
    return 0


def _targets(options: Namespace) -> list[tuple[Setting, ...]]:
    """One for each profile, and one for each pair of a CPU and a GPU."""

    def settings(name: str) -> list[Setting]:
        return [Setting(name, value, flag(name)) for value in getattr(options, name) or ()]

    targets: list[tuple[Setting, ...]] = [(each,) for each in settings("target")]
    axes = [axis for axis in (settings("cpu"), settings("gpu")) if axis]
    if axes:
        targets += itertools.product(*axes)
    if not targets:
        raise HwconfigError(
            "name at least one target.", "For example: --gpu a100 --gpu h100 --gpu none"
        )
    return targets


def _unreached(spec: Spec, plans: Iterable[Plan]) -> list[tuple[str, str]]:
    reached: set[tuple[str, Candidate]] = set()
    for plan in plans:
        if plan.stops:
            continue
        for dispatch in plan.dispatch.values():
            for op, choices in dispatch.items():
                reached.update((op, choice.candidate) for choice in _tried(choices))
    unreached = []
    for op, candidates in spec.dispatch.items():
        unreached += [(op, each.use) for each in candidates if (op, each) not in reached]
    return unreached


def _tried(choices: tuple[Choice, ...]) -> list[Choice]:
    """The candidates that may be taken when all that is installed imports."""
    tried = []
    for choice in choices:
        if choice.kept:
            tried.append(choice)
            if choice.outcome.value:
                break
    return tried


def _column(plan: Plan) -> dict[str, Any]:
    names = (*_ALWAYS_SHOWN, *plan.spec.own_constants)
    return {
        "stops": plan.stops[0].args[0] if plan.stops else None,
        "constants": {name: plan.constants[name] for name in names},
        "extensions": {name: _built(plan, name) for name in plan.compiled.extensions},
        "dispatch": {op: _uses(choices) for op, choices in plan.dispatch[None].items()},
    }


def _built(plan: Plan, name: str) -> list[str]:
    """An extension's variants and its GPU code. Beside GPU code, a lone variant is left out."""
    build = plan.compiled.extensions[name]
    if build.code and not plan.spec.extensions[name].variants:
        return list(build.code)
    return [*(binary.variant for binary in build.binaries), *build.code]


def _uses(choices: tuple[Choice, ...]) -> list[str]:
    uses = []
    for choice in _tried(choices):
        mark = "" if choice.outcome.value else _UNCERTAIN
        uses.append(choice.candidate.use + mark)
    return uses


def _print(spec: Spec, columns: dict[str, Any], unreached: list[tuple[str, str]]) -> None:
    rows: list[list[output.Cell]] = [["", *((name, "bold") for name in columns)]]
    rows.append(["builds", *(output.truth(not each["stops"]) for each in columns.values())])
    first = next(iter(columns.values()))
    for group in ("constants", "extensions", "dispatch"):
        for name in first[group]:
            cells = [_cell(spec, group, name, each[group][name]) for each in columns.values()]
            rows.append([name, *cells])
    output.table(rows, indent=0, wrap=False)
    stops = [(name, each["stops"]) for name, each in columns.items() if each["stops"]]
    if stops:
        output.heading("Builds that would stop")
        output.table(stops)
    if unreached:
        output.heading("Candidates that no target reaches")
        output.table(unreached)


def _cell(spec: Spec, group: str, name: str, value: Any) -> output.Cell:
    if group == "constants" and name in (*spec.values, *spec.probes):
        return output.truth(value, quoted(value))
    if not isinstance(value, (list, tuple)):
        return output.truth(value)
    words = list(value)
    if group == "dispatch":
        words = [_module_of(use, spec.package) for use in value]
    if len(words) > _MOST_WORDS:
        words = [words[0], "...", words[-1]]
    return " ".join(words) or "-"


def _module_of(use: str, package: str | None) -> str:
    module = use.removesuffix(_UNCERTAIN).partition(":")[0].removeprefix(f"{package}.")
    if use.endswith(_UNCERTAIN):
        return module + _UNCERTAIN
    return module
