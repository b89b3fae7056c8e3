"""hwconfig audit"""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from dataclasses import asdict

from ..audit.report import Report, examine, some
from ..audit.sources import members
from ..data.cpu import cpu_arch
from ..errors import HwconfigError, quoted, suggest
from ..probe.hardware import hardware_target, local_host
from ..target import archs
from ..target.settings import gather
from ..target.text import words
from ..target.variants import ladder
from . import output
from .parser import overrides


def run(options: Namespace) -> int:
    host, allowed = local_host(os.environ), _allowed(options.allowed)
    parts = [options.only] if options.only else ["cpu", "gpu"]
    settings = gather(os.environ, overrides(options))
    target = hardware_target(settings, host, look_for_gpu="gpu" in parts)
    reports, progress = [], _Progress()
    try:
        for path in options.files:
            for member in members(path):
                progress.start(member.name)
                reports.append(examine(member, target, allowed, parts, progress))
    finally:
        progress.clear()
    failed = any(report.problems for report in reports)
    if options.json:
        output.print_json({"fits": not failed, "files": [asdict(report) for report in reports]})
        return int(failed)
    for report in reports:
        _print(report)
    summary = (
        "The target lacks something that is needed."
        if failed
        else "The target has all that was found."
    )
    if any(report.unexamined for report in reports):
        summary += " Some things were not examined."
    print(
        output.paint(
            summary if reports else "No binaries were found.", "red" if failed else "green"
        )
    )
    return int(failed)


def _allowed(values: list[str]) -> frozenset[str]:
    table, found = cpu_arch("x86_64"), set[str]()
    variants = ladder(table.name, {})
    for word in (word.lower() for value in values for word in words(value)):
        feature = table.spelling(word)
        number = archs.parse_sm(word)
        if word in variants:
            found.update(variants[word].features)
        elif feature or number or word.startswith("gfx"):
            found.add(feature or (f"sm_{number}" if number else word))
        else:
            raise HwconfigError(
                f"{quoted(word)} (from --allow) is not a CPU feature, a variant or a GPU arch.",
                suggest(word, [*table.known, *variants]),
            )
    return frozenset(found)


def _print(report: Report) -> None:
    kind = ", ".join(filter(None, [report.machine, report.variant and f"variant {report.variant}"]))
    output.heading(f"{report.file} ({kind})" if kind else report.file, first=True)
    rows: list[tuple[output.Cell, str]] = [
        (name, some(users)) for name, users in report.cpu.items()
    ]
    rows += [("GPU code", ", ".join(f"{c} ({n})" for c, n in report.gpu.items()))] * bool(
        report.gpu
    )
    rows += [(("problem", "red"), line) for line in report.problems]
    rows += [(("note", "yellow"), line) for line in report.notes]
    rows += [(("not examined", "yellow"), line) for line in report.unexamined]
    output.table(rows or [("nothing found",)])
    print()


class _Progress:
    """One line on a terminal's stderr, once the audit has taken a noticeable time."""

    def __init__(self) -> None:
        self.enabled, self.shown = sys.stderr.isatty(), False
        self.due, self.name, self.done = time.monotonic() + 0.5, "", 0

    def start(self, name: str) -> None:
        self.name, self.done = output.clean(name)[-50:], 0
        self(0)

    def __call__(self, count: int) -> None:
        self.done += count
        if self.enabled and time.monotonic() >= self.due:
            self.due, self.shown = time.monotonic() + 0.2, True
            line = f"{self.name}: {self.done / 1e6:.0f} MB decoded"
            print(f"\r{line:<75}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.shown:
            print(f"\r{'':<75}\r", end="", file=sys.stderr, flush=True)
