"""A project's Spec: its options, joined with what pyproject.toml or setuptools declares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from ..errors import HwconfigError, quoted, suggest
from ..rules.names import Kind, references
from ..rules.usage import Usage
from ..rules.validation import validate
from ..text import read_text
from . import layout, requirements
from .checked import ORIGIN, bad_option
from .discovery import discover
from .options import parse_options, read_templates
from .setup_script import SetupScript
from .spec import GPU_SOURCES, Extension, Spec
from .tables import check_tables
from .toml import tomllib

_Vendors = frozenset[str] | None


def read_document(project: Path) -> dict[str, Any]:
    path = project / ORIGIN
    if not path.exists():
        raise HwconfigError(
            f"there is no {ORIGIN} in {project}.",
            "Name the project's folder, or run hwconfig init.",
        )
    text = read_text(path, str(path))
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise HwconfigError(f"{path} is not valid TOML: {error}.", _line_of(error, text)) from None
    check_tables(document)
    return document


def _line_of(error: Exception, text: str) -> str:
    """Quoting the line shows a character that cannot be seen, such as a no-break space."""
    number = re.search(r"at line (\d+)", str(error))
    if number is None:
        return ""
    line = text.split("\n")[int(number[1]) - 1]
    return f"That line is {quoted(line)}."


def project_above(folder: Path) -> Path | None:
    for parent in folder.parents:
        if (parent / ORIGIN).exists():
            return parent
    return None


def read_spec(project: Path, built: Spec | None = None) -> Spec:
    return spec_of(read_document(project), project, built)


def spec_of(
    document: Mapping[str, Any],
    project: Path,
    built: Spec | None = None,
    options: Spec | None = None,
) -> Spec:
    """A Spec from the files alone. What only a setup.py declares comes from `built`, if at all.

    `options` are the document's own, if they have been parsed already.
    """
    spec = options or parse_options(document)
    setuptools = document.get("tool", {}).get("setuptools", {})
    sources: dict[str, _Vendors] = {}
    files: dict[str, list[str]] = {}
    if built:
        packages = [str(built.package)]
        _check_was_built(spec, built)
        for name, extension in built.extensions.items():
            if not extension.undeclared:
                sources[name] = extension.vendors
    else:
        packages = _packages(spec, document, project)
        sources = dict.fromkeys(spec.extensions)
        for module in setuptools.get("ext-modules", []):
            files[module["name"]] = module.get("sources", [])
            sources[module["name"]] = gpu_vendors(files[module["name"]])

    earlier = built or Spec()
    metadata = document.get("project", {})
    extras = []
    for extra in metadata.get("optional-dependencies", {}).values():
        extras += extra
    spec = complete(
        spec,
        project,
        document,
        name=metadata.get("name") or _poetry_name(document) or earlier.name,
        packages=packages,
        sources=sources,
        dependencies=metadata.get("dependencies", earlier.dependencies),
        extras=extras or earlier.extras,
    )
    if spec.probes:
        found = discover(project, document)
        if found.certain or (project / found.folder_of(str(spec.package))).is_dir():
            spec = with_folder(spec, project / found.folder_of(str(spec.package)))
    return _with_gpu_defines(with_source_files(spec, files))


def with_folder(spec: Spec, folder: Path) -> Spec:
    """`folder` is that of the package, which must hold each probe's module."""
    for name, probe in spec.probes.items():
        module, _, function = probe.removeprefix(f"{spec.package}.").partition(":")
        path = folder.joinpath(*module.split(".")).with_suffix(".py")
        if not path.is_file():
            raise bad_option(f"constants.{name}.probe", f"there is no file {path}")
        names = re.findall(r"import \*|\w+", read_text(path, str(path), errors="replace"))
        if function not in names and "import *" not in names:
            problem = f"{path} has no {function}"
            raise bad_option(f"constants.{name}.probe", problem, suggest(function, names))
    return replace(spec, folder=str(folder.absolute()))


def with_source_files(spec: Spec, files: Mapping[str, Sequence[str]]) -> Spec:
    """Checks the `sources` of each extension in `files` against the files that it declares."""
    extensions = dict(spec.extensions)
    for name, extension in spec.extensions.items():
        if not (extension.sources and name in files):
            continue
        matched = {file: extension.pattern_of(file) for file in files[name]}
        for pattern in extension.sources:
            if pattern not in matched.values():
                problem = f"{quoted(pattern)} matches none of the extension's sources"
                if any(PurePath(file).match(pattern) for file in matched):
                    problem += " that no earlier pattern has matched"
                hint = f"Its sources are {quoted(list(matched))}."
                raise bad_option(f'extensions."{name}".sources', problem, hint)
        for_gpu = [each for file, each in matched.items() if Path(file).suffix in GPU_SOURCES]
        extensions[name] = replace(extension, only_patterns=bool(for_gpu) and all(for_gpu))
    return replace(spec, extensions=extensions)


