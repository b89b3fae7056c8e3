"""Setting an existing project up: pyproject.toml, .gitignore and the type stubs."""

from __future__ import annotations

from pathlib import Path

from .. import render
from ..errors import HwconfigError
from ..project import layout, pyproject
from ..project.options import ORIGIN
from ..project.spec import Spec
from ..target.text import read_bytes, read_text
from .pyproject_edit import edit


def adopt(project: Path, package: str | None, url: str | None) -> dict[Path, bytes]:
    """The files that need to change, with their new contents."""
    path = project / ORIGIN
    if not any((project / name).exists() for name in (ORIGIN, "setup.py", "setup.cfg")):
        raise HwconfigError(
            f"{project} has no pyproject.toml, setup.py or setup.cfg.", "Name the project's folder."
        )
    document = pyproject.read_document(project) if path.exists() else {}
    text = read_text(path, str(path)) if path.exists() else ""
    text, document = edit(text, document, project, package, url)
    spec = pyproject.spec_of(document, project)
    folder = layout.package_folder(project, document, str(spec.package))
    wanted = {
        path: text,
        project / ".gitignore": _ignoring(project, folder, spec),
        **{folder / name: stub for name, stub in render.stubs(spec).items()},
    }
    changes = {}
    for each, content in wanted.items():
        old = read_bytes(each, str(each)) if each.exists() else b""
        new = (content.replace("\n", "\r\n") if b"\r\n" in old else content).encode()
        if new != old:
            changes[each] = new
    return changes


def _ignoring(project: Path, folder: Path, spec: Spec) -> str:
    path = project / ".gitignore"
    text = read_text(path, str(path)) if path.exists() else ""
    base = f"/{folder.relative_to(project).as_posix()}"
    names = [*layout.GENERATED, f"{layout.CPU_CHECK}.*", *(each.output for each in spec.templates)]
    if spec.adaptive:
        names.append(f"{layout.ADAPTIVE}/")
    for extension in spec.extensions:
        if extension.startswith(f"{spec.package}."):
            module = extension.removeprefix(f"{spec.package}.").replace(".", "/")
            names += [f"{module}.py", f"{module}.*.so"]
    missing = [f"{base}/{name}" for name in names if f"{base}/{name}" not in text.splitlines()]
    if not missing:
        return text
    heading = [] if f"# {layout.MARK}" in text else [*([""] if text else []), f"# {layout.MARK}"]
    return "\n".join([*text.splitlines(), *heading, *missing, ""])
