"""The keys of [tool.hwconfig], each checked for its form."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from ..data.constants import CONSTANTS
from ..data.cpu import CPU_ARCHS
from ..data.math import MATH_FUNCTIONS
from ..errors import HwconfigError, quoted, suggest
from ..target.text import read_text
from ..target.variants import Variant, all_variants, ladder
from . import layout
from .spec import ALWAYS_DETECTED, Candidate, Extension, Spec, Template, has_name

ORIGIN = "pyproject.toml"

_KEYS = (
    *("package", "detect", "requires", "gpu", "constants", "dispatch", "extensions", "variants"),
    *("triton", "templates", "distributions", "adaptive", "archs", "bundle"),
)
_KINDS = {str: "a string", bool: "true or false", list: "a list", dict: "a table"}
_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
_DOTTED = rf"{_IDENTIFIER}(?:\.{_IDENTIFIER})*"


def _options(document: Mapping[str, Any]) -> dict[str, Any]:
    return _table(document.get("tool", {}).get("hwconfig", {}), "", _KEYS)


def parse_options(document: Mapping[str, Any]) -> Spec:
    options = _options(document)
    variants = _variants(_table(options.get("variants", {}), "variants"))
    constants = _table(options.get("constants", {}), "constants")
    dispatch = _table(options.get("dispatch", {}), "dispatch")
    extensions = _table(options.get("extensions", {}), "extensions")
    distributions = _table(options.get("distributions", {}), "distributions")
    package = options.get("package")
    return Spec(
        package=None if package is None else _name(package, "package", _DOTTED, "an import name"),
        detect=_detect(options.get("detect", [])),
        requires=_optional(options, "requires", ""),
        gpu=_expect(options.get("gpu", True), bool, "gpu"),
        constants={_constant(k): _expect(v, str, f"constants.{k}") for k, v in constants.items()},
        dispatch={_op(op): _candidates(each, f"dispatch.{op}") for op, each in dispatch.items()},
        extensions={name: _extension(name, row, variants) for name, row in extensions.items()},
        variants=variants,
        math=_math(_table(options.get("triton", {}), "triton", ["math"]).get("math", False)),
        adaptive=_expect(options.get("adaptive", False), bool, "adaptive"),
        archs=_optional(options, "archs", ""),
        bundle=_expect(options.get("bundle", False), bool, "bundle"),
        distributions={
            canonicalize_name(name): tuple(map(str.lower, _imports(row, f"distributions.{name}")))
            for name, row in distributions.items()
        },
    )


def bad_option(key: str, problem: str, *hints: str) -> HwconfigError:
    return HwconfigError(f"bad {f'tool.hwconfig.{key}'.rstrip('.')} ({ORIGIN}): {problem}.", *hints)


def _expect(value: Any, kind: type, key: str) -> Any:
    if not isinstance(value, kind):
        raise bad_option(key, f"it is {quoted(value)}, and must be {_KINDS[kind]}")
    return value


def _table(value: Any, key: str, known: Sequence[str] | None = None) -> dict[str, Any]:
    for name in _expect(value, dict, key):
        if known is not None:
            _one_of(name, known, key, "key")
    return dict(value)


def _one_of(value: Any, known: Sequence[str], key: str, what: str) -> str:
    if _expect(value, str, key) not in known:
        problem = f"{quoted(value)} is not a known {what}"
        raise bad_option(key, problem, suggest(value, known), f"Choose from {', '.join(known)}.")
    return str(value)


def _optional(row: Mapping[str, Any], name: str, key: str) -> str | None:
    return _expect(row[name], str, f"{key}.{name}".lstrip(".")) if name in row else None


def _name(value: Any, key: str, pattern: str, what: str) -> str:
    if not re.fullmatch(pattern, _expect(value, str, key)) or keyword.iskeyword(value):
        raise bad_option(key, f"{quoted(value)} is not {what}")
    return str(value)


def _imports(value: Any, key: str) -> list[str]:
    what = "a top-level import name, such as sgl_kernel"
    return [_name(each, key, _IDENTIFIER, what) for each in _expect(value, list, key)]


def _detect(value: Any) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([*ALWAYS_DETECTED, *_imports(value, "detect")]))
    taken = set(CONSTANTS)
    for name in names:
        if has_name(name) in taken:
            raise bad_option("detect", f"{name} would define {has_name(name)} a second time")
        taken.add(has_name(name))
    return names


def _constant(name: str) -> str:
    return _name(name, "constants", "[A-Z][A-Z0-9_]*", "an upper-case name, such as USE_TMA")


def _op(name: str) -> str:
    if name == "for_arch":
        raise bad_option("dispatch", "for_arch is a function of _hwdispatch", "Rename the op.")
    return _name(name, "dispatch", "[A-Za-z][A-Za-z0-9_]*", "a name for a public function")


def _candidates(value: Any, key: str) -> tuple[Candidate, ...]:
    if not _expect(value, list, key):
        raise bad_option(key, "it lists no candidate", 'Add one: { use = "module:function" }.')
    found = []
    for index, each in enumerate(value):
        where = f"{key}[{index}]"
        row = _table(each, where, ["use", "when"])
        form = "of the form module:function"
        use = _name(row.get("use", ""), f"{where}.use", f"{_DOTTED}:{_DOTTED}", form)
        found.append(Candidate(use, _optional(row, "when", where)))
    return tuple(found)


def _extension(name: str, value: Any, custom: Mapping[str, Variant]) -> Extension:
    key = f'extensions."{name}"'
    if isinstance(value, dict) and any(isinstance(each, dict) for each in value.values()):
        raise bad_option(
            key, "a dotted name needs quotes", f'Write "{name}.{next(iter(value))}" = ...'
        )
    row = _table(value, key, ["when", "variants", "torch", "kind", "gpu", "self_dispatch"])
    variants = row.get("variants", False)
    if isinstance(variants, bool):
        variants = ["all"] if variants else []
    else:
        listed = _expect(variants, list, f"{key}.variants")
        variants = [_one_of(v, all_variants(custom), f"{key}.variants", "variant") for v in listed]
    torch = row.get("torch", False)
    torch_range = None
    if isinstance(torch, str):
        torch_range = torch
        torch = True
    kind = _one_of(row.get("kind", "module"), ["module", "library"], f"{key}.kind", "kind")
    gpu = _one_of(row.get("gpu", "required"), ["required", "optional"], f"{key}.gpu", "choice")
    return Extension(
        when=_optional(row, "when", key),
        variants=tuple(variants),
        torch=_expect(torch, bool, f"{key}.torch"),
        library=kind == "library",
        torch_range=torch_range,
        gpu_optional=gpu == "optional",
        self_dispatch=_expect(row.get("self_dispatch", False), bool, f"{key}.self_dispatch"),
    )


def _variants(rows: Mapping[str, Any]) -> dict[str, Variant]:
    found: dict[str, Variant] = {}
    for name, value in rows.items():
        key = f"variants.{name}"
        _name(name, "variants", "[a-z][a-z0-9_]*", "a lower-case name, such as avx_vnni")
        if name in ("all", "native", *all_variants(found)):
            raise bad_option(key, "that name is taken", "Choose another.")
        row = _table(value, key, ["extends", "features", "defines"])
        extends = _one_of(row.get("extends", ""), all_variants(found), f"{key}.extends", "variant")
        archs = [arch for arch in CPU_ARCHS.values() if extends in ladder(arch.name, found)]
        known = [feature for arch in archs for feature in arch.features]
        listed = _expect(row.get("features", []), list, f"{key}.features")
        features = frozenset(_one_of(f, known, f"{key}.features", "feature") for f in listed)
        if not any(features <= arch.features.keys() for arch in archs):
            raise bad_option(f"{key}.features", "they belong to different CPU archs")
        defines = tuple(
            _name(each, f"{key}.defines", rf"{_IDENTIFIER}(=[\w.+-]*)?", "NAME or NAME=value")
            for each in _expect(row.get("defines", []), list, f"{key}.defines")
        )
        found[name] = Variant(extends, features, defines)
    return found


def _math(value: Any) -> tuple[str, ...]:
    known = list(MATH_FUNCTIONS)
    if isinstance(value, bool):
        return tuple(known) if value else ()
    listed = _expect(value, list, "triton.math")
    return tuple(sorted({_one_of(each, known, "triton.math", "function") for each in listed}))


def read_templates(document: Mapping[str, Any], project: Path, package: str) -> Iterator[Template]:
    folder = PurePosixPath(*package.split("."))
    taken = set(layout.GENERATED)
    for source, value in _table(_options(document).get("templates", {}), "templates").items():
        key = f'templates."{source}"'
        output = PurePosixPath(_expect(value, str, key))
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
