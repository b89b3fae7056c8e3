"""An sdist holds the author's templates, and nothing that was generated for some machine."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwconfig.errors import quoted
from hwconfig.project import layout
from hwconfig.project.options import ORIGIN

from . import bundle
from .project import Project, SourceTree, extend

if TYPE_CHECKING:
    from setuptools.command.sdist import sdist as _Sdist
else:
    _Sdist = object


class _Files(_Sdist):
    hwconfig_add: list[str]
    hwconfig_remove: set[Path]  # files and folders
    hwconfig_pyproject: str | None  # with a bundle, the text that replaces the author's

    def make_release_tree(self, base_dir: Any, files: Any) -> None:
        kept = []
        for file in files:
            path = Path(os.path.abspath(file))
            if self.hwconfig_remove.isdisjoint([path, *path.parents]):
                kept.append(file)
        super().make_release_tree(base_dir, list(dict.fromkeys([*kept, *self.hwconfig_add])))

        if self.hwconfig_pyproject is not None:
            bundle.copy_into(Path(base_dir))
            copy = Path(base_dir, ORIGIN)
            copy.unlink(missing_ok=True)  # it is a hard link to the author's file
            copy.write_bytes(self.hwconfig_pyproject.encode())


@contextlib.contextmanager
def packing(project: Project, distribution: Any) -> Iterator[None]:
    spec = project.spec(distribution)
    tree = SourceTree(distribution)
    generated = {*tree.leftovers(spec.package), layout.in_package(spec.package, layout.ADAPTIVE)}
    remove = [Path(bundle.FOLDER), *map(tree.locate, generated)]
    pyproject = None
    if spec.bundle:
        pyproject = bundle.bundled_pyproject((project.folder / ORIGIN).read_bytes().decode())
    extend(
        distribution,
        "sdist",
        _Files,
        hwconfig_add=[os.path.normpath(template.source) for template in spec.templates],
        hwconfig_remove={Path(os.path.abspath(path)) for path in remove},
        hwconfig_pyproject=pyproject,
    )
    yield

    local = bundle.local_requirement(project.document)
    if local and not spec.bundle:
        sys.stdout.flush()
        print(
            f"hwconfig: warning: the sdist requires {quoted(local)} (from {ORIGIN}),"
            " so it builds only on this machine.\n"
            "  Set bundle = true in [tool.hwconfig], or name hwconfig by a public URL.",
            file=sys.stderr,
        )
