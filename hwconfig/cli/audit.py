"""hwconfig audit"""

from __future__ import annotations

import os
from argparse import Namespace
from collections import Counter
from dataclasses import asdict

from ..audit.report import Report, Request, audit
from ..audit.sources import members
from ..binaries import x86
from ..binaries.x86_features import all_features
from ..data.cpu import cpu_arch
from ..errors import HwconfigError, quoted, suggest
from ..probe.hardware.local import hardware_target, local_host
from ..probe.hardware.resources import cores
from ..settings.variables import gather
from ..target import archs
from ..target.variants import ladder
from ..text import words
from ..verdicts.cpu_code import name_functions
from . import output
from .parser import overrides

_FILES_IN_DETAIL = 12  # with more files than this, no functions are listed


def run(options: Namespace) -> int:
    allowed = _allowed(options.allowed)
    settings = gather(os.environ, overrides(options))
    target = hardware_target(settings, local_host(os.environ), look_for_gpu=options.only != "cpu")
    reports = []
    decoded = Counter[str]()
    with output.Progress() as progress:

        def show(name: str, size: int) -> None:
            decoded[name] += size
            progress.show(f"{name}: {decoded[name] / 1e6:.0f} MB decoded")

        request = Request(
            target=target,
            allowed=allowed,
            cpu=options.only != "gpu",
            gpu=options.only != "cpu",
            workers=cores(),
            progress=show,
        )
        for path in options.files:
            reports += audit(members(path), request)

    failed = [report.file for report in reports if report.problems]
    nothing_read = bool(reports) and not any(report.machine for report in reports)
    if options.json:
        is_other_platform = nothing_read and any(report.other_format for report in reports)
        fits = None if is_other_platform else not failed
        output.print_json({"fits": fits, "files": [asdict(report) for report in reports]})
        return int(bool(failed))
    for report in reports:
        _print(report, brief=len(reports) > _FILES_IN_DETAIL)
    if nothing_read:
        summary = "The binaries cannot be read, so it is unknown whether they run on the target."
        print(output.paint(summary, "yellow"))
        return 0
    if reports and request.gpu and target.gpu.present and not any(map(_holds_gpu_code, reports)):
        print(output.paint("No code for the target's GPU was found.", "yellow"))
    print(output.paint(output.clean(_summary(reports, failed)), "red" if failed else "green"))
    return int(bool(failed))


def _allowed(values: list[str]) -> frozenset[str]:
    table = cpu_arch("x86_64")
    variants = ladder(table.name, {})
    found: set[str] = set()
    for word in words(",".join(values).lower()):
        if word in variants:
            found.update(variants[word].features)
        elif feature := table.spelling(word):
            found.add(feature)
        elif number := archs.parse_sm(word):
            found.add(f"sm_{number}")
        elif word.startswith("gfx") or (x86.available() and word in all_features()):
            found.add(word)
        else:
            raise HwconfigError(
                f"{quoted(word)} (from --allow) is not a CPU feature, a variant or a GPU arch.",
                suggest(word, [*table.known, *variants]),
            )
    return frozenset(found)


def _print(report: Report, brief: bool) -> None:
    """A file with nothing to say is left out."""
    rows: list[tuple[output.Cell, str]] = []
    if not brief:
        rows += [(name, name_functions(users)) for name, users in report.cpu.items()]
    elif report.cpu and (report.problems or report.notes or report.variant):
        rows.append(("CPU code", ", ".join(report.cpu)))
    if report.gpu:
        counts = [f"{code} ({count})" for code, count in report.gpu.items()]
        rows.append(("GPU code", ", ".join(counts)))
    rows += [(("problem", "red"), line) for line in report.problems]
    rows += [(("note", "yellow"), line) for line in report.notes]
    rows += [(("not examined", "yellow"), line) for line in report.unexamined]
    if not rows:
        return

    title = report.file
    if report.variant:
        title += f" ({report.machine}, variant {report.variant})"
    elif report.machine:
        title += f" ({report.machine})"
    output.heading(f"{title}: {report.verdict or 'passed over for another build'}", first=True)
    output.table(rows)
    print()


def _holds_gpu_code(report: Report) -> bool:
    return bool(report.gpu) and report.verdict is not None


def _summary(reports: list[Report], failed: list[str]) -> str:
    if not reports:
        return "No binaries were found."
    if failed:
        return f"The target lacks something that is needed. Failed: {', '.join(failed)}."
    summary = "The target has everything that these binaries were found to need."
    if any(report.verdict in ("probably", "unknown") for report in reports):
        summary = "Nothing is known to fail on the target."
    if any(report.unexamined for report in reports):
        summary += " Some things were not examined."
    return summary
