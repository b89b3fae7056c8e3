"""hwconfig render"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..api import Configuration
from ..pipeline import Session, accepted
from ..pyproject import ORIGIN, read_document, read_spec
from ..spec import Spec
from . import output
from .parser import overrides


def project_spec(project: Path | None) -> Spec:
    """That of the project named; else of this folder's, if it uses hwconfig; else of none."""
    if project is None and Path(ORIGIN).exists():
        document = read_document(Path())
        backend = str(document.get("build-system", {}).get("build-backend"))
        if "hwconfig" in document.get("tool", {}) or backend.startswith("hwconfig."):
            project = Path()
    if project and project.name == ORIGIN:
        project = project.parent
    return read_spec(project) if project else Spec()


def run(options: Namespace) -> int:
    spec = project_spec(options.project)
    plan = accepted(Session.open(overrides(options), options.project).plan(spec))
    for path in Configuration(plan).write(options.out):
        print(path)
    output.notes(plan.notes)
    return 0
