"""Reads what an environment's binaries need, and checks that they link, without loading them.

A library counts as found if any installed package holds it, because a package can load it by path.
The exception is a library that another copy on LD_LIBRARY_PATH hides.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..binaries.exceptions import is_optional
from ..binaries.linking import PackageLibraries, read_constants
from ..binaries.parts import (
    Binary,
    arrange,
    is_named_as_extension,
    linked_files,
    runtime_vendors,
)
from ..probe.packages.distributions import Distribution, distributions, owner
from ..probe.packages.environment import Environment
from ..runtime.fit.elf import Links
from ..runtime.fit.libraries import LinkProblem, links_of_file, loaded_libraries
from ..target.module_needs import FileNeeds, ModuleNeeds
from .dlls import Dlls
from .essential import import_needs, with_essential_files
from .files import (
    LOOSE_GPU_CODE,
    binaries_under,
    is_for_windows,
    is_in_side_folder,
    read_file,
    recorded_binaries,
)
from .imports import Need
from .linker import FOR_THIS_PYTHON, Linker
from .torch_links import preloaded_by_torch, torch_link_problem

_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp(?=\w+-win))3([0-9]+)")
_PYTHON_DLL = re.compile(r"python3([0-9]+)t?\.dll")
_VENDORED_LIBRARY = re.compile(r"-[0-9a-f]{8}\.so")  # as auditwheel renames them
_DRIVERS = {"libcuda.so.1", "nvcuda.dll"}


def _without_stale(found: Iterable[Distribution]) -> list[Distribution]:
    """Where one version was copied over another, keeps the record that matches the files best."""

    def changed(distribution: Distribution) -> int:
        return len(distribution.changed(distribution.sizes()))

    rivals: dict[tuple[str, Path], list[Distribution]] = {}
    for each in found:
        rivals.setdefault((each.name, each.folder.parent), []).append(each)
    return [min(each, key=changed) if len(each) > 1 else each[0] for each in rivals.values()]


class InstalledBinaries:
    """The binaries of one environment, by distribution."""

    def __init__(self, environment: Environment, environ: Mapping[str, str]) -> None:
        self._environment = environment
        self._environ = environ
        self._prefix = Path(environment.python).parent.parent
        self.distributions: list[Distribution] = _without_stale(distributions(environment))

    @cached_property
    def _linker(self) -> Linker:
        return Linker(self._environment.python, self._environ, preloaded_by_torch(self.libraries))

    @cached_property
    def recorded(self) -> dict[Distribution, dict[str, Path]]:
        found = {}
        for distribution in self.distributions:
            names = recorded_binaries(distribution.record)
            found[distribution] = {name: distribution.folder.parent / name for name in names}
        return found

    @cached_property
    def libraries(self) -> dict[str, list[Path]]:
        """All installed libraries by file name (in lower case for a DLL).

        A package may load any of these by its path.
        """
        paths = [path for each in self.recorded.values() for path in each.values()]
        torch = self._environment.modules.get("torch")
        if torch and not any(path.name in ("libc10.so", "c10.dll") for path in paths):
            for pattern in ("lib/*.so*", "lib/*.dll"):  # it may have no RECORD
                paths += sorted(torch.places[0].glob(pattern))
        found: dict[str, list[Path]] = {}
        for path in paths:
            name = path.name.lower() if is_for_windows(path.name) else path.name
            found.setdefault(name, []).append(path)
        return found

    @cached_property
    def _preloading(self) -> set[Path]:
        """The binaries of packages such as CuPy, which load pip's CUDA libraries by their paths."""
        found: set[Path] = set()
        for distribution, paths in self.recorded.items():
            if paths and "\nRequires-Dist: cuda-pathfinder" in distribution.read("METADATA"):
                found.update(paths.values())
        return found

    @cached_property
    def _dlls(self) -> Dlls:
        return Dlls(self._environment.python, self._environ, self.libraries)

    def finds(self, names: Sequence[str], user: Path) -> bool:
        """Whether a file may find one of these libraries with dlopen."""
        copies = tuple(name.partition(".")[0] + "-" for name in names)  # as auditwheel names them
        if any(name in names or name.startswith(copies) for name in self.libraries):
            return True
        found = loaded_libraries(user, self._environ, (), self._environment.python, names)
        return not found or any(map(found.get, names))

    def needs_of(
        self,
        name: str,
        binaries: Sequence[Binary],
        paths: Mapping[str, Path],
        certain: Collection[str] = (),
    ) -> ModuleNeeds:
        """A package's needs, with what keeps each of its files from loading here.

        `certain` are the files that are known to be imported.
        """
        binaries = self._dlls.without_other_systems(binaries)
        extensions = [each for each in binaries if each.is_extension]
        if any(self._is_for_this_python(each) for each in extensions):
            binaries = [each for each in binaries if self._is_for_this_python(each)]
        linked = linked_files(binaries)
        own = {os.path.realpath(paths[each.name]) for each in binaries if not each.is_gpu_code}
        checked, plug_ins = [], set()
        for binary in binaries:
            needs = replace(binary.needs, links_driver=not _DRIVERS.isdisjoint(binary.needed))
            if problem := self._loading_problem(linked[binary.name], paths, own):
                needs = replace(needs, fault=problem.reason, cure=problem.remedy)
                if not (problem.missing or binary.links_torch):  # no package expects such a fault
                    needs = replace(needs, optional=False)
                if self._is_from_outside(problem.missing):
                    plug_ins.add(binary.name)
            elif doubt := self._dlls.doubt(binary, paths[binary.name]):
                needs = replace(needs, doubt=doubt.reason, cure=doubt.remedy)
            checked.append(replace(binary, needs=needs))
        arranged = arrange(checked, name)
        if not any(file.fault or file.unreadable or file.doubt for file in arranged.files):
            return arranged  # which spares reading its sources

        file = min((each.name for each in checked), key=os.path.isabs)  # RECORD allows either
        site = Path(*paths[file].parts[: -len(Path(file).parts)])
        imported = import_needs([each.name for each in checked if _is_module(each)], site)
        for file in certain:
            imported[file] = Need.CERTAIN
        essential = {file for file, need in imported.items() if need is Need.CERTAIN}
        essential = essential or {self._main_binary(checked, paths, imported)}
        # A bare folder of packages may be meant for another system's Python.
        is_linux = sys.platform == "linux" and self._prefix in site.parents
        unusable = {each.name: _why_unusable(each, is_linux) for each in checked}
        return with_essential_files(
            arranged,
            essential={name: unusable.get(name, "") for name in essential},
            with_fallback=[file for file, need in imported.items() if need is Need.OPTIONAL],
            plug_ins=plug_ins,
        )

    def _is_from_outside(self, library: str) -> bool:
        """Whether a library that was not found is neither a package's nor a GPU's runtime."""
        is_recorded = library in self.libraries or _VENDORED_LIBRARY.search(library)
        return bool(library) and not is_recorded and not runtime_vendors([library])

    def _main_binary(
        self, binaries: Sequence[Binary], paths: Mapping[str, Path], imported: Mapping[str, Need]
    ) -> str:
        """Returns the main extension that has no fallback, or else the main library."""
        extensions = [each for each in binaries if _is_module(each) or each.links_torch]
        libraries = [each for each in binaries if not each.name.endswith(LOOSE_GPU_CODE)]
        names = [each.name for each in extensions or libraries]
        needed = [name for name in names if imported.get(name) is not Need.OPTIONAL]
        return self.main_file({name: paths[name] for name in needed})

    def main_file(self, candidates: Mapping[str, Path]) -> str:
        """Returns the package's main file: the largest, with tests and extras ranked last."""
        sizes = {
            name: os.path.getsize(path) for name, path in candidates.items() if os.path.isfile(path)
        }
        for distribution, paths in self.recorded.items():  # a damaged file has lost its own size
            if not paths.items().isdisjoint(candidates.items()):
                sizes |= distribution.sizes()

        def rank(name: str) -> tuple[bool, int]:
            is_add_on = is_named_as_extension(name) and is_optional(name)
            return not (is_add_on or is_in_side_folder(name)), sizes.get(name, 0)

        return max(candidates, key=rank, default="")

    def _is_for_this_python(self, binary: Binary) -> bool:
        if binary.windows_arch and not self._dlls.on_windows:
            return True  # the Python that will load it is not known
        tags = [_PYTHON_TAG.search(binary.name)]
        if binary.windows_arch and binary.is_extension:  # its name often has no tag
            outside = [name for name in binary.needed if name not in self.libraries]
            tags += map(_PYTHON_DLL.fullmatch, outside)
        return all(int(tag[1]) == self._environment.version[1] for tag in tags if tag)

    def _loading_problem(
        self, linked: list[Binary], paths: Mapping[str, Path], own: Collection[str]
    ) -> LinkProblem | None:
        """Says why the first of these files, which links to the others, would not load."""
        binary = linked[0]
        if not self._is_for_this_python(binary):
            version = ".".join(map(str, self._environment.version[:2]))
            reason = f"it is not built for Python {version}"
            return LinkProblem(reason, FOR_THIS_PYTHON)
        path = paths[binary.name]
        if binary.windows_arch:
            problem = self._dlls.problem(binary, path)
            if problem or not binary.links_torch:
                return problem
            return torch_link_problem(binary, [path], self.libraries, self._linker)
        problem = self._numpy_problem(binary, path)
        if not problem and (binary.needed or binary.needs.executable_stack):
            problem = self._linker_problem(linked, paths, own)
        if not binary.links_torch or (problem and binary.needs.optional):
            return problem
        # A build for another torch often lacks that torch's CUDA libraries too, but installing them
        # would not fix it.
        files = [paths[each.name] for each in linked]
        return torch_link_problem(binary, files, self.libraries, self._linker) or problem

    def _linker_problem(
        self, linked: list[Binary], paths: Mapping[str, Path], own: Collection[str]
    ) -> LinkProblem | None:
        path = paths[linked[0].name]
        folders = [str(paths[each.name].parent) for each in linked[1:]]
        for each in linked:
            for name in each.needed:
                folders += [str(found.parent) for found in self.libraries.get(name, [])]
        preloads = path in self._preloading
        problems = self._linker.problems(path, list(dict.fromkeys(folders)), own, preloads)
        if not problems:
            return None

        reason, remedy, missing = problems[0]
        every = list(dict.fromkeys(each.missing for each in problems if each.missing))
        if missing and len(every) > 1:
            reason = f"it needs {', '.join(every)}, which cannot be found"
            remedy = f"Install {', '.join(every)}, or add their folders to LD_LIBRARY_PATH."
        # This text is stored in a record, so it names as few of the machine's paths as possible.
        reason = reason.replace(os.path.abspath(path), "it")
        for folder in self._environment.path:
            reason = reason.replace(f"{folder}{os.sep}", "")
        if linked[0].links_torch and "libc10.so" not in self.libraries:
            remedy = "Install the torch that it was built for."
        elif _VENDORED_LIBRARY.search(missing):
            remedy = "Install the package again."
        return LinkProblem(reason, remedy, missing)

    def _numpy_problem(self, binary: Binary, path: Path) -> LinkProblem | None:
        """NumPy's C header leaves these strings in each extension that uses it."""
        if not (binary.is_extension and self._has_numpy_2):
            return None
        constants = read_constants(path)
        if b"compiled against ABI version" not in constants or b"numpy._core" in constants:
            return None
        remedy = "Install a newer release of it, or 'numpy<2'."
        return LinkProblem("it was built for NumPy 1, and NumPy 2 is installed", remedy)

    @cached_property
    def _has_numpy_2(self) -> bool:
        versions = (each.version for each in self.distributions if each.name == "numpy")
        return bool(re.match(r"[2-9]\.", next(versions, None) or ""))


