"""What the names in a project's rules stand for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from ..data.constants import CONSTANTS, Measure
from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.gpu import AMD_FEATURES, DTYPES, GPU_FEATURES
from ..data.product_families import GENERATIONS
from ..data.vendors import VENDORS
from ..errors import suggest
from ..runtime.fit.measures import MEASURED_TERMS
from ..target.archs import known_archs
from ..target.variants import Variant, all_variants
from . import syntax
from .syntax import RuleError, Term
from .values import Case

VENDOR_ALIASES = {"cuda": "nvidia", "rocm": "amd"}

#: What a term can start with, before a dot.
PREFIXES = ("built", "cpu", "gpu", "runs")

#: The terms for the toolkits, with the constant that each stands for.
TOOLKITS = {"nvcc": "NVCC_VERSION", "hipcc": "HIPCC_VERSION"}

#: What follows gpu. in the term for each data type.
DTYPE_TERMS = {f"dtype.{dtype}": dtype for dtype in DTYPES}

#: How a rule reads a comparison with each term that takes one.
_MEASURES = {term: Measure(row[2]) for term, row in MEASURED_TERMS.items() if row[2]}
_MEASURED_ON_GPU = [term.removeprefix("gpu.") for term in _MEASURES if term.startswith("gpu.")]

#: What can follow gpu., besides an AMD arch.
GPU_NAMES = frozenset(
    [*_MEASURED_ON_GPU, *VENDOR_ALIASES, *VENDORS, *GPU_FEATURES, *AMD_FEATURES, *DTYPE_TERMS]
)
_AMD_ARCH = re.compile("gfx[0-9a-f]{3,4}")


class Kind(str, Enum):
    OWN = "own"  # an author's constant with a rule
    VALUE = "value"  # an author's constant with cases
    PROBE = "probe"  # an author's constant that a function gives
    BUILTIN = "builtin"
    PACKAGE = "package"
    BUILT = "built"
    RUNS = "runs"
    HAS = "has"
    CPU = "cpu"
    GPU = "gpu"


@dataclass(frozen=True)
class Reference:
    kind: Kind
    name: str
    compare: Measure | None = None  # how a specifier after it is read; None if it takes none

    @property
    def term(self) -> str:
        """A built-in constant's or a gpu.* term's name, as MEASURED_TERMS spells it."""
        return f"gpu.{self.name}" if self.kind is Kind.GPU else self.name


class StatedRule(NamedTuple):
    key: str  # where it stands, below tool.hwconfig
    text: str
    within: str | None = None  # the constant that it defines


class ExtensionOptions(Protocol):
    @property
    def when(self) -> str | None: ...

    @property
    def vendors(self) -> frozenset[str] | None: ...


class Project(Protocol):
    """What rules can refer to in a project. A Spec is one."""

    @property
    def constants(self) -> Mapping[str, str]: ...

    @property
    def values(self) -> Mapping[str, Sequence[Case]]: ...

    @property
    def probes(self) -> Mapping[str, str]: ...

    @property
    def own_constants(self) -> Mapping[str, str]: ...

    @property
    def extensions(self) -> Mapping[str, ExtensionOptions]: ...

    @property
    def variants(self) -> Mapping[str, Variant]: ...

    @property
    def detected(self) -> Collection[str]: ...

    @property
    def presence_constants(self) -> Mapping[str, str]: ...

    @property
    def measures(self) -> Mapping[str, Measure | None]: ...

    def extension_named(self, name: str) -> str | None: ...

    def rules(self) -> Iterator[StatedRule]: ...


def reference(term: Term, spec: Project, within: str | None = None) -> Reference:
    """Within an author's constant, its own name means the built-in one that it shadows."""
    name = term.name
    if name != within and name in spec.own_constants:
        return own_reference(name, spec)
    if name in spec.detected:
        return Reference(Kind.PACKAGE, name, Measure.VERSION)
    if name in spec.presence_constants:
        return Reference(Kind.PACKAGE, spec.presence_constants[name])
    builtin = TOOLKITS.get(name, name)
    if builtin in CONSTANTS:
        if CONSTANTS[builtin].result:
            problem = f"{name} is worked out from the rules, so no rule can use it"
            raise RuleError(problem, term.position)
        return Reference(Kind.BUILTIN, builtin, _MEASURES.get(builtin))
    found = _prefixed(name, spec)
    if found:
        return found
    if name == within:
        raise RuleError(f"{name} depends on itself", term.position)
    raise RuleError(f"{name} is not a known name", term.position, _hint(name, spec))


def own_reference(name: str, spec: Project) -> Reference:
    """An author's constant, of any kind."""
    if name in spec.probes:
        return Reference(Kind.PROBE, name, Measure.ANY)
    if name in spec.values:
        return Reference(Kind.VALUE, name, spec.measures[name])
    return Reference(Kind.OWN, name)


def references(text: str | None, spec: Project, within: str | None = None) -> list[Reference]:
    if not text:
        return []
    return [reference(term, spec, within) for term in syntax.terms(syntax.parse(text))]


