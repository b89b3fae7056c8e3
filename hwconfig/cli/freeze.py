"""hwconfig freeze"""

from __future__ import annotations

import contextlib
from argparse import Namespace

from ..errors import HwconfigError
from ..installed.freeze import freeze
from . import output
from .shared import open_package, print_findings

_NOT_SHOWN = ("FINGERPRINT", "SOURCES", "WHY", "NOTES", "BY_ARCH", "CPU_FEATURES", "GPUS")


def run(options: Namespace) -> int:
    package, build_env = open_package(options)
    before = {}
    with contextlib.suppress(HwconfigError):  # it is unfrozen or edited, which this fixes
        before = package.written_constants
    result = freeze(package, build_env, options.reset)
    if package.record.open:
        print(f"{package.name} is frozen for this machine, and no longer adapts at import.")
    elif result.written:
        print(f"{package.name} is frozen again.")
    else:
        print(f"{package.name} is up to date.")
    changes = []
    for name, value in result.plan.constants.items():
        if name in before and before[name] != value and name not in _NOT_SHOWN:
            changes.append((name, f"{output.describe(before[name])} -> {output.describe(value)}"))
    output.table(changes)
    output.notes(result.plan.notes)
    if result.plan.target.stated.portable:
        output.notes(["the package is still portable; pass --reset to freeze it for this machine"])
    if result.rebuild:
        print("\nOnly a rebuild can change these:\n")
        print_findings(result.rebuild)
    return int(any(finding.fails for finding in result.rebuild))
