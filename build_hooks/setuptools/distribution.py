"""Reading a project through setuptools' Distribution, and extending its commands."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from setuptools.config import pyprojecttoml
from setuptools.extension import Library

from hwconfig.builder.project_folder import Project, SourceTree
from hwconfig.errors import HwconfigError
from hwconfig.project import layout, pyproject, requirements
from hwconfig.project.options import ORIGIN
from hwconfig.project.spec import Spec
from hwconfig.text import encoding_of, read_bytes

if TYPE_CHECKING:

    class Mixin(Any):  # type: ignore[misc]
        """The base of mixins for a class that is known only at run time."""

else:
    Mixin = object


def extend(distribution: Any, command: str, mixin: type, **attributes: object) -> None:
    """Adds a mixin to a command, whichever class the project uses for that command."""
    base = distribution.get_command_class(command)
    distribution.cmdclass[command] = type(base.__name__, (mixin, base), attributes)


def check_document(project: Project) -> None:
    """Reports mistakes in pyproject.toml for which setuptools would show a traceback."""
    folder, document = project.folder, project.document
    if (encoding := encoding_of(read_bytes(folder / ORIGIN, "it"))) != "utf-8":
        raise HwconfigError(
            f"{ORIGIN} is saved as {encoding.upper()}, which setuptools cannot read.",
            "Save it as UTF-8 with no byte order mark.",
        )
    tables: dict[str, Any] = {}
    if "project" in document:
        tables["project"] = document["project"]
    if "setuptools" in document.get("tool", {}):
        tables["tool"] = {"setuptools": document["tool"]["setuptools"]}
    try:
        pyprojecttoml.validate(tables, ORIGIN)
    except ValueError as error:
        problem = str(error).partition("configuration error: ")[2] or str(error)
        raise HwconfigError(f"setuptools refuses {ORIGIN}: {problem.rstrip('.')}.") from None
    requirements.normalize(document.get("project", {}).get("dependencies", ()))


def read_distribution(project: Project, distribution: Any) -> tuple[Spec, SourceTree]:
    """Completes the project's options with what setup.py, setup.cfg and pyproject.toml declare."""
    distribution.set_defaults()
    extras: list[str] = []
    for extra in (distribution.extras_require or {}).values():
        extras += map(str, extra)
    tree = SourceTree(distribution.package_dir or {})
    sources = {}
    for extension in distribution.ext_modules or ():
        name = full_name(distribution, extension)
        obstacle = _obstacle_to_loader(tree, name, extension)
        if obstacle and name in project.options.extensions:
            raise HwconfigError(
                f"cannot put a loader in front of the extension {name}: {obstacle}.",
                "Rename it, or take it out of [tool.hwconfig.extensions].",
            )
        if not obstacle:  # the others are built as they would be without us
            sources[name] = pyproject.gpu_vendors(extension.sources)
    spec = pyproject.complete(
        project.options,
        project.folder,
        project.document,
        name=distribution.metadata.name,
        packages=list(distribution.packages or ()),
        sources=sources,
        dependencies=map(str, distribution.install_requires or ()),
        extras=extras,
    )
    files = {
        full_name(distribution, each): list(map(os.fspath, each.sources))
        for each in distribution.ext_modules or ()
    }
    folder = tree.locate(layout.in_package(spec.package, layout.CONSTANTS)).parent
    return pyproject.with_folder(pyproject.with_source_files(spec, files), folder), tree


def full_name(distribution: Any, extension: Any) -> str:
    name: str = extension.name.replace("/", ".")
    if distribution.ext_package:
        return f"{distribution.ext_package}.{name}"
    return name


def _obstacle_to_loader(tree: SourceTree, name: str, extension: Any) -> str:
    """Says why an extension cannot have a loader, or nothing if it can have one."""
    if isinstance(extension, Library) or name.endswith(".__init__"):
        return "it is not an ordinary module"
    module = f"{name.replace('.', '/')}.py"
    if tree.is_authors(module):
        return f"{tree.locate(module)} has its name"
    return ""