def _is_module(binary: Binary) -> bool:
    return binary.is_extension or is_named_as_extension(binary.name)


def _why_unusable(binary: Binary, is_linux: bool) -> str:
    if not (binary.needs.other_format or binary.windows_arch):
        return binary.needs.unreadable
    if is_linux and is_named_as_extension(binary.name):
        return "it is built for another system than this Python's"
    return ""


def read_module_needs(
    environment: Environment, names: Sequence[str], environ: Mapping[str, str]
) -> dict[str, ModuleNeeds]:
    """The needs of those modules in `names` that the environment was found to have."""
    installed = InstalledBinaries(environment, environ)
    found = {}
    for name in names:
        if name in environment.modules:
            paths = _binaries_of(name, environment, installed)
            itself = [file for file in paths if paths[file] in environment.modules[name].places]
            binaries = []
            for file, path in paths.items():
                binary = read_file(file, path)
                if binary is None:
                    continue
                if file in itself:  # no module can do without itself
                    binary = replace(binary, needs=replace(binary.needs, optional=False))
                binaries.append(binary)
            found[name] = _without_plain_files(installed.needs_of(name, binaries, paths, itself))
    return found


def _binaries_of(
    name: str, environment: Environment, installed: InstalledBinaries
) -> dict[str, Path]:
    """A module's own binaries, with those of its distribution that it loads."""
    module = environment.modules[name]
    paths = binaries_under(module.places, name.count("."))
    parent = name.rpartition(".")[0]
    if not paths and parent in environment.modules and environment.modules[parent].regular:
        return _binaries_of(parent, environment, installed)  # importing it imports its parent
    distribution = owner(name, module, installed.distributions)
    if distribution is None:
        return paths

    # The extension of flash_attn lies beside its folder, and auditwheel puts libraries there too.
    recorded = installed.recorded[distribution]
    everything = paths | recorded
    if not parent:
        is_named_after_it = distribution.name.replace("-", "_") == name
        is_extension = any(place in paths.values() for place in module.places)
        if is_named_after_it or (not is_extension and _is_only_package(name, distribution)):
            return everything
    links = {}
    for file, path in everything.items():
        if is_for_windows(file):
            binary = read_file(file, path)
            links[file] = binary.links if binary else Links()
        elif file in paths or ".so" in path.name:  # there may be thousands of cubins
            links[file] = links_of_file(str(path)) or Links()
    return {file: everything[file] for file in PackageLibraries(links).linked(*paths)} | paths


def _is_only_package(name: str, distribution: Distribution) -> bool:
    others = distribution.top_level() - {name}
    return not any((distribution.folder.parent / each / "__init__.py").exists() for each in others)


def _without_plain_files(needs: ModuleNeeds) -> ModuleNeeds:
    """Drops the files that affect no verdict, so that the record stays small."""
    files = [each for each in needs.files if replace(each, optional=False) != FileNeeds(each.name)]
    names = {each.name for each in files}
    parts = []
    for part in needs.parts:
        builds = [tuple(name for name in build if name in names) for build in part.builds]
        if any(builds):
            parts.append(replace(part, builds=tuple(dict.fromkeys(builds))))
    return ModuleNeeds(tuple(parts), tuple(files))
