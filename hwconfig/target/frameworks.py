"""What is known of the installed torch and Triton. Profiles and records store it."""

from __future__ import annotations

from dataclasses import dataclass, field

from .codec import LOCAL


@dataclass(frozen=True)
class Torch:
    version: str
    cuda: str | None = None
    hip: str | None = None
    xpu: bool = False
    cxx11_abi: bool | None = None
    cxx_standard: int | None = None
    folder: str = field(default="", compare=False, metadata=LOCAL)


@dataclass(frozen=True)
class Triton:
    version: str
    backends: frozenset[str] = frozenset()
    apis: frozenset[str] = frozenset()  # keys of TRITON_APIS
    math: dict[str, frozenset[str]] = field(default_factory=dict)  # module: our names that it has
    archs: frozenset[str] | None = None  # what its ptxas knows; None: it could not be asked
    digest: str = ""
