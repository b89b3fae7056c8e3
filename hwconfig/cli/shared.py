"""What several commands share: opening a package or a project, and describing a package."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..data.constants import CONSTANTS
from ..installed.package import Installed, locate
from ..probe.build_environment import BuildEnvironment
from ..project.options import ORIGIN
from ..project.pyproject import read_document, read_spec
from ..project.spec import Spec
from ..runtime.fit.finding import Finding
from . import output
from .parser import overrides


def open_package(options: Namespace) -> tuple[Installed, BuildEnvironment]:
    build_env = replace(BuildEnvironment.open(overrides(options)), after_install=True)
    return locate(options.package, build_env), build_env


def project_spec(project: Path | None) -> Spec:
    """That of the project named; else of this folder's, if it uses hwconfig; else of none."""
    if project is None:
        if not _uses_hwconfig(Path()):
            return Spec()
        project = Path()
    if project.name == ORIGIN:
        project = project.parent
    return read_spec(project)


def _uses_hwconfig(project: Path) -> bool:
    if not (project / ORIGIN).exists():
        return False
    document = read_document(project)
    backend = document.get("build-system", {}).get("build-backend", "")
    return "hwconfig" in document.get("tool", {}) or backend.startswith("hwconfig.")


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
