"""The Spec: what an author asks for in [tool.hwconfig], with what the project declares."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from ..data.constants import Measure
from ..rules.names import StatedRule
from ..rules.syntax import RuleError, parse, terms
from ..rules.values import Case, describe_cases, measure_of, type_of
from ..target.codec import ADDED, LOCAL
from ..target.variants import Variant

ALWAYS_DETECTED = ("torch", "triton")
GPU_SOURCES = {".cu": "nvidia", ".hip": "amd"}


@dataclass(frozen=True)
class Candidate:
    use: str  # module:function, or a whole module
    when: str | None = None

    @property
    def module(self) -> str:
        return self.use.partition(":")[0]

    @property
    def attribute(self) -> str:
        """Empty if the candidate is a whole module."""
        return self.use.partition(":")[2]


@dataclass(frozen=True)
class Extension:
    when: str | None = None
    variants: tuple[str, ...] = ()  # ("all",) for every variant of the arch
    torch: bool = False
    # The GPU vendors that it has sources for; None if its sources are not known.
    vendors: frozenset[str] | None = None
    library: bool = field(default=False, metadata=ADDED)  # it has no PyInit function
    # For torch's stable ABI: the versions that it accepts, such as ">=2.10".
    torch_range: str | None = field(default=None, metadata=ADDED)
    gpu_optional: bool = field(default=False, metadata=ADDED)  # built without a GPU too
    self_dispatch: bool = field(default=False, metadata=ADDED)  # it asks the CPU by itself
    # It has options, but setup.py leaves it out of this build.
    undeclared: bool = field(default=False, metadata=ADDED)
    # For each pattern of source files, the rule that says for which archs they are compiled.
    sources: dict[str, str] = field(default_factory=dict, hash=False, metadata=ADDED)
    only_patterns: bool = field(default=False, metadata=ADDED)  # they match every GPU source

    def pattern_of(self, source: str) -> str | None:
        """The first pattern that matches the end of a source's path."""
        return next((each for each in self.sources if PurePath(source).match(each)), None)


@dataclass(frozen=True)
class Template:
    source: str
    output: str  # relative to the package's folder
    text: str


@dataclass(frozen=True)
class Spec:
    package: str | None = None
    detect: tuple[str, ...] = ALWAYS_DETECTED
    requires: str | None = None
    gpu: bool = True
    constants: dict[str, str] = field(default_factory=dict)
    dispatch: dict[str, tuple[Candidate, ...]] = field(default_factory=dict)
    extensions: dict[str, Extension] = field(default_factory=dict)
    variants: dict[str, Variant] = field(default_factory=dict)
    math: tuple[str, ...] = ()
    templates: tuple[Template, ...] = ()
    distributions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    name: str | None = None  # the project's distribution name
    dependencies: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # the requirements of all extras
    adaptive: bool = field(default=False, metadata=ADDED)
    # The GPU code of a portable build with no GPU stated, as an arch list.
    archs: str | None = field(default=None, metadata=ADDED)
    bundle: bool = field(default=False, metadata=ADDED)  # the sdist carries hwconfig
    # The author's constants with values. Those with a rule are in `constants`.
    values: dict[str, tuple[Case, ...]] = field(default_factory=dict, metadata=ADDED)
    # A backend other than hwconfig's builds the project, and may compile what is not in view.
    other_backend: bool = field(default=False, metadata=ADDED)
    # The back end that hwconfig's own runs, unless that is setuptools.
    backend: str | None = field(default=None, metadata=ADDED)
    # The -D options for CMake or Meson. Each takes the value of its first case that is true.
    defines: dict[str, tuple[Case, ...]] = field(default_factory=dict, metadata=ADDED)
    # The GPU vendors whose sources those turn on, unless an extension has gpu = "optional".
    define_vendors: frozenset[str] = field(default=frozenset(), metadata=ADDED)
    # The author's constants that a function gives, each with its module:function.
    probes: dict[str, str] = field(default_factory=dict, metadata=ADDED)
    # Where the package lies, so that its probes can be run; empty if that is not known.
    folder: str = field(default="", compare=False, metadata=LOCAL)

    @cached_property
    def detected(self) -> frozenset[str]:
        return frozenset(self.detect)

    @cached_property
    def presence_constants(self) -> dict[str, str]:
        """Each HAS_<NAME>, with the package that it is about."""
        return {has_name(package): package for package in self.detect}

    @cached_property
    def own_constants(self) -> dict[str, str]:
        """Each of the author's constants, of any kind, with its definition on one line."""
        definitions = dict(self.constants)
        for name, cases in self.values.items():
            definitions[name] = describe_cases(cases)
        for name, probe in self.probes.items():
            definitions[name] = f"the probe {probe}"
        return definitions

    @cached_property
    def measures(self) -> dict[str, Measure | None]:
        """How a rule compares each constant that has values."""
        return {name: measure_of(cases) for name, cases in self.values.items()}

    @cached_property
    def examined_modules(self) -> tuple[str, ...]:
        """The modules that runs.* terms ask about."""
        return self._named_after("runs.")

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        """The modules and attributes that has.* terms ask about."""
        found = self._named_after("has.")
        return tuple(each for each in found if f"has.{each}" not in self.detected)

    @property
    def has_questions(self) -> bool:
        """Whether its constants take a child process that imports something."""
        return bool(self.probes or self.attributes)

    def _named_after(self, prefix: str) -> tuple[str, ...]:
        found = []
        for rule in self.rules():
            with contextlib.suppress(RuleError):  # validation reports it
                for term in terms(parse(rule.text)):
                    if term.name.startswith(prefix):
                        found.append(term.name.removeprefix(prefix))
        return tuple(dict.fromkeys(found))

    def type_of(self, constant: str) -> str:
        """The type of one of the author's constants, for a stub."""
        if constant in self.values:
            return type_of(self.values[constant])
        return "Any" if constant in self.probes else "bool | None"

    def rules(self) -> Iterator[StatedRule]:
        if self.requires is not None:
            yield StatedRule("requires", self.requires)
        for name, rule in self.constants.items():
            yield StatedRule(f"constants.{name}", rule, within=name)
        for name, cases in self.values.items():
            for index, case in enumerate(cases):
                if case.when is not None:
                    yield StatedRule(f"constants.{name}[{index}].when", case.when, within=name)
        for op, candidates in self.dispatch.items():
            for index, candidate in enumerate(candidates):
                if candidate.when is not None:
                    yield StatedRule(f"dispatch.{op}[{index}].when", candidate.when)
        for name, extension in self.extensions.items():
            if extension.when is not None:
                yield StatedRule(f'extensions."{name}".when', extension.when)
            for pattern, rule in extension.sources.items():
                yield StatedRule(f'extensions."{name}".sources."{pattern}"', rule)
        for name, cases in self.defines.items():
            for case in cases:
                if case.when is not None:
                    yield StatedRule(f"defines.{name}", case.when)

    def extension_named(self, name: str) -> str | None:
        """An extension's full name, given that or its name within the package."""
        for full_name in (name, f"{self.package}.{name}"):
            if full_name in self.extensions:
                return full_name
        return None

    def extension_of(self, candidate: Candidate) -> str | None:
        """The extension that a candidate lives in."""
        module = candidate.module
        while module:
            if module in self.extensions:
                return module
            module = module.rpartition(".")[0]
        return None


def has_name(package: str) -> str:
    return "HAS_" + package.upper().replace(".", "_")
