"""The keys of [tool.hwconfig], each checked for its form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from ..data.backends import BUILD_TOOLS, SETUPTOOLS
from ..data.constants import CONSTANTS
from ..data.cpu import CPU_ARCHS
from ..data.triton import MATH_FUNCTIONS
from ..errors import HwconfigError, quoted
from ..rules.names import PREFIXES
from ..settings.gpu_setting import parse_gpu
from ..settings.variables import Setting
from ..target.variants import Variant, all_variants, ladder
from ..text import read_text
from . import layout
from .checked import (
    DOTTED,
    IDENTIFIER,
    ORIGIN,
    bad_option,
    expect,
    matching,
    one_of,
    optional_text,
    table,
)
from .constant_options import parse_constants, parse_defines
from .math_names import math_name_problem
from .spec import ALWAYS_DETECTED, Candidate, Extension, Spec, Template, has_name

__all__ = ["ORIGIN", "parse_options", "read_templates"]

_KEYS = (
    "package",
    "detect",
    "requires",
    "gpu",
    "constants",
    "dispatch",
    "extensions",
    "variants",
    "triton",
    "templates",
    "distributions",
    "adaptive",
    "archs",
    "bundle",
    "backend",
    "defines",
)
_EXTENSION_KEYS = ("when", "variants", "torch", "kind", "gpu", "self_dispatch", "sources")
_RELEASE = r"[0-9]{1,9}(?:\.[0-9]{1,9})"
_CLAUSE = rf"(?:[<>]=? *{_RELEASE}*|[=!]= *{_RELEASE}*(?:\.\*)?|~= *{_RELEASE}+)"
_TORCH_RANGE = re.compile(rf" *{_CLAUSE}(?: *, *{_CLAUSE})* *")


def parse_options(document: Mapping[str, Any]) -> Spec:
    options = _options(document)
    variants = _variants(table(options.get("variants", {}), "variants"))
    constants, values, probes = parse_constants(table(options.get("constants", {}), "constants"))
    triton = table(options.get("triton", {}), "triton", ["math"])
    spec = Spec(
        package=_package(options.get("package")),
        requires=optional_text(options, "requires", ""),
        gpu=expect(options.get("gpu", True), bool, "gpu"),
        constants=constants,
        values=values,
        probes=probes,
        dispatch=_dispatch(table(options.get("dispatch", {}), "dispatch")),
        extensions=_extensions(table(options.get("extensions", {}), "extensions"), variants),
        variants=variants,
        math=_math(triton.get("math", False)),
        distributions=_distributions(table(options.get("distributions", {}), "distributions")),
        adaptive=expect(options.get("adaptive", False), bool, "adaptive"),
        archs=_archs(optional_text(options, "archs", "")),
        bundle=expect(options.get("bundle", False), bool, "bundle"),
        other_backend=_has_other_backend(document),
        backend=_backend(optional_text(options, "backend", "")),
        defines=parse_defines(table(options.get("defines", {}), "defines")),
    )
    _check_backend_can_serve(spec)
    spec = replace(spec, detect=_detect(options.get("detect", []), spec.examined_modules))
    imported = tuple(each.partition(".")[0] for each in spec.attributes)
    return replace(spec, detect=_detect(list(spec.detect), imported))


def read_templates(document: Mapping[str, Any], project: Path, package: str) -> Iterator[Template]:
    folder = PurePosixPath(*package.split("."))
    taken = set(layout.GENERATED)
    for source, value in table(_options(document).get("templates", {}), "templates").items():
        key = f'templates."{source}"'
        output = PurePosixPath(expect(value, str, key))
        if folder not in output.parents or ".." in output.parts or not value.isprintable():
            example = folder / PurePosixPath(source).stem
            raise bad_option(key, f"{quoted(value)} is not inside the package", f"Write {example}.")
        relative = output.relative_to(folder).as_posix()
        if relative in taken:
            raise bad_option(key, f"{value} is generated already", "Choose another name.")
        if Path(source).is_absolute() or ".." in Path(source).parts:
            raise bad_option(key, "the template must lie inside the project, to reach the sdist")
        taken.add(relative)
        text = read_text(project / source, f"the template {source} (from {ORIGIN})")
        yield Template(source, relative, text)


def _options(document: Mapping[str, Any]) -> dict[str, Any]:
    return table(document.get("tool", {}).get("hwconfig", {}), "", _KEYS)


def _has_other_backend(document: Mapping[str, Any]) -> bool:
    build_system = document.get("build-system")
    if not isinstance(build_system, dict):
        return True
    return not str(build_system.get("build-backend")).startswith("hwconfig.")


def _backend(name: str | None) -> str | None:
    if name is None or name in SETUPTOOLS:
        return None
    if name.startswith("hwconfig."):
        hint = "Name the back end that the project had before, such as hatchling.build."
        raise bad_option("backend", "it names hwconfig itself", hint)
    return matching(name, "backend", f"{DOTTED}(?::{DOTTED})?", "a module, such as hatchling.build")


def _check_backend_can_serve(spec: Spec) -> None:
    for name, extension in spec.extensions.items():
        if spec.backend and extension.sources:
            problem = f"{spec.backend} chooses its sources by itself"
            raise bad_option(f'extensions."{name}".sources', problem, "Use `defines` instead.")
    if spec.backend in BUILD_TOOLS:
        return
    steered = " and ".join(BUILD_TOOLS)
    if spec.defines:
        problem = f"{spec.backend or 'setuptools'} takes no -D options"
        raise bad_option("defines", problem, f"`defines` works only with {steered}.")
    if spec.backend and spec.extensions:
        raise bad_option(
            "extensions",
            f"hwconfig cannot steer the compiler of {spec.backend}, so it builds no variants there",
            f"Only setuptools, {steered} build variants. Remove the table; constants still work.",
        )


def _package(value: Any) -> str | None:
    if value is None:
        return None
    return matching(value, "package", DOTTED, "an import name")


def _detect(value: Any, examined: tuple[str, ...]) -> tuple[str, ...]:
    """A module that a runs.* or has.* term asks about is detected too."""
    names = list(ALWAYS_DETECTED)
    for each in expect(value, list, "detect"):
        name = matching(each, "detect", DOTTED, "an import name, such as sgl_kernel")
        prefix, dot, _ = name.partition(".")
        if dot and prefix.lower() in PREFIXES:
            problem = f"{name} would be taken for a rule's {prefix.lower()}.* term"
            raise bad_option("detect", problem, f"Detect {prefix} itself.")
        names.append(name)
    names += [name for name in examined if re.fullmatch(DOTTED, name)]
    unique = tuple(dict.fromkeys(names))
    taken = set(CONSTANTS)
    for name in unique:
        if has_name(name) in taken:
            raise bad_option("detect", f"{name} would define {has_name(name)} a second time")
        taken.add(has_name(name))
    return unique


def _distributions(rows: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    what = "a top-level import name, such as sgl_kernel"
    for distribution, row in rows.items():
        key = f"distributions.{distribution}"
        names = [matching(each, key, IDENTIFIER, what) for each in expect(row, list, key)]
        found[canonicalize_name(distribution)] = tuple(name.lower() for name in names)
    return found


def _archs(text: str | None) -> str | None:
    if text is None:
        return None
    example = 'Write, for example, archs = "8.0 9.0a 12.0+PTX".'
    try:
        gpu = parse_gpu(Setting("gpu", text, "tool.hwconfig.archs"))
    except HwconfigError as error:
        problem, *details, _forms = error.args
        raise HwconfigError(problem, *details, example) from None
    if not gpu.archs:
        raise bad_option("archs", f"{quoted(text)} names no arch", example)
    return text


def _dispatch(rows: Mapping[str, Any]) -> dict[str, tuple[Candidate, ...]]:
    found = {}
    for op, candidates in rows.items():
        if op in ("for_arch", "for_device"):
            raise bad_option("dispatch", f"{op} is a function of _hwdispatch", "Rename the op.")
        matching(op, "dispatch", "[A-Za-z][A-Za-z0-9_]*", "a name for a public function")
        key = f"dispatch.{op}"
        if not expect(candidates, list, key):
            raise bad_option(key, "it lists no candidate", 'Add one: { use = "module:function" }.')
        found[op] = tuple(_candidate(row, f"{key}[{n}]") for n, row in enumerate(candidates))
    return found


def _candidate(value: Any, key: str) -> Candidate:
    row = table(value, key, ["use", "when"])
    form = "a module, or of the form module:function"
    use = matching(row.get("use", ""), f"{key}.use", f"{DOTTED}(?::{DOTTED})?", form)
    return Candidate(use, optional_text(row, "when", key))


def _extensions(rows: Mapping[str, Any], custom: Mapping[str, Variant]) -> dict[str, Extension]:
    known_variants = all_variants(custom)
    return {name: _extension(name, row, known_variants) for name, row in rows.items()}


def _extension(name: str, value: Any, known_variants: list[str]) -> Extension:
    key = f'extensions."{name}"'
    if isinstance(value, dict):
        for inner, each in value.items():
            if isinstance(each, dict) and inner != "sources":
                raise bad_option(key, "a dotted name needs quotes", f'Write "{name}.{inner}" = ...')
    row = table(value, key, _EXTENSION_KEYS)
    kind = one_of(row.get("kind", "module"), ["module", "library"], f"{key}.kind", "kind")
    gpu = one_of(row.get("gpu", "required"), ["required", "optional"], f"{key}.gpu", "choice")
    torch = row.get("torch", False)
    return Extension(
        when=optional_text(row, "when", key),
        variants=_offered_variants(row.get("variants", False), known_variants, f"{key}.variants"),
        torch=bool(torch),
        torch_range=_torch_range(torch, f"{key}.torch"),
        library=kind == "library",
        gpu_optional=gpu == "optional",
        self_dispatch=expect(row.get("self_dispatch", False), bool, f"{key}.self_dispatch"),
        sources=_sources(row.get("sources", {}), f"{key}.sources"),
    )


def _sources(value: Any, key: str) -> dict[str, str]:
    if not isinstance(value, dict) or not all(PurePosixPath(each).name for each in value):
        raise bad_option(
            key,
            f"it is {quoted(value)}, and must be a table of patterns, each with a rule",
            'Write, for example, sources = { "*_sm90.cu" = "gpu.wgmma" }.',
        )
    return {pattern: expect(rule, str, f'{key}."{pattern}"') for pattern, rule in value.items()}


def _offered_variants(value: Any, known: list[str], key: str) -> tuple[str, ...]:
    if value is True:
        return ("all",)
    if value is False:
        return ()
    return tuple(one_of(each, known, key, "variant") for each in expect(value, list, key))


def _torch_range(value: Any, key: str) -> str | None:
    if isinstance(value, bool):
        return None
    if not isinstance(value, str) or not _TORCH_RANGE.fullmatch(value):
        raise bad_option(
            key,
            f"it is {quoted(value)}, and must be true, false or a range of releases",
            'For the stable ABI, write, for example, ">=2.10" or ">=2.10,<3".',
        )
    return value.replace(" ", "")


def _variants(rows: Mapping[str, Any]) -> dict[str, Variant]:
    found: dict[str, Variant] = {}
    for name, value in rows.items():
        matching(name, "variants", "[a-z][a-z0-9_]*", "a lower-case name, such as avx_vnni")
        if name in ("all", "native", *all_variants(found)):
            raise bad_option(f"variants.{name}", "that name is taken", "Choose another.")
        found[name] = _variant(value, f"variants.{name}", earlier=found)
    return found


def _variant(value: Any, key: str, earlier: Mapping[str, Variant]) -> Variant:
    row = table(value, key, ["extends", "features", "defines"])
    extends = one_of(row.get("extends", ""), all_variants(earlier), f"{key}.extends", "variant")
    archs = [arch for arch in CPU_ARCHS.values() if extends in ladder(arch.name, earlier)]
    known: list[str] = []
    for arch in archs:
        known += arch.features
    listed = expect(row.get("features", []), list, f"{key}.features")
    features = frozenset(one_of(each, known, f"{key}.features", "feature") for each in listed)
    if not any(features <= arch.features.keys() for arch in archs):
        raise bad_option(f"{key}.features", "they belong to different CPU archs")
    defines = []
    for each in expect(row.get("defines", []), list, f"{key}.defines"):
        pattern = rf"{IDENTIFIER}(=[\w.+-]*)?"
        defines.append(matching(each, f"{key}.defines", pattern, "NAME or NAME=value"))
    return Variant(extends, features, tuple(defines))


def _math(value: Any) -> tuple[str, ...]:
    if value is True:
        return tuple(MATH_FUNCTIONS)
    if value is False:
        return ()
    for name in expect(value, list, "triton.math"):
        if problem := math_name_problem(expect(name, str, "triton.math")):
            clause, hint = problem
            raise bad_option("triton.math", f"{quoted(name)} {clause}", hint)
    return tuple(sorted(set(value)))
