"""What the names in a project's rules stand for, and checking that each stands for something."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..data.constants import CONSTANTS
from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import GPU_FEATURES
from ..data.vendors import VENDORS
from ..errors import HwconfigError, point_at, suggest
from ..project.spec import Spec, has_name
from ..target.variants import all_variants
from . import syntax, versions
from .syntax import RuleError, Term

VENDOR_ALIASES = {"cuda": "nvidia", "rocm": "amd"}
MAX_CHAIN = 50

_MEASURES = {"sm": "sm", "driver": "cuda", "smem": "bytes"}


@dataclass(frozen=True)
class Reference:
    kind: str  # own, builtin, package, built, cpu or gpu
    name: str
    compare: str | None = None  # how a specifier after it is spelled; None if it takes none


def reference(term: Term, spec: Spec, within: str | None = None) -> Reference:
    """Within an author's constant, its own name means the built-in one that it shadows."""
    name = term.name
    prefix, dot, rest = name.partition(".")
    if name in spec.constants and name != within:
        return Reference("own", name)
    if name in spec.detect:
        return Reference("package", name, "version")
    if package := next((each for each in spec.detect if has_name(each) == name), None):
        return Reference("package", package)
    if row := CONSTANTS.get(name):
        if row.result:
            raise RuleError(
                f"{name} is worked out from the rules, so none can use it", term.position
            )
        return Reference("builtin", name, row.compare)
    if dot and prefix == "built" and (extension := spec.extension_named(rest)):
        return Reference("built", extension)
    if dot and prefix == "cpu" and (known := _cpu_name(rest, spec)):
        return Reference("cpu", known)
    if dot and prefix == "gpu" and (rest in _gpu_names() or re.fullmatch("gfx[0-9a-f]{3,4}", rest)):
        return Reference("gpu", VENDOR_ALIASES.get(rest, rest), _MEASURES.get(rest))
    if name == within:
        raise RuleError(f"{name} depends on itself", term.position)
    raise RuleError(f"{name} is not a known name", term.position, _hint(name, spec))


def _gpu_names() -> list[str]:
    return [*_MEASURES, *VENDOR_ALIASES, *GPU_FEATURES, *VENDORS]


def _cpu_name(name: str, spec: Spec) -> str | None:
    if cpu_arch(name).name in CPU_ARCHS:
        return cpu_arch(name).name
    if any(name in arch.known for arch in CPU_ARCHS.values()):
        return name
    by_flag = next(filter(None, (arch.spelling(name) for arch in CPU_ARCHS.values())), None)
    return by_flag or (name if name in all_variants(spec.variants) else None)


def _hint(name: str, spec: Spec) -> str:
    known = [*spec.constants, *spec.detect, *map(has_name, spec.detect), *CONSTANTS]
    known += [f"built.{each}" for each in spec.extensions]
    known += [f"gpu.{each}" for each in _gpu_names()]
    known += [f"cpu.{each}" for arch in CPU_ARCHS.values() for each in (arch.name, *arch.known)]
    nearest = suggest(name, known)
    if name.startswith("built."):
        return f"{nearest} List the extension under [tool.hwconfig.extensions].".strip()
    if "." not in name and not name.isupper():
        return f"{nearest} If it is a package, add it to `detect`.".strip()
    return nearest or "A term is a detected package, a constant, built.*, cpu.* or gpu.*."


def _owner(key: str) -> str | None:
    return key.removeprefix("constants.") if key.startswith("constants.") else None


def validate(spec: Spec, origin: str) -> None:
    for key, text in spec.rules():
        try:
            for term in syntax.terms(syntax.parse(text)):
                _validate_term(term, reference(term, spec, _owner(key)))
        except RuleError as error:
            raise HwconfigError(
                f"bad rule in tool.hwconfig.{key} ({origin}): {error}.",
                *point_at(text, error.position),
                error.hint,
            ) from None
    depths: dict[Reference, int] = {}
    for name in spec.constants:
        _depth(Reference("own", name), spec, [], depths, origin)
    for name in spec.extensions:
        _depth(Reference("built", name), spec, [], depths, origin)


def _validate_term(term: Term, found: Reference) -> None:
    if found.compare is None and term.comparisons:
        raise RuleError(f"{term.name} takes no comparison", term.comparisons[0].position)
    if found.kind == "gpu" and found.compare and not term.comparisons:
        raise RuleError(
            f"{term.name} needs a comparison, such as >=", term.position + len(term.name)
        )
    for comparison in term.comparisons:
        versions.bound(comparison, found.compare or "")


def _direct(used: Reference, spec: Spec) -> list[Reference]:
    if used.kind == "own":
        return references(spec.constants[used.name], spec, used.name)
    return references(spec.extensions[used.name].when, spec) if used.kind == "built" else []


def _depth(
    used: Reference, spec: Spec, path: list[Reference], known: dict[Reference, int], origin: str
) -> int:
    if used in path:
        circle = " -> ".join(each.name for each in [*path[path.index(used) :], used])
        raise HwconfigError(
            f"rules in tool.hwconfig ({origin}) depend on each other: {circle}.",
            "Break the circle.",
        )
    if used not in known and len(path) <= MAX_CHAIN:
        below = [_depth(each, spec, [*path, used], known, origin) for each in _direct(used, spec)]
        known[used] = 1 + max(below, default=0)
    if known.get(used, len(path)) > MAX_CHAIN:
        raise HwconfigError(
            f"constants in tool.hwconfig ({origin}) use each other more than {MAX_CHAIN} deep.",
            "Flatten them.",
        )
    return known[used]


def references(text: str | None, spec: Spec, within: str | None = None) -> list[Reference]:
    return [reference(t, spec, within) for t in syntax.terms(syntax.parse(text))] if text else []


def reach(start: Iterable[Reference], spec: Spec) -> set[Reference]:
    """These meanings, and all that they use in turn."""
    found, queue = set(), list(start)
    while queue:
        if (used := queue.pop()) not in found:
            found.add(used)
            queue += _direct(used, spec)
    return found


def all_references(spec: Spec) -> set[Reference]:
    return {used for key, text in spec.rules() for used in references(text, spec, _owner(key))}


def involves(hardware: str, start: Iterable[Reference], spec: Spec) -> bool:
    """Whether any of these depends on the "cpu" or on the "gpu"."""
    return any(
        used.kind == hardware
        or (used.kind == "builtin" and getattr(CONSTANTS[used.name], hardware))
        or (used.kind == "built" and hardware == "gpu" and spec.extensions[used.name].vendors)
        for used in reach(start, spec)
    )
