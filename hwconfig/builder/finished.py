"""The binaries that a back end hands over after linking, and the result of verifying them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..plan.model import Build, Plan
from ..runtime.fit.elf import ELF_MAGIC


@dataclass(frozen=True)
class BuiltVariant:
    """One variant of an extension. Its files lie outside the folder that becomes the wheel."""

    path: Path  # under the name that a build without hwconfig would give it
    # The shared libraries that its build left with it, by their paths from the binary's folder.
    helpers: dict[str, Path] = field(default_factory=dict)
    linked_as: str = ""  # for a library that others link to: the helper that is a copy of it


@dataclass(frozen=True)
class Finished:
    # For each extension, its variants, best first; none if it is optional and failed to compile.
    # An extension that was built somewhere unexpected is left out.
    extensions: dict[str, dict[str, BuiltVariant]] = field(default_factory=dict)
    # All other files of the package, by their paths below the site folder. They are already in
    # place. Those that are binaries are verified.
    others: dict[str, Path] = field(default_factory=dict)
    cpu_check: Path | None = None  # the compiled _hwcpu, if `may_need_cpu_check` holds
    torch: str | None = None  # the version that `torch_users` were built against
    torch_users: frozenset[str] = frozenset()
    native_target: str | None = None  # a CMake target that was compiled with -march=native
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Verified:
    """The result of verifying a build. Paths are relative to the site folder."""

    builds: dict[str, Build]  # as they really turned out
    files: dict[str, bytes] = field(default_factory=dict)  # the binaries still to be written
    digests: dict[str, str] = field(default_factory=dict)  # of all binaries, by path
    names: dict[str, dict[str, str]] = field(default_factory=dict)  # as in Record.binaries
    cpu_check: str | None = None  # the path of _hwcpu, if it ships
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # for the person who runs the installer


def is_binary(path: Path) -> bool:
    if path.suffix in (".so", ".dylib", ".pyd", ".dll"):
        return True
    with path.open("rb") as file:
        return file.read(4) == ELF_MAGIC


def binary_pattern(stem: str, with_versions: bool) -> re.Pattern[str]:
    """Matches the names that a build without hwconfig gives a binary, perhaps also libx.so.1."""
    version = r"(\.\d+)*" if with_versions else ""
    return re.compile(rf"{re.escape(stem)}(\.[\w-]+)?{version}\.(so|pyd|dylib){version}")


def has_binaries(finished: Finished) -> bool:
    """Whether there is anything to verify."""
    return bool(finished.extensions) or any(map(is_binary, finished.others.values()))


def may_need_cpu_check(plan: Plan) -> bool:
    """Whether to compile _hwcpu. Verifying may add any of the target's features to a loader."""
    binaries = [each for build in plan.compiled.extensions.values() for each in build.binaries]
    if not binaries:
        return False
    return any(binary.features for binary in [plan.compiled.plain, *binaries])
