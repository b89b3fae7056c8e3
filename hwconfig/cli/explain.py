"""hwconfig explain"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ..data.constants import CONSTANTS
from ..errors import HwconfigError, quoted, suggest
from ..installed.package import Installed
from ..plan import evaluator_for
from ..plan.model import Choice, Plan, Selection
from ..plan.terms import probe_answer
from . import output
from .shared import describe_build, open_package, source_of


def run(options: Namespace) -> int:
    package, _ = open_package(options)
    facts = _explain(package, options.name)
    if options.json:
        output.print_json(facts)
    elif "candidates" in facts:
        _print_op(facts)
    else:
        _print_value(facts)
    return 0


def _explain(package: Installed, name: str) -> dict[str, Any]:
    spec = package.record.spec
    if name in spec.dispatch:
        return _op(package.plan, name)
    if extension := spec.extension_named(name.removeprefix("built.")):
        return {
            "name": extension,
            "value": describe_build(package, extension),
            "rule": spec.extensions[extension].when,
        }
    if name.upper() in package.constants:
        return _constant(package, name.upper())
    raise HwconfigError(
        f"{quoted(name)} is not a constant, an op or an extension of {package.name}.",
        suggest(name, [*package.constants, *spec.dispatch, *spec.extensions]),
        f"`hwconfig show {package.name}` lists them.",
    )


def _constant(package: Installed, name: str) -> dict[str, Any]:
    plan = package.plan
    facts = {
        "name": name,
        "value": package.constants.get(name),
        "meaning": None,
        "rule": plan.spec.own_constants.get(name),
        "because": None,
        "source": None,
        "settled by": None,
        "by_arch": _by_arch(plan, name),
    }
    if name not in plan.spec.own_constants:
        if name in CONSTANTS:
            facts["meaning"] = CONSTANTS[name].doc
        if group := source_of(name):
            facts["source"] = getattr(plan.target, group).source
    outcome = plan.outcomes.get(name)
    if selection := plan.selections.get(name):
        facts["because"] = selection.reason
        if name in plan.spec.probes:
            _, outcome = probe_answer(name, plan.target, plan.spec)
        elif name not in plan.target.stated.constants:
            facts["cases"] = _cases(plan, name, selection)
        if selection.undecided:
            _, outcome = selection.undecided[0]
    elif outcome:
        facts["because"] = outcome.reason
    if outcome and outcome.value is None:
        facts["settled by"] = outcome.remedy
        if package.record.open and package.folder is None:  # a wheel file
            facts["settled by"] = "the user's machine, at first import"
    return facts


def _cases(plan: Plan, name: str, selection: Selection) -> list[dict[str, Any]]:
    rows = []
    for index, case in enumerate(plan.spec.values[name]):
        if index < len(selection.passed_over):
            _, outcome = selection.passed_over[index]
            holds, because = outcome.value, outcome.reason
            status = "unknown" if holds is None else "no"
        elif index == len(selection.passed_over):
            holds, status, because = True, "chosen", selection.reason
        else:
            holds, status, because = None, "not tried", "an earlier case is true"
        row = {"value": case.value, "when": case.when}
        rows.append({**row, "holds": holds, "status": status, "because": because})
    return rows


def _by_arch(plan: Plan, name: str) -> dict[str, dict[str, Any]]:
    """Each arch's own value and the reason for it; empty if there is no difference to show."""
    evaluator = evaluator_for(plan.target, plan.spec, plan.compiled)
    by_arch: dict[str, dict[str, Any]] = {}
    for arch in filter(None, plan.dispatch):
        if name in plan.selections:
            selection = evaluator.select(name, (arch,))
            by_arch[arch] = {"value": selection.value, "because": selection.why or selection.reason}
            continue
        if name in plan.spec.constants:
            outcome = evaluator.constant(name, (arch,))
        elif name in CONSTANTS and CONSTANTS[name].by_arch and "bool" in CONSTANTS[name].type:
            outcome = evaluator.facts((arch,))[name].outcome
        else:
            continue
        by_arch[arch] = {"value": outcome.value, "because": outcome.reason}
    if all(each["value"] == plan.constants.get(name) for each in by_arch.values()):
        return {}
    return by_arch


def _op(plan: Plan, name: str) -> dict[str, Any]:
    overall = _candidates(plan.dispatch[None][name])
    by_arch = {}
    for arch in filter(None, plan.dispatch):
        candidates = _candidates(plan.dispatch[arch][name])
        if _statuses(candidates) != _statuses(overall):
            by_arch[arch] = candidates
    return {"name": name, "candidates": overall, "by_arch": by_arch}


def _statuses(candidates: list[dict[str, Any]]) -> list[str]:
    return [each["status"] for each in candidates]


def _candidates(choices: tuple[Choice, ...]) -> list[dict[str, Any]]:
    rows = []
    one_is_chosen = False
    for choice in choices:
        rows.append(
            {
                "use": choice.candidate.use,
                "when": choice.candidate.when,
                "holds": choice.outcome.value,
                "status": _status(choice, one_is_chosen),
                "because": choice.outcome.reason,
            }
        )
        if choice.outcome.value:
            one_is_chosen = True
    return rows


def _status(choice: Choice, one_is_chosen: bool) -> str:
    if choice.outcome.value is False:
        return "no"
    if choice.outcome.value is None:
        return "if it imports" if choice.kept else "after freeze"
    return "fallback" if one_is_chosen else "chosen"


def _print_op(facts: dict[str, Any]) -> None:
    output.heading(facts["name"], first=True)
    _print_candidates(facts["candidates"])
    for arch, candidates in facts["by_arch"].items():
        output.heading(f"for_arch({arch!r}).{facts['name']}")
        _print_candidates(candidates)


def _print_candidates(candidates: list[dict[str, Any]]) -> None:
    output.table(
        (output.truth(each["holds"], each["status"]), each["use"], each["because"])
        for each in candidates
    )


def _print_value(facts: dict[str, Any]) -> None:
    has_cases = "cases" in facts
    value = repr(facts["value"]) if has_cases else output.describe(facts["value"])
    output.heading(f"{facts['name']} = {value}", first=True)
    rows = []
    for key in ("meaning", "rule", "because", "source"):
        if facts.get(key):
            rows.append((key, facts[key]))
    if facts.get("settled by"):
        rows.append(("decided by", facts["settled by"]))
    for arch, each in facts.get("by_arch", {}).items():
        rows.append((f"on {arch}", f"{each['value']!r}: {each['because']}"))
    output.table(rows)
    if has_cases:
        output.heading("Cases")
        output.table(
            (output.truth(each["holds"], each["status"]), quoted(each["value"]), each["because"])
            for each in facts["cases"]
        )