def all_references(spec: Project) -> set[Reference]:
    found: set[Reference] = set()
    for rule in spec.rules():
        found.update(references(rule.text, spec, rule.within))
    return found


def toolkits_named(spec: Project) -> set[str]:
    """The vendors whose compiler a rule asks about."""
    used = {each.name for each in all_references(spec) if each.kind is Kind.BUILTIN}
    vendors = set()
    if TOOLKITS["nvcc"] in used:
        vendors.add("nvidia")
    if TOOLKITS["hipcc"] in used:
        vendors.add("amd")
    return vendors


def direct_references(used: Reference, spec: Project) -> list[Reference]:
    """What the definition of a constant or an extension refers to."""
    if used.kind is Kind.OWN:
        return references(spec.constants[used.name], spec, used.name)
    if used.kind is Kind.BUILT:
        return references(spec.extensions[used.name].when, spec)
    found = []
    if used.kind is Kind.VALUE:
        for case in spec.values[used.name]:
            found += references(case.when, spec, used.name)
    return found


def _prefixed(name: str, spec: Project) -> Reference | None:
    prefix, _, rest = name.partition(".")
    if prefix == "built" and (extension := spec.extension_named(rest)):
        return Reference(Kind.BUILT, extension)
    if prefix == "runs" and rest in spec.detected:
        return Reference(Kind.RUNS, rest)
    is_path = all(map(str.isidentifier, rest.split(".")))
    if prefix == "has" and is_path and rest.partition(".")[0] in spec.detected:
        return Reference(Kind.HAS, rest)
    if prefix == "cpu" and (known := _cpu_name(rest, spec)):
        return Reference(Kind.CPU, known)
    if prefix == "gpu" and (rest in GPU_NAMES or _AMD_ARCH.fullmatch(rest)):
        return Reference(Kind.GPU, VENDOR_ALIASES.get(rest, rest), _MEASURES.get(name))
    return None


def _cpu_name(name: str, spec: Project) -> str | None:
    """The name of the arch, the feature or the variant, as our tables spell it."""
    if cpu_arch(name).name in CPU_ARCHS:
        return cpu_arch(name).name
    if any(name in arch.known for arch in CPU_ARCHS.values()):
        return name
    for arch in CPU_ARCHS.values():
        if feature := arch.spelling(name):
            return feature
    if name in all_variants(spec.variants):
        return name
    return None


def _hint(name: str, spec: Project) -> str:
    if name.startswith("gpu.") and (term := _gpu_term_for(name.removeprefix("gpu."))):
        return f"Write {term}."
    known = [*spec.own_constants, *spec.detected, *spec.presence_constants]
    known += [*CONSTANTS, *TOOLKITS]
    known += [f"built.{each}" for each in spec.extensions]
    known += [f"gpu.{each}" for each in GPU_NAMES]
    for arch in CPU_ARCHS.values():
        known += [f"cpu.{each}" for each in (arch.name, *arch.known)]
    nearest = suggest(name, known)
    if name.startswith("built."):
        return f"{nearest} List the extension under [tool.hwconfig.extensions].".strip()
    if name.startswith("runs."):
        return "After runs. comes an import name, such as runs.flash_attn."
    if name.startswith("has."):
        return "After has. comes a module or an attribute, such as has.triton.language.gather."
    if name.partition(".")[0] not in PREFIXES and not name.isupper():
        if "." in name:
            advice = f"For an attribute, write has.{name}. If it is a module, add it to `detect`."
            return f"{nearest} {advice}".strip()
        return f"{nearest} If it is a package, add it to `detect`.".strip()
    kinds = "a detected package, a constant, built.*, runs.*, has.*, cpu.* or gpu.*"
    return nearest or f"A term is {kinds}."


def _gpu_term_for(word: str) -> str:
    """The term for what people try after gpu.: a device type, a generation or a model."""
    for vendor, row in VENDORS.items():
        if row.device == word and word != "cpu":
            return f"gpu.{vendor}"
    for generation, listed in GENERATIONS.items():
        if re.fullmatch(generation, word):
            members = listed.split()
            return " or ".join(dict.fromkeys(_term_for_arch(each, members) for each in members))
    if match := re.fullmatch("sm_?([0-9]{1,2})([0-9])[af]?", word):
        return f"gpu.sm=={match[1]}.{match[2]}"
    if re.fullmatch("([abhltv]|g[bh]|rtx)[0-9]{1,4}[a-z]?", word):
        return f'gpu.name=="*{word.upper()}*"'
    return ""


def _term_for_arch(arch: str, generation: list[str]) -> str:
    """It takes in the arch's whole major version, if all of that is of one generation."""
    major, minor = arch[3:-1], arch[-1]
    siblings = {each for each in known_archs() if each[3:-1] == major}
    return f"gpu.sm=={major}.{'*' if siblings.issubset(generation) else minor}"
