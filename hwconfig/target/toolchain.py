"""The Toolchain: what the building machine's compilers are and can do."""

from __future__ import annotations

from dataclasses import dataclass, field

from .codec import LOCAL


@dataclass(frozen=True)
class Compiler:
    kind: str  # gcc, clang or msvc
    version: str = ""
    arch: str = ""  # what it builds for
    rejected: frozenset[str] = frozenset()  # CPU features that it, or its assembler, cannot build
    tune: str | None = None
    command: tuple[str, ...] = field(default=(), compare=False, metadata=LOCAL)

    def __str__(self) -> str:
        return f"{self.kind} {self.version}".strip()


@dataclass(frozen=True)
class Nvcc:
    version: int  # 13000 is 13.0
    archs: frozenset[int]
    host: Compiler | None = None
    newest_host: int | None = None  # the newest major version of `host` that it accepts
    path: str = field(default="", compare=False, metadata=LOCAL)
    include: str = field(default="", compare=False, metadata=LOCAL)
    libraries: str = field(default="", compare=False, metadata=LOCAL)
    flags: tuple[str, ...] = field(default=(), compare=False, metadata=LOCAL)  # those in CUDACXX


@dataclass(frozen=True)
class Hipcc:
    version: int | None = None
    path: str = field(default="", compare=False, metadata=LOCAL)


@dataclass(frozen=True)
class Toolchain:
    cc: Compiler | None = None
    nvcc: Nvcc | None = None
    hipcc: Hipcc | None = None
    notes: tuple[str, ...] = ()  # only in older records; now in Compiled.notes
