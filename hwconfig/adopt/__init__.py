"""Setting an existing project up: pyproject.toml, .gitignore and the type stubs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import render
from ..data.backends import BUILD_TOOLS
from ..errors import HwconfigError
from ..project import layout, pyproject
from ..project.discovery import discover
from ..project.options import ORIGIN, parse_options
from ..project.spec import Spec
from ..project.toml_edit import TomlEditor, usual_newline
from ..text import encoding_of, read_bytes, read_text
from .pyproject_edit import check_build_system, edit, other_backend, require_decoder
from .survey import Survey, survey


@dataclass
class Adoption:
    changes: dict[Path, bytes] = field(default_factory=dict)  # the new contents of each file
    notes: list[str] = field(default_factory=list)

    def write(self, path: Path, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        if path.exists() and read_bytes(path, str(path)) == data:
            return
        if path.is_symlink():  # the link stays, and what it points to changes
            path = path.resolve()
        self.changes[path] = data


def adopt(project: Path, package: str | None, url: str | None) -> Adoption:
    """What has to change in a project. Nothing is written yet."""
    path = project / ORIGIN
    if not any((project / name).exists() for name in (ORIGIN, "setup.py", "setup.cfg")):
        raise HwconfigError(
            f"{project} has no pyproject.toml, setup.py or setup.cfg.", "Name the project's folder."
        )
    document = {}
    if path.exists():
        document = pyproject.read_document(project)
    options = parse_options(document)
    editor = TomlEditor(re.sub(r"\r(?!\n)", "\n", _text(path)))
    check_build_system(editor)

    is_wrapped = bool(options.backend or other_backend(editor))
    found = survey(project, document, runs_setup=not is_wrapped)
    chosen = found.package(options.package or package)
    if package and package != chosen:
        raise HwconfigError(
            f"--package names {package}, but tool.hwconfig.package ({ORIGIN}) is {chosen}.",
            "Change that key, or leave --package out.",
        )
    has_table = "hwconfig" in editor.table("tool")
    if has_table and not package and _is_default(chosen, found, document):
        edit(editor, project, package=None, url=url)
    else:
        edit(editor, project, package=chosen, url=url)
    spec = pyproject.spec_of(editor.document, project)

    # A setup.py that cannot run here most often lacks torch or Cython, to compile with.
    if spec.extensions or found.extensions or found.failure or spec.backend in BUILD_TOOLS:
        require_decoder(editor)
    adoption = Adoption()
    if url and url not in editor.text:
        adoption.notes.append(f"--from is not used, because {ORIGIN} already names hwconfig.")
    adoption.write(path, editor.text)
    if spec.backend in BUILD_TOOLS and not spec.extensions:
        adoption.notes.append(
            "List each module or library that should have CPU variants or a check of the CPU in"
            " [tool.hwconfig.extensions]."
        )
    if not is_wrapped:  # with those back ends, nothing is generated among the sources
        adoption.write(project / ".gitignore", _ignoring(project, _generated(found, spec, chosen)))
    _add_stubs(adoption, found.folder_of(chosen), spec)
    return adoption


def _is_default(package: str, found: Survey, document: Mapping[str, Any]) -> bool:
    """Whether a build, and commands that run no setup.py, would choose this package anyway."""
    name = document.get("project", {}).get("name")
    try:
        by_build = layout.choose_package(None, found.tree.packages, found.name)
        by_command = layout.choose_package(None, discover(found.project, document).packages, name)
    except HwconfigError:
        return False
    return package == by_build == by_command


def _text(path: Path) -> str:
    """A file's text with its own line ends, to be written back as UTF-8; empty if it is missing."""
    if not path.exists():
        return ""
    data = read_bytes(path, str(path))
    encoding = encoding_of(data)
    if not encoding.startswith("utf-8"):  # neither git nor setuptools can read it as it is
        return read_text(path, str(path))
    return data.decode(encoding, errors="surrogateescape")


def _add_stubs(adoption: Adoption, folder: Path, spec: Spec) -> None:
    for name, stub in render.stubs(spec).items():
        path = folder / name
        if layout.is_authors(path, layout.STUB_MARK):
            adoption.notes.append(
                f"{path} is your own, so it is kept. Delete it to have it generated."
            )
        elif layout.is_authors(path.with_suffix(".py")):
            adoption.notes.append(f"{path.with_suffix('.py')} has a generated name. Move it.")
        else:
            adoption.write(path, stub.replace("\n", usual_newline(_text(path))))


def _generated(found: Survey, spec: Spec, package: str) -> list[str]:
    """Patterns for what an editable install writes into the project."""
    folder = found.folder_of(package)
    files = [folder / name for name in layout.GENERATED]
    patterns = [f"{_pattern(found.project, folder / layout.CPU_CHECK)}.*"]
    for template in spec.templates:
        patterns.append(_pattern(found.project, folder / template.output))
    if spec.adaptive:
        patterns.append(f"{_pattern(found.project, folder / layout.ADAPTIVE)}/")
    for extension in dict.fromkeys([*spec.extensions, *found.extensions]):
        relative = layout.source_path(found.tree.package_dir, extension.replace(".", "/"))
        module = found.project / relative
        files.append(module.with_name(f"{module.name}.py"))  # its loader
        patterns.append(f"{_pattern(found.project, module)}.*.so")
    ours = [path for path in files if path.name == layout.RECORD or not layout.is_authors(path)]
    return [*(_pattern(found.project, path) for path in ours), *patterns]


def _pattern(project: Path, path: Path) -> str:
    relative = Path(os.path.relpath(path, project)).as_posix()
    return "/" + re.sub(r"([*?\[\\])", r"\\\1", relative)


def _ignoring(project: Path, patterns: Iterable[str]) -> str:
    """The text of .gitignore, with the patterns that it lacks added at its end."""
    text = _text(project / ".gitignore")
    present = set(text.splitlines())
    lines = [pattern for pattern in patterns if pattern not in present]
    if not lines:
        return text
    heading = f"# {layout.MARK}"
    if heading not in present:
        lines.insert(0, heading)
        if text:
            lines.insert(0, "")
    newline = usual_newline(text)
    if text and not text.endswith("\n"):
        text += newline
    return text + newline.join(lines) + newline
