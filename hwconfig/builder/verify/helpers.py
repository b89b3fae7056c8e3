"""Ships helper libraries: the shared libraries that an extension's build leaves beside it.

Every variant's build produces its own copy, under the same name. The lowest variant's copy keeps
that name, so that code which opens it by name is safe on any CPU. The other copies are renamed
within the same folder. No RPATH has to change, and no search order can pick the wrong copy.

Each copy keeps its soname. A file that asks for the old name therefore gets the copy that is
already loaded, and does not need a copy for each variant itself.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...errors import HwconfigError
from ...plan.model import Plan
from ...project.layout import in_package
from ..finished import Finished
from .binary import BinaryFile, libraries_among


@dataclass
class VariantHelpers:
    files: dict[str, BinaryFile] = field(default_factory=dict)  # by path below the site folder
    renames: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class HelperLibraries:
    def __init__(self, plan: Plan, finished: Finished) -> None:
        self._finished = finished
        self._features: dict[tuple[str, str], tuple[str, ...]] = {}
        for name, built in finished.extensions.items():
            for binary in plan.compiled.extensions[name].binaries:
                if binary.variant in built:
                    self._features[name, binary.variant] = binary.features
        self._ranks = sorted(set(self._features.values()), key=lambda each: (len(each), each))
        # Each shipped path, with the path that the build gave it.
        self._origins: dict[str, str] = {}
        self._shipped: dict[str, BinaryFile] = {}
        for name, variant in sorted(self._features, key=lambda key: self._rank(*key)):
            for path, library in self._built(name, variant).items():
                self._ship(path, origin=path, binary=library)
        self._own = [self._own_copies(rank) for rank in range(len(self._ranks))]

    def for_variant(self, name: str, variant: str) -> VariantHelpers:
        built = self._built(name, variant)
        _, _, linked = self._group(name, variant)
        different = self._different(built)
        rank = self._rank(name, variant)
        result = VariantHelpers()
        for file in self._own[rank].intersection(map(posixpath.basename, linked)):
            result.renames[file] = _numbered(file, rank)

        for path, binary in built.items():
            folder, file = posixpath.split(path)
            if path in linked and file in result.renames:
                own = posixpath.join(folder, result.renames[file])
                renamed = BinaryFile(source=binary.source, label=path, renames=result.renames)
                result.files[own] = self._ship(own, origin=path, binary=renamed)
            elif path not in different:
                result.files[path] = self._shipped[path]
            elif not any(binary.is_copy_of(built[each]) for each in linked):
                result.notes.append(
                    f"{path} differs by variant, but only the lowest variant's ships: to get its"
                    f" own, each variant of {name} must be an ELF file that links to it"
                )
        return result

    def _different(self, built: Mapping[str, BinaryFile]) -> set[str]:
        return {path for path in built if not built[path].is_copy_of(self._shipped[path])}

    def _group(self, name: str, variant: str) -> tuple[str, dict[str, BinaryFile], list[str]]:
        """The file that is loaded first, it and all its helpers, and those that it brings in."""
        each = self._finished.extensions[name][variant]
        first = in_package(name.rpartition(".")[0], each.linked_as or each.path.name)
        built = self._built(name, variant)
        binaries = {first: BinaryFile(source=each.path, label=name), **built}
        # A link is renamed by its name, so every file of that name must be renamed with it.
        loaded = libraries_among(binaries).linked(first)
        needed = {each.linked_as, *(n for path in loaded for n in binaries[path].links.needed)}
        return first, binaries, [path for path in built if posixpath.basename(path) in needed]

    def _own_copies(self, rank: int) -> set[str]:
        """The names of the libraries that need a separate copy for the variants of this rank."""
        own: set[str] = set()
        links = set()  # where a library would load the lowest variant's copy of another
        for key in self._features:
            if self._rank(*key) != rank:
                continue
            first, binaries, linked = self._group(*key)
            own.update(map(posixpath.basename, self._different({p: binaries[p] for p in linked})))
            loaded = set()
            for user, needed, library in libraries_among(binaries).walk(first):
                if library and user in linked and needed not in loaded:
                    links.add((posixpath.basename(user), needed))
                if library:
                    loaded.add(binaries[library].links.soname)
        while more := {user for user, needed in links if needed in own} - own:
            own |= more
        return own

    def _rank(self, name: str, variant: str) -> int:
        return self._ranks.index(self._features[name, variant])

    def _built(self, name: str, variant: str) -> dict[str, BinaryFile]:
        folder = name.rpartition(".")[0]
        found = {}
        for relative, source in sorted(self._finished.extensions[name][variant].helpers.items()):
            if source.is_file():  # a link may lead nowhere
                path = posixpath.normpath(in_package(folder, relative))
                found[path] = BinaryFile(source=source, label=path)
        return found

    def _ship(self, path: str, origin: str, binary: BinaryFile) -> BinaryFile:
        """Keeps the first file for each path. Extensions that are built alike share that file."""
        if self._origins.setdefault(path, origin) != origin:
            raise HwconfigError(
                f"cannot give each variant its own {origin}: its copy would be called {path},"
                f" and so would {self._origins[path]}.",
                "Start the name of each with lib.",
            )
        return self._shipped.setdefault(path, binary)


def _numbered(file: str, rank: int) -> str:
    """Renames libmath.so to v01math.so, which has the same length."""
    return f"v{rank:02}{file[3:]}"
