"""hwconfig precompile"""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from ..precompile.messages import Kernel, Report
from ..precompile.run import precompile
from ..probe.build_environment import BuildEnvironment
from ..target.model import Device
from . import output
from .parser import overrides


def run(options: Namespace) -> int:
    result = precompile(
        function=options.function,
        cache=Path(os.path.abspath(options.cache.expanduser())),
        tune=options.tune,
        keep_going=options.keep_going,
        build_env=BuildEnvironment.open(overrides(options)),
    )
    for index, (device, report) in enumerate(result.runs):
        output.heading(_title(device, report), first=index == 0)
        rows = []
        for name, kernel in report.kernels.items():
            # Tuning meets again all that was compiled just before it.
            if kernel.compiled or not report.tuned_on:
                rows.append((name, _counts(kernel)))
        output.table(rows)
    output.heading("Where the program runs, keep the folder at this path, and set")
    assignments = [(f"{name}={shlex.quote(value)}",) for name, value in result.variables.items()]
    output.table(assignments, wrap=False)
    output.notes(result.notes)
    for warning in result.warnings:
        print(f"hwconfig: warning: {output.clean(warning)}", file=sys.stderr)
    return 0


def _title(device: Device, report: Report) -> str:
    if report.tuned_on:
        return f"Tuned on {report.tuned_on}: {_plural(report.tuned_count, 'autotuner result')}"
    gpu = device.arch
    if device.name:
        gpu += f" ({device.name})"
    kernels = sum(kernel.compiled + kernel.cached for kernel in report.kernels.values())
    contents = f"{_plural(kernels, 'kernel')} and {_plural(report.helper_count, 'C helper')}"
    return f"{gpu}, Triton {report.triton_version}: {contents}"


def _counts(kernel: Kernel) -> str:
    parts = [f"{kernel.compiled} compiled"]
    if kernel.cached:
        parts.append(f"{kernel.cached} already there")
    if kernel.rejected:
        parts.append(f"{_plural(kernel.rejected, 'config')} rejected by the compiler")
    return ", ".join(parts)


def _plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"
