"""Finds the missing libraries and symbols that would keep an installed ELF file from loading."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from ..binaries.formats import open_binary
from ..binaries.linking import VERSIONED_LIBRARIES, Symbols, read_symbols
from ..errors import HwconfigError
from ..runtime.fit.libraries import (
    DRIVER_LIBRARIES,
    LinkProblem,
    link_problems,
    links_of_file,
    loaded_libraries,
)

FOR_THIS_PYTHON = "Install it again, with this Python."

# The interpreter defines the first of these, and NVIDIA's driver the rest.
_PROVIDED_SYMBOL = re.compile(r"_?Py|cu[A-Z]|cuvid|nvml|Nv")


def _read_symbols(path: str) -> Symbols:
    with open(path, "rb") as file:
        return read_symbols(open_binary(file, "it"))


class Linker:
    def __init__(self, python: str, environ: Mapping[str, str], preloaded: Sequence[str]) -> None:
        """`preloaded` are libraries that a package loads first, so no other copy is used."""
        self._python = python
        environ = {**environ, "LD_PRELOAD": " ".join([environ.get("LD_PRELOAD", ""), *preloaded])}
        self._environ = environ
        self._real_path = cache(os.path.realpath)
        self._symbols_at = cache(_read_symbols)
        self._beyond = cache(self._undefined_by)  # many files load the same libraries

    def symbols(self, path: str | Path) -> Symbols:
        return self._symbols_at(self._real_path(str(path)))

    def problems(
        self, path: Path, preloadable: Sequence[str], own: Collection[str], preloads: bool
    ) -> list[LinkProblem]:
        """Finds the problems that the dynamic linker would have with a file.

        `preloadable` are folders whose libraries the file's package may load first, and `preloads`
        says that the package is known to do so. `own` are the real paths of the package's binaries.
        """
        found = self._problems(path, self._environ, (), own)
        if not found:
            return []
        # If a file finds its libraries unaided, its package has no reason to preload them.
        unset = {name: value for name, value in self._environ.items() if name != "LD_LIBRARY_PATH"}
        can_be_hidden = len(unset) < len(self._environ) and not preloads
        if can_be_hidden and not self._problems(path, unset, (), own):
            remedy = (
                "Remove that library's folder from LD_LIBRARY_PATH, where it hides a working copy."
            )
            return [each._replace(remedy=remedy) for each in found]
        return self._problems(path, self._environ, preloadable, own) if preloadable else found

    def _problems(
        self, path: Path, environ: Mapping[str, str], folders: Sequence[str], own: Collection[str]
    ) -> list[LinkProblem]:
        problems = link_problems(path, environ, folders, self._python)
        try:
            return problems or self._undefined_symbols(path, environ, folders, own)
        except (HwconfigError, OSError):
            return []  # a damaged file is reported by itself

    def _undefined_symbols(
        self, path: Path, environ: Mapping[str, str], folders: Sequence[str], own: Collection[str]
    ) -> list[LinkProblem]:
        """Checks only files that link to another package's library, which may have changed."""
        loaded = loaded_libraries(path, environ, folders, self._python)
        foreign = {
            name: file
            for name, file in loaded.items()
            if file and not name.startswith(VERSIONED_LIBRARIES)
            if self._real_path(file) not in own
        }
        for user in [str(path), *filter(None, loaded.values())] if foreign else []:
            links = links_of_file(user)
            needed = links.needed if links else ()
            suspects = [foreign[name] for name in needed if name in foreign]
            if not suspects or not loaded.keys() >= set(needed):
                continue  # the needs of a library that is loaded first are not followed
            direct = tuple(filter(None, map(loaded.get, needed)))
            lacking = self._beyond(self._real_path(user), tuple(map(self._real_path, direct)))
            lacking = lacking and self._lacking(lacking, loaded, environ, own)
            if lacking:
                files = ", ".join(map(os.path.normpath, suspects))
                reason = (
                    f"{os.path.normpath(user)} needs the symbol {min(lacking)}, which is not in the"
                    f" libraries that are found: {files}"
                )
                remedy = "Install the version of that library that it was built for."
                return [LinkProblem(reason, remedy)]
        return []

    def _undefined_by(self, user: str, libraries: tuple[str, ...]) -> frozenset[str]:
        """The symbols that a file needs, and that these libraries do not define."""
        undefined = self.symbols(user).undefined
        wanted = frozenset(name for name in undefined if not _PROVIDED_SYMBOL.match(name))
        for library in libraries:
            wanted -= self.symbols(library).defined
        return wanted

    def _lacking(
        self,
        wanted: frozenset[str],
        loaded: Mapping[str, str | None],
        environ: Mapping[str, str],
        own: Collection[str],
    ) -> frozenset[str]:
        """Returns nothing if a library that might define the symbols cannot be found or read."""
        queue = [*loaded.items(), *self._in_interpreter.items()]
        seen = {name for name, _ in queue}
        for _, file in queue:
            if file and wanted:
                wanted -= self.symbols(file).defined
        for name, file in queue if wanted else []:
            if name.startswith(DRIVER_LIBRARIES):
                continue
            if not (file and self.symbols(file).defined):
                return frozenset()
            wanted -= self.symbols(file).defined
            further = loaded_libraries(file, environ, (), self._python)
            queue += [each for each in further.items() if each[0] not in seen]
            seen.update(further)
        for file in own if wanted else []:  # its package may load any of them with RTLD_GLOBAL
            wanted -= self.symbols(file).defined
        return wanted

    @cached_property
    def _in_interpreter(self) -> dict[str, str | None]:
        python = os.path.realpath(self._python)
        return {"python": python, **loaded_libraries(python, self._environ, (), python)}
