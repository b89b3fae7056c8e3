"""hwconfig check"""

from __future__ import annotations

from argparse import Namespace

from ..installed.check import check
from ..installed.remedies import rebuild_command
from ..runtime.fit.finding import Finding
from . import output
from .shared import open_package, print_findings


def run(options: Namespace) -> int:
    package, build_env = open_package(options)
    result = check(package, build_env)
    problems = sum(finding.fails for finding in result.findings)
    hints = len(result.findings) - problems
    failed = bool(problems or (hints and options.strict))
    if options.json:
        findings = [_as_json(finding) for finding in result.findings]
        output.print_json({"fits": not failed, "findings": findings, "unchecked": result.unchecked})
        return int(failed)
    print_findings(result.findings)
    for line in result.unchecked:
        print(output.paint(output.clean(f"Not checked: {line}"), "dim"))
    rebuild = rebuild_command(package, build_env.settings)
    already_advised = any(finding.remedy == rebuild for finding in result.findings)
    if problems and package.name != "hwconfig" and not already_advised:
        print(f"If the installer reused a wheel built for another target: {output.clean(rebuild)}")
    if problems:
        summary = "does not fit"
    elif hints:
        summary = "fits, and could do better"
    else:
        summary = "fits"
    print(output.paint(f"{package.name} {summary}.", "red" if failed else "green"))
    return int(failed)


def _as_json(finding: Finding) -> dict[str, object]:
    return {
        "problem": finding.fails,
        "subject": finding.subject,
        "frozen": finding.frozen,
        "found": finding.reason,
        "cure": finding.remedy,
    }
