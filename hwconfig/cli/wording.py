"""How several commands describe the same things."""

from __future__ import annotations

from collections.abc import Iterable

from ..data.constants import CONSTANTS
from ..installed.package import Installed
from ..runtime.fit.finding import Finding
from . import output


def source_of(constant: str) -> str | None:
    """The entry of SOURCES for a built-in constant. Those with no row are the HAS_<NAME>."""
    row = CONSTANTS.get(constant)
    return "packages" if row is None else row.source


def describe_build(package: Installed, name: str) -> str:
    build = package.plan.compiled.extensions[name]
    if not build.binaries:
        return f"skipped: {build.why}"
    parts = [", ".join(binary.variant for binary in build.binaries)]
    if build.code:
        parts.append(", ".join(build.code))
    if build.torch:
        parts.append(f"torch {build.torch}")
    return "built for " + "; ".join(parts)


def print_findings(findings: Iterable[Finding]) -> None:
    for each in findings:
        label = output.paint("problem", "red") if each.fails else output.paint("hint", "yellow")
        print(f"{label}: {output.paint(output.clean(each.subject), 'bold')}")
        output.table([("frozen", each.frozen), ("found", each.reason)])
        output.table([("cure  ", each.remedy)], wrap=False)  # a command must survive being pasted
        print()
