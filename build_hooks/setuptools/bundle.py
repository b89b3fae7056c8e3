"""`bundle = true`: an sdist carries hwconfig, and so needs only packages from an index."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import hwconfig
from hwconfig.data.distributions import DECODER_REQUIREMENT, OWN_REQUIREMENTS
from hwconfig.errors import HwconfigError
from hwconfig.project import layout
from hwconfig.project.options import ORIGIN
from hwconfig.project.requirements import has_audit_extra, is_hwconfig
from hwconfig.project.toml_edit import TomlEditor, UnusualFormError

#: setuptools looks for no packages in a folder with a dot in its name.
FOLDER = "hwconfig.bundle"

_HOME = Path(hwconfig.__file__).absolute().parent


def bundled_pyproject(text: str) -> str:
    """pyproject.toml with hwconfig's dependencies in place of hwconfig, and the bundle in reach."""
    editor = TomlEditor(text)
    system = editor.table("build-system")
    requires = [line for line in system.get("requires", ()) if not is_hwconfig(line)]
    requires += [line for line in OWN_REQUIREMENTS if line not in requires]
    if any(map(has_audit_extra, system.get("requires", ()))):
        requires.append(DECODER_REQUIREMENT)
    path = list(dict.fromkeys([*system.get("backend-path", ()), FOLDER]))
    try:
        editor.set("build-system", "requires", requires)
        editor.set("build-system", "backend-path", path)
    except UnusualFormError:
        raise HwconfigError(
            f"cannot bundle hwconfig, since build-system ({ORIGIN}) is written in an unusual form.",
            "Write it as a table under a [build-system] heading.",
        ) from None
    return editor.text


def copy_into(release: Path) -> None:
    """Copy the hwconfig that is running, in the layout that it has when installed."""
    destination = release / FOLDER / "hwconfig"
    for folder, place in _folders():
        for source in _sources(folder):
            copy = destination / place / source.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)


def offer_to_children() -> None:
    """A bundle is not installed, so `python -m hwconfig` in a child build needs the way to it."""
    if _HOME.parent.name == FOLDER:
        entries = [os.environ.get("PYTHONPATH", ""), str(_HOME.parent)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, entries))


def local_requirement(document: Mapping[str, Any]) -> str | None:
    """The build requirement on hwconfig, if it names a place on this machine."""
    for line in document.get("build-system", {}).get("requires", ()):
        url = line.partition("@")[2].strip()
        if is_hwconfig(line) and url.removeprefix("git+").startswith(("file:", "/", ".")):
            return str(line)
    return None


def _folders() -> Iterator[tuple[Path, str]]:
    yield _HOME, ""
    for name in ("build_hooks", "templates"):
        if not (_HOME / name).is_dir():  # a checkout has them beside the package
            yield _HOME.parent / name, name


def _sources(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if not path.is_file() or "__pycache__" in path.relative_to(folder).parts:
            continue
        # hwconfig's own constants describe this machine.
        if path.parent != _HOME or path.name not in layout.GENERATED:
            yield path
