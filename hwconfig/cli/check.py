"""hwconfig check"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from ..installed.check import check
from ..installed.remedies import rebuild_command
from . import output
from .subjects import open_package
from .wording import print_findings


def run(options: Namespace) -> int:
    package, build_env = open_package(options)
    verdict = check(package, build_env)
    problems = sum(finding.problem for finding in verdict.findings)
    hints = len(verdict.findings) - problems
    failed = bool(problems or (hints and options.strict))
    if options.json:
        findings = [asdict(finding) for finding in verdict.findings]
        output.print_json(
            {"fits": not failed, "findings": findings, "unchecked": verdict.unchecked}
        )
        return int(failed)
    print_findings(verdict.findings)
    for line in verdict.unchecked:
        print(output.paint(output.clean(f"Not checked: {line}"), "dim"))
    rebuild = rebuild_command(package, build_env.settings)
    already_advised = any(finding.cure == rebuild for finding in verdict.findings)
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
