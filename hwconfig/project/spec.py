"""The Spec: what an author asks for in [tool.hwconfig], with what the project declares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..target.codec import ADDED
from ..target.variants import Variant

ALWAYS_DETECTED = ("torch", "triton")
GPU_SOURCES = {".cu": "nvidia", ".hip": "amd"}


@dataclass(frozen=True)
class Candidate:
    use: str  # module:function
    when: str | None = None

    @property
    def module(self) -> str:
        return self.use.partition(":")[0]


@dataclass(frozen=True)
class Extension:
    when: str | None = None
    variants: tuple[str, ...] = ()  # ("all",) for every variant of the ladder
    torch: bool = False
    # The GPU vendors that it has sources for; None if its sources are not in view.
    vendors: frozenset[str] | None = None
    library: bool = field(default=False, metadata=ADDED)  # it has no PyInit function
    # For torch's stable ABI: the versions that it accepts, such as ">=2.10".
    torch_range: str | None = field(default=None, metadata=ADDED)
    gpu_optional: bool = field(default=False, metadata=ADDED)  # built without a GPU too
    self_dispatch: bool = field(default=False, metadata=ADDED)  # it asks the CPU by itself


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

    def rules(self) -> Iterator[tuple[str, str]]:
        """Every rule, with the key that it stands under."""
        if self.requires is not None:
            yield "requires", self.requires
        for name, rule in self.constants.items():
            yield f"constants.{name}", rule
        for op, candidates in self.dispatch.items():
            for index, candidate in enumerate(candidates):
                if candidate.when is not None:
                    yield f"dispatch.{op}[{index}].when", candidate.when
        for name, extension in self.extensions.items():
            if extension.when is not None:
                yield f'extensions."{name}".when', extension.when

    def extension_named(self, name: str) -> str | None:
        """An extension's full name, given that or its name within the package."""
        return next((n for n in (name, f"{self.package}.{name}") if n in self.extensions), None)

    def extension_of(self, candidate: Candidate) -> str | None:
        """The extension that a candidate lives in."""
        module = f"{candidate.module}."
        return next((name for name in self.extensions if module.startswith(f"{name}.")), None)


def has_name(package: str) -> str:
    return f"HAS_{package.upper()}"
