"""hwconfig doctor"""

from __future__ import annotations

import re
from argparse import Namespace
from dataclasses import replace
from statistics import mode
from typing import Any

from ..doctor.diagnose import Diagnosis, diagnose
from ..doctor.rows import Row
from ..plan.needs import gpu_summary
from ..probe.build_environment import BuildEnvironment
from ..runtime.fit.finding import Topic, Verdict
from ..runtime.versions import cuda_name
from ..target.model import Cpu, Gpu
from ..text import words
from . import output
from .parser import overrides

_COLOURS = {
    Verdict.FAILS: "red",
    Verdict.UNKNOWN: "yellow",
    Verdict.PROBABLY: "green",
    Verdict.RUNS: "green",
}
_ROWS_ON_A_SCREEN = 16


def run(options: Namespace) -> int:
    build_env = replace(BuildEnvironment.open(overrides(options)), after_install=True)
    with output.Progress() as progress:
        diagnosis = diagnose(
            build_env,
            required=_names(options.require),
            ignored=_names(options.ignore),
            progress=progress.show,
            run=options.run,
        )
    failures = diagnosis.failures(options.strict)
    failed = bool(failures) or (options.strict and diagnosis.lacks_decoder)
    if options.json:
        output.print_json(_as_json(diagnosis, fits=not failed))
        return int(failed)

    _print_target(diagnosis)
    _print_rows(diagnosis.rows)
    for line in diagnosis.unchecked:
        print(output.paint(f"Not checked: {line}.", "dim"))
    summary = output.clean(_summary(diagnosis, failures, failed))
    print(output.paint(summary, "red" if failed else "green"))
    return int(failed)


def _names(values: list[str]) -> list[str]:
    return list(dict.fromkeys(words(",".join(values))))


def _describe_cpu(cpu: Cpu) -> str:
    if cpu.features is None:
        return f"{cpu.arch} ({cpu.source})"
    return f"{cpu.name or 'unnamed'}, {cpu.arch} ({cpu.source})"


def _describe_gpu(gpu: Gpu) -> str:
    if not gpu.present:
        return gpu_summary(gpu)
    devices = [", ".join(filter(None, [each.name, each.arch])) for each in gpu.devices]
    return f"{'; '.join(devices) or gpu.vendor} ({gpu.source})"


def _python_version(diagnosis: Diagnosis) -> str:
    return ".".join(map(str, diagnosis.environment.version))


def _print_target(diagnosis: Diagnosis) -> None:
    target = diagnosis.target
    lines = [("CPU", _describe_cpu(target.cpu)), ("GPU", _describe_gpu(target.gpu))]
    if target.driver.cuda:
        lines.append(("Driver", f"CUDA {cuda_name(target.driver.cuda)} ({target.driver.source})"))
    lines.append(("Python", f"{_python_version(diagnosis)} ({diagnosis.environment.python})"))
    output.table(lines, indent=0)
    print()


def _print_rows(rows: list[Row]) -> None:
    lines: list[tuple[output.Cell, str, str]] = []
    remedies: dict[str, list[str]] = {}
    for group in _grouped(rows):
        first = group[0]
        verdict = (first.verdict.value, _COLOURS[first.verdict])
        names = [row.name for row in group]
        reason, remedy = first.reason, first.remedy
        if len(group) == 1:
            lines.append((verdict, f"{first.name} {first.version or ''}", reason))
        else:
            if not first.is_healthy:
                reason, remedy = mode(row.cause.reason for row in group), first.cause.remedy
            lines.append((verdict, f"{len(group)} packages", f"{', '.join(names)}: {reason}"))
        if remedy:
            remedies.setdefault(remedy, []).extend(names)
    if lines:
        output.table(lines, indent=0)
        print()
    # These are never wrapped, since a command must survive being pasted.
    for remedy, names in remedies.items():
        print(output.clean(f"Cure for {', '.join(names)}: {remedy}"))


def _grouped(rows: list[Row]) -> list[list[Row]]:
    """Failures with one cause share a line. In a large environment, so do like healthy rows."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        key: object = (row.verdict, row.reason, row.remedy)
        if not row.is_healthy and row.cause.topic is Topic.CUDA_VERSION:
            key = (row.verdict, row.cause.remedy)  # it shows in machine code, or in PTX
        elif not row.is_healthy:
            key = (row.verdict, row.cause.reason, row.remedy)
        elif row.required or row.is_framework or len(rows) <= _ROWS_ON_A_SCREEN:
            key = row
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def _summary(diagnosis: Diagnosis, failures: list[Row], failed: bool) -> str:
    if failures:
        return f"Failed: {', '.join(row.name for row in failures)}."
    if failed:
        return "Failed: CPU instructions were not checked."
    counts = f"{len(diagnosis.rows)} of {diagnosis.examined} packages depend on the hardware"
    unknown = [row.name for row in diagnosis.rows if not row.is_healthy]
    summary = f"Nothing fails. {counts}."
    if unknown:
        summary = f"Nothing is known to fail; unknown: {', '.join(unknown)}. {counts}."
    # Each line names what was not checked, and then explains.
    left_out = [re.split("[:,]", line)[0] for line in diagnosis.unchecked]
    return f"{summary} Not checked: {', '.join(left_out)}." if left_out else summary


def _as_json(diagnosis: Diagnosis, fits: bool) -> dict[str, Any]:
    target = diagnosis.target
    return {
        "fits": fits,
        "target": {
            "cpu": _describe_cpu(target.cpu),
            "gpu": _describe_gpu(target.gpu),
            "gpu_archs": target.gpu.archs,
            "cuda_driver": target.driver.cuda,
        },
        "python": {"path": diagnosis.environment.python, "version": _python_version(diagnosis)},
        "packages": [_row_as_json(row) for row in diagnosis.rows],
        "unchecked": diagnosis.unchecked,
    }


def _row_as_json(row: Row) -> dict[str, Any]:
    findings = []
    for each in row.findings:
        findings.append(
            {
                "verdict": each.verdict.value,
                "file": each.subject or None,
                "reason": each.reason,
                "cure": each.remedy or None,
            }
        )
    return {
        "name": row.name,
        "version": row.version,
        "verdict": row.verdict.value,
        "reason": row.reason,
        "cure": row.remedy or None,
        "required": row.required,
        "findings": findings,
    }
