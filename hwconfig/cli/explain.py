"""hwconfig explain"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ..data.constants import CONSTANTS
from ..errors import HwconfigError, quoted, suggest
from ..installed.package import Installed
from ..plan import evaluator_for
from ..plan.model import Choice
from . import output
from .subjects import open_package
from .wording import describe_build, source_of


def run(options: Namespace) -> int:
    package, _ = open_package(options)
    spec, name = package.record.spec, options.name
    if name in spec.dispatch:
        facts = _op(package, name)
    elif extension := spec.extension_named(name.removeprefix("built.")):
        facts = {"name": extension, "value": describe_build(package, extension)}
        facts["rule"] = spec.extensions[extension].when
    elif name.upper() in package.constants:
        facts = _constant(package, name.upper())
    else:
        raise HwconfigError(
            f"{quoted(name)} is not a constant, an op or an extension of {package.name}.",
            suggest(name, [*package.constants, *spec.dispatch, *spec.extensions]),
            f"`hwconfig show {package.name}` lists them.",
        )
    if options.json:
        output.print_json(facts)
    else:
        _print(facts)
    return 0


def _constant(package: Installed, name: str) -> dict[str, Any]:
    plan, rule = package.plan, package.record.spec.constants.get(name)
    target, outcome = plan.target, plan.outcomes.get(name)
    group = source_of(name)
    evaluator = evaluator_for(target, plan.spec, plan.compiled)
    by_arch = {}
    for arch in filter(None, plan.dispatch):
        if rule:
            by_arch[arch] = evaluator.rule(rule, arch, name)
        elif (
            name in CONSTANTS and CONSTANTS[name].by_arch and isinstance(plan.constants[name], bool)
        ):
            by_arch[arch] = evaluator.facts((arch,))[name].outcome
    differ = len({each.value for each in by_arch.values()}) > 1
    return {
        "name": name,
        "value": package.constants[name],
        "meaning": CONSTANTS[name].doc if name in CONSTANTS and not rule else None,
        "rule": rule,
        "because": outcome.reason if outcome else None,
        "source": getattr(target, group).source if group and not rule else None,
        "settled by": outcome.remedy if outcome and outcome.value is None else None,
        "by_arch": {
            a: {"value": o.value, "because": o.reason} for a, o in by_arch.items() if differ
        },
    }


def _op(package: Installed, name: str) -> dict[str, Any]:
    def candidates(choices: tuple[Choice, ...]) -> list[dict[str, Any]]:
        first = next((choice for choice in choices if choice.outcome.value), None)
        found = []
        for choice in choices:
            waiting = "if it imports" if choice.kept else "after freeze"
            holding = "chosen" if choice is first else "fallback"
            status = {True: holding, False: "no", None: waiting}[choice.outcome.value]
            use, when = choice.candidate.use, choice.candidate.when
            holds, because = choice.outcome.value, choice.outcome.reason
            found.append(
                {"use": use, "when": when, "holds": holds, "status": status, "because": because}
            )
        return found

    by_arch = {arch: candidates(ops[name]) for arch, ops in package.plan.dispatch.items()}
    overall = by_arch.pop(None)
    statuses = [each["status"] for each in overall]
    others = {a: c for a, c in by_arch.items() if [each["status"] for each in c] != statuses}
    return {"name": name, "candidates": overall, "by_arch": others}


def _print(facts: dict[str, Any]) -> None:
    if "candidates" in facts:
        scopes = {facts["name"]: facts["candidates"]}
        scopes.update({f"for_arch({a!r}).{facts['name']}": c for a, c in facts["by_arch"].items()})
        for index, (title, candidates) in enumerate(scopes.items()):
            output.heading(title, first=not index)
            output.table(
                (output.truth(c["holds"], c["status"]), c["use"], c["because"]) for c in candidates
            )
        return
    output.heading(f"{facts['name']} = {output.describe(facts['value'])}", first=True)
    rows = [(k, v) for k, v in facts.items() if v and k not in ("name", "value", "by_arch")]
    rows += [
        (f"on {a}", f"{o['value']}: {o['because']}") for a, o in facts.get("by_arch", {}).items()
    ]
    output.table(rows)
