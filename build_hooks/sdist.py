"""An sdist holds the author's templates, and nothing that was generated for some machine."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .project import Project, SourceTree, extend

if TYPE_CHECKING:
    from setuptools.command.sdist import sdist as _Sdist
else:
    _Sdist = object


class _Files(_Sdist):
    hwconfig_add: list[str]
    hwconfig_remove: set[str]

    def make_release_tree(self, base_dir: Any, files: Any) -> None:
        kept = [each for each in files if os.path.abspath(each) not in self.hwconfig_remove]
        super().make_release_tree(base_dir, list(dict.fromkeys([*kept, *self.hwconfig_add])))


@contextlib.contextmanager
def packing(project: Project, distribution: Any) -> Iterator[None]:
    spec, tree = project.spec(distribution), SourceTree(distribution)
    extend(
        distribution,
        "sdist",
        _Files,
        hwconfig_add=[os.path.normpath(template.source) for template in spec.templates],
        hwconfig_remove={os.path.abspath(tree.locate(f)) for f in tree.leftovers(spec.package)},
    )
    yield
