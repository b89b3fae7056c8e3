"""Decides which builds the extensions need, and finds each extension in the resulting wheels."""

from __future__ import annotations

import posixpath
from collections.abc import Collection
from functools import cached_property
from itertools import combinations

from hwconfig.audit.files import module_name
from hwconfig.builder.finished import BuiltVariant, binary_pattern, is_binary
from hwconfig.builder.verify.binary import BinaryFile, libraries_among
from hwconfig.builder.wheels import Wheel
from hwconfig.data.cpu import cpu_arch
from hwconfig.errors import HwconfigError, suggest
from hwconfig.plan.model import Binary, Plan
from hwconfig.verdicts.cpu_code import first_few


def builds_needed(plan: Plan) -> list[Binary]:
    """Lists the builds, highest variant first. Extensions share builds where they can."""
    variants, plain = set[Binary](), set[Binary]()
    for name, build in plan.compiled.extensions.items():
        (variants if plan.spec.extensions[name].variants else plain).update(build.binaries)
    needed = variants | {each for each in plain if not _within(each, variants)}
    by_name = {each.variant: each for each in sorted(needed, key=_richness, reverse=True)}
    return list(by_name.values())


def build_for(binary: Binary, builds: list[Binary]) -> Binary:
    """Picks a build that this binary's loader allows: the one of its name, or else the highest."""
    admitted = _within(binary, set(builds))
    return max(admitted, key=lambda each: (each.variant == binary.variant, _richness(each)))


def editable_build(plan: Plan) -> Binary:
    """Picks a build that the target is sure to run, since an editable install has no loader."""
    table, builds = cpu_arch(plan.target.cpu.arch), builds_needed(plan)
    usable = table.usable(plan.target.cpu.features or frozenset())
    sure = {name for name in usable if not table.features[name].permit}  # only loaders ask for AMX
    return next((each for each in builds if sure.issuperset(each.features)), builds[-1])


def _within(binary: Binary, others: set[Binary]) -> list[Binary]:
    return [each for each in others if set(each.features) <= set(binary.features)]


def _richness(binary: Binary) -> tuple[int, str, tuple[str, ...]]:
    return len(binary.features), binary.variant, binary.flags


class Binaries:
    """The binaries of one wheel, by their paths in it."""

    def __init__(self, wheel: Wheel, label: str) -> None:
        self._label = label
        self.files = {
            path: BinaryFile(source=file, label=path)
            for path, file in wheel.files().items()
            if is_binary(file)
        }
        self._libraries = libraries_among(self.files)

    def paths_of(self, extension: str) -> list[str]:
        """An extension's paths: the plain name first, and then names such as libx.so.1."""
        pattern = binary_pattern(extension.replace(".", "/"), with_versions=True)
        return sorted(filter(pattern.fullmatch, self.files), key=lambda path: (len(path), path))

    def built(self, extension: str, is_library: bool) -> BuiltVariant:
        paths = self.paths_of(extension)
        if not paths:
            names = sorted({module_name(path) for path in self.files})
            raise HwconfigError(
                f"the wheel of {self._label} has no binary of {extension}, which is listed in"
                " tool.hwconfig.extensions.",
                suggest(extension, names),
                f"It has {first_few(names)}." if names else "It has no binaries.",
            )
        folder = posixpath.dirname(paths[0])
        linked = self._libraries.linked(paths[0])[1:]
        needed = [path for path in paths if is_library and path in self._needed]
        helpers = {
            posixpath.relpath(path, folder or "."): self.files[path].source
            for path in [*needed[:1], *linked]
        }
        linked_as = posixpath.basename(needed[0]) if needed else ""
        return BuiltVariant(self.files[paths[0]].source, helpers, linked_as)

    def linked(self, extension: str) -> list[str]:
        return self._libraries.linked(*self.paths_of(extension)[:1])

    def has_gpu_code(self, paths: list[str]) -> bool:
        found = (self.files[path].gpu_code for path in paths)
        return any(each is None or each.code or each.unexamined for each in found)

    def modules(self) -> list[str]:
        """The names of its Python extension modules."""
        names = {module_name(path): binary for path, binary in self.files.items()}
        return [
            name
            for name, binary in names.items()
            if all(map(str.isidentifier, name.split(".")))
            if f"PyInit_{name.rpartition('.')[2]}" in binary.symbols.defined
        ]

    def differs_in(self, other: Binaries, path: str) -> bool:
        return path in other.files and not self.files[path].is_copy_of(other.files[path])

    def differing(self, other: Binaries) -> list[str]:
        """The binaries that differ between two wheels, and that nothing links to under any name."""
        linked = [self.files[path] for path in self._needed]
        return [
            path
            for path, binary in self.files.items()
            if self.differs_in(other, path)
            if not any(map(binary.is_copy_of, linked))
        ]

    @cached_property
    def _needed(self) -> set[str]:
        return {each for path in self.files for each in self._libraries.linked(path)[1:]}


def check_groups(plan: Plan, lowest: Binaries, builds: Collection[Binaries]) -> None:
    """Raises if a process could load two variants of one library."""
    varying = {
        path for path in lowest.files if any(lowest.differs_in(each, path) for each in builds)
    }
    # A module that is not listed comes from the lowest build.
    features = {name: [builds_needed(plan)[-1].features] for name in lowest.modules()}
    for name, build in plan.compiled.extensions.items():
        features[name] = [binary.features for binary in build.binaries]
    loaded = {
        name: varying.intersection([*lowest.paths_of(name), *lowest.linked(name)])
        for name in sorted(features)
        if features[name]
    }
    for first, second in combinations(loaded, 2):
        shared = loaded[first] & loaded[second]
        if shared and features[first] != features[second]:
            raise HwconfigError(
                f"{first} and {second} load the same library ({min(shared)}), and are built for"
                " different variants.",
                "List both in tool.hwconfig.extensions, with the same `variants`.",
            )