def _with_gpu_defines(spec: Spec) -> Spec:
    """A define that asks for gpu.cuda or gpu.rocm may put GPU code into any extension."""
    cases = [case for cases in spec.defines.values() for case in cases]
    terms = Usage(spec).gpu_terms(used for case in cases for used in references(case.when, spec))
    vendors = frozenset(GPU_SOURCES.values()) & terms
    if not vendors:
        return spec
    if not any(extension.gpu_optional for extension in spec.extensions.values()):
        spec = replace(spec, define_vendors=vendors)
    extensions = {
        name: replace(extension, vendors=vendors, gpu_optional=True)
        for name, extension in spec.extensions.items()
    }
    return replace(spec, extensions=extensions)


def _poetry_name(document: Mapping[str, Any]) -> str | None:
    poetry = document.get("tool", {}).get("poetry")
    return poetry.get("name") if isinstance(poetry, dict) else None


def _check_was_built(spec: Spec, built: Spec) -> None:
    for name in spec.extensions:
        if name not in built.extensions:
            problem = "the project declares no such extension, or did not when it was built"
            remedy = suggest(name, built.extensions) or "Build the project again."
            raise bad_option(f'extensions."{name}"', problem, remedy)


def _packages(spec: Spec, document: Mapping[str, Any], project: Path) -> list[str]:
    listed = document.get("tool", {}).get("setuptools", {}).get("packages")
    if isinstance(listed, list):
        return listed
    if spec.package:  # the build checks it
        return [spec.package]
    return list(discover(project, document).packages)


def complete(
    spec: Spec,
    project: Path,
    document: Mapping[str, Any],
    *,
    name: str | None,
    packages: Sequence[str],
    sources: Mapping[str, _Vendors],
    dependencies: Iterable[str],
    extras: Iterable[str],
) -> Spec:
    """Add what the project declares, and check the options against it.

    `sources` gives each declared extension's `gpu_vendors()`.
    """
    package = layout.choose_package(spec.package, packages, name)
    extensions = {}
    for module, vendors in sources.items():
        extensions[module] = replace(spec.extensions.get(module, Extension()), vendors=vendors)
    for module in sorted(spec.extensions.keys() - sources.keys()):
        _check_left_out(module, spec, list(sources), project, package)
        extensions[module] = replace(spec.extensions[module], vendors=frozenset(), undeclared=True)
    spec = replace(
        spec,
        package=package,
        extensions=extensions,
        templates=tuple(read_templates(document, project, package)),
        name=name,
        dependencies=requirements.normalize(dependencies),
        extras=requirements.normalize(extras),
    )
    validate(spec, ORIGIN)
    _check_questions(spec, package)
    _check_source_rules(spec)
    return spec


def _check_source_rules(spec: Spec) -> None:
    for name, extension in spec.extensions.items():
        for pattern, rule in extension.sources.items():
            if any(each.kind is Kind.CPU for each in references(rule, spec)):
                problem = "every CPU variant has the same sources, so its rule cannot use cpu.*"
                hint = "Put the file's code under a macro such as HWCONFIG_CPU_AVX2."
                raise bad_option(f'extensions."{name}".sources."{pattern}"', problem, hint)


def _check_questions(spec: Spec, package: str) -> None:
    for name, probe in spec.probes.items():
        if not probe.startswith(f"{package}."):
            problem = f"{probe} is not in a module inside the package {package}"
            hint = f"Put the function in {package.replace('.', '/')}/_probes.py, and name that."
            raise bad_option(f"constants.{name}.probe", problem, hint)
    for path in spec.attributes:
        if f"{path}.".startswith(f"{package}."):
            problem = f"has.{path} asks about the project's own package, which is not built yet"
            raise bad_option("", problem, "For an extension, use built.NAME.")


def _check_left_out(
    module: str, spec: Spec, declared: list[str], project: Path, package: str
) -> None:
    """A setup.py may leave a listed extension out of one build. A misspelled name is an error."""
    script = SetupScript(project)
    if script.mentions(module):
        return
    top = package.partition(".")[0]
    others = (script.modules_in(top) | set(declared)) - spec.extensions.keys()
    if module.startswith(f"{top}.") and not suggest(module, others, cutoff=0.85):
        if script.mentions(module.rpartition(".")[2]):  # it puts the name together
            return
        if script.sets("ext_modules") and not declared and not others:  # or imports the list
            return
    known = "It declares none."
    if declared:
        known = f"It declares {', '.join(declared)}."
    problem = "the project declares no such extension"
    raise bad_option(f'extensions."{module}"', problem, suggest(module, others), known)


def gpu_vendors(sources: Sequence[str]) -> _Vendors:
    """The vendors that there is GPU code for; None if the extension lists no sources."""
    if not sources:
        return None
    suffixes = {Path(source).suffix for source in sources}
    return frozenset(GPU_SOURCES[suffix] for suffix in suffixes & GPU_SOURCES.keys())
