"""A project's Spec: its options, joined with what pyproject.toml or setuptools declares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import HwconfigError, quoted, suggest
from ..rules import names
from ..target.text import read_text
from . import layout, requirements
from .options import ORIGIN, bad_option, parse_options, read_templates
from .spec import GPU_SOURCES, Extension, Spec
from .toml import tomllib


def read_document(project: Path) -> dict[str, Any]:
    path = project / ORIGIN
    if not path.exists():
        raise HwconfigError(
            f"there is no {ORIGIN} in {project}.",
            "Name the project's folder, or run hwconfig init.",
        )
    text = read_text(path, str(path))
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # Quoting the line shows a character that cannot be seen, such as a no-break space.
        number = re.search(r"at line (\d+)", str(error))
        line = f"That line is {quoted(text.split(chr(10))[int(number[1]) - 1])}." if number else ""
        raise HwconfigError(f"{path} is not valid TOML: {error}.", line) from None


def project_above(folder: Path) -> Path | None:
    return next((each for each in folder.parents if (each / ORIGIN).exists()), None)


def read_spec(project: Path, built: Spec | None = None) -> Spec:
    return spec_of(read_document(project), project, built)


def spec_of(document: Mapping[str, Any], project: Path, built: Spec | None = None) -> Spec:
    """A Spec from the files alone. What only a setup.py declares comes from `built`, if at all."""
    spec = parse_options(document)
    metadata = document.get("project", {})
    modules = document.get("tool", {}).get("setuptools", {}).get("ext-modules", [])
    declared: dict[str, frozenset[str] | None] = dict.fromkeys(spec.extensions)
    declared.update({m.get("name", ""): gpu_vendors(m.get("sources", [])) for m in modules})
    packages = layout.find_packages(project, document)
    if built:
        declared = {name: each.vendors for name, each in built.extensions.items()}
        packages = [str(built.package)]
    earlier = built or Spec()
    extras = [r for extra in metadata.get("optional-dependencies", {}).values() for r in extra]
    return complete(
        spec,
        project,
        document,
        name=metadata.get("name", earlier.name),
        packages=packages,
        sources=declared,
        dependencies=metadata.get("dependencies", earlier.dependencies),
        extras=extras or earlier.extras,
    )


def complete(
    spec: Spec,
    project: Path,
    document: Mapping[str, Any],
    *,
    name: str | None,
    packages: Sequence[str],
    sources: Mapping[str, frozenset[str] | None],
    dependencies: Iterable[str],
    extras: Iterable[str],
) -> Spec:
    """Add what the project declares, and check the options against it.

    `sources` gives each declared extension's `gpu_vendors()`.
    """
    for each in sorted(spec.extensions.keys() - sources.keys()):
        known = f"It declares {', '.join(sources)}." if sources else "It declares none."
        problem = "the project declares no such extension"
        raise bad_option(f'extensions."{each}"', problem, suggest(each, sources), known)
    extensions = {
        each: replace(spec.extensions.get(each, Extension()), vendors=vendors)
        for each, vendors in sources.items()
    }
    package = layout.choose_package(spec.package, packages, name)
    spec = replace(
        spec,
        package=package,
        extensions=extensions,
        templates=tuple(read_templates(document, project, package)),
        name=name,
        dependencies=requirements.normalize(dependencies),
        extras=requirements.normalize(extras),
    )
    names.validate(spec, ORIGIN)
    return spec


def gpu_vendors(sources: Sequence[str]) -> frozenset[str] | None:
    """The vendors that there is GPU code for; None if the extension lists no sources."""
    suffixes = {Path(source).suffix for source in sources}
    return frozenset(v for s, v in GPU_SOURCES.items() if s in suffixes) if sources else None
