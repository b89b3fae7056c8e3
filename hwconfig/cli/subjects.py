"""What a command is about: an installed package, or a project."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..installed.package import Installed, locate
from ..probe.build_environment import BuildEnvironment
from ..project.options import ORIGIN
from ..project.pyproject import read_document, read_spec
from ..project.spec import Spec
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
