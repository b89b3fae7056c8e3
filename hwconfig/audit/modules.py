"""What an environment's installed binaries need, and whether they can be linked. None is loaded."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..binaries.formats import has_reader, open_binary, without_reader
from ..binaries.gpu_code import read_gpu_code
from ..binaries.linking import PackageLibraries, read_constants
from ..binaries.parts import (
    Binary,
    arrange,
    linked_files,
    read_binary,
    runtime_vendors,
    unreadable_binary,
)
from ..errors import HwconfigError
from ..probe.packages.distributions import Distribution, distributions, owner
from ..probe.packages.environment import Environment
from ..runtime.fit.elf import Links
from ..runtime.fit.libraries import LinkProblem, links_of_file, loaded_libraries
from ..target.module_needs import FileNeeds, ModuleNeeds
from .dlls import DllSearch
from .essential import import_needs, is_named_as_extension, with_essential_files
from .imports import Need
from .linker import Linker
from .torch_links import torch_link_problem

_SUFFIX = r"\.(?:so(?:\.[0-9]+)*|cubin|fatbin|hsaco|co|pyd|PYD|dll|DLL|dylib)"
_BINARY_NAME = re.compile(_SUFFIX + "$")
_END_IN_RECORD = re.compile(_SUFFIX + r'(?="?,[^,\n]*,[0-9]*$)', re.MULTILINE)
_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp(?=\w+-win))3([0-9]+)")
_PYTHON_DLL = re.compile(r"python3([0-9]+)t?\.dll")
_VENDORED_LIBRARY = re.compile(r"-[0-9a-f]{8}\.so")  # as auditwheel renames them
_VENDORED_DLL = re.compile(r"-[0-9a-f]{32}\.dll")  # as delvewheel does
_LOOSE_GPU_CODE = (".cubin", ".fatbin", ".hsaco", ".co")
_DRIVERS = {"libcuda.so.1", "nvcuda.dll"}
_LINKER_SCRIPTS = (b"INPU", b"GROU", b"/* G")


def recorded_binaries(record: str) -> list[str]:
    """The binaries that the text of a RECORD lists. A search is much faster than parsing it."""
    names = []
    for match in _END_IN_RECORD.finditer(record):
        name = record[record.rfind("\n", 0, match.start()) + 1 : match.end()]
        if name.startswith('"'):
            name = name[1:].replace('""', '"')
        if "\0" not in name:
            names.append(name)
    return names


def binaries_under(places: Iterable[Path], depth: int = 0) -> dict[str, Path]:
    """The binaries of a module's folders or file, by name. `depth` counts the dots in its name."""
    found = {}
    for place in places:
        files = [] if place.is_dir() else [str(place)]
        for folder, _, names in os.walk(place):
            files += [os.path.join(folder, name) for name in names]
        for path in sorted(map(Path, filter(_BINARY_NAME.search, files))):
            found[path.relative_to(place.parents[depth]).as_posix()] = path
    return found


def read_file(name: str, path: Path) -> Binary | None:
    """None for a file that is no binary after all."""
    try:
        if path.exists() and not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(4)
            if has_reader(start):
                opened = open_binary(file, "it")
                return read_binary(opened, name, read_gpu_code(opened))
    except (HwconfigError, OSError) as error:
        return unreadable_binary(name, error)
    if start in _LINKER_SCRIPTS or name.endswith(".co"):
        return None
    return Binary(without_reader(name, start))


def _is_for_windows(name: str) -> bool:
    return name.lower().endswith((".dll", ".pyd"))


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
        self._linker = Linker(environment.python, environ)
        self._dlls = DllSearch(environment.python, environ) if sys.platform == "win32" else None
        self.distributions: list[Distribution] = _without_stale(distributions(environment))

    @cached_property
    def recorded(self) -> dict[Distribution, dict[str, Path]]:
        found = {}
        for distribution in self.distributions:
            names = recorded_binaries(distribution.read("RECORD"))
            found[distribution] = {name: distribution.folder.parent / name for name in names}
        return found

    @cached_property
    def libraries(self) -> dict[str, list[Path]]:
        """By file name, in lower case for a DLL. A package may load any of these itself."""
        paths = [path for each in self.recorded.values() for path in each.values()]
        torch = self._environment.modules.get("torch")
        if torch and not any(path.name in ("libc10.so", "c10.dll") for path in paths):
            for pattern in ("lib/*.so*", "lib/*.dll"):  # it may have no RECORD
                paths += sorted(torch.places[0].glob(pattern))
        found: dict[str, list[Path]] = {}
        for path in paths:
            name = path.name.lower() if _is_for_windows(path.name) else path.name
            found.setdefault(name, []).append(path)
        return found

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
        binaries = self._without_other_systems(binaries)
        extensions = [each for each in binaries if each.is_extension]
        if any(self._is_for_this_python(each) for each in extensions):
            binaries = [each for each in binaries if self._is_for_this_python(each)]
        linked = linked_files(binaries)
        own = {os.path.realpath(path) for path in paths.values()}
        checked, plug_ins = [], set()
        for binary in binaries:
            needs = replace(binary.needs, links_driver=not _DRIVERS.isdisjoint(binary.needed))
            if problem := self._loading_problem(linked[binary.name], paths, own):
                needs = replace(needs, fault=problem.reason, cure=problem.remedy)
                if self._is_from_outside(problem.missing):
                    plug_ins.add(binary.name)
            elif doubt := self._doubt(binary, paths[binary.name]):
                needs = replace(needs, doubt=doubt.reason, cure=doubt.remedy)
            checked.append(replace(binary, needs=needs))
        arranged = arrange(checked, name)
        if not any(file.fault or file.unreadable or file.doubt for file in arranged.files):
            return arranged  # which spares reading its sources

        site = paths[checked[0].name].parents[checked[0].name.count("/")]
        imported = import_needs([each.name for each in checked if _is_module(each)], site)
        for file in certain:
            imported[file] = Need.CERTAIN
        essential = {file for file, need in imported.items() if need is Need.CERTAIN}
        essential = essential or {self._main(checked, imported)}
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

    def _main(self, binaries: Sequence[Binary], imported: Mapping[str, Need]) -> str:
        """The largest extension that has no fallback. With no extension, the largest library."""
        extensions = [each for each in binaries if _is_module(each) or each.links_torch]
        libraries = [each for each in binaries if not each.name.endswith(_LOOSE_GPU_CODE)]
        sizes = {each.name: each.size for each in extensions or libraries}
        needed = [name for name in sizes if imported.get(name) is not Need.OPTIONAL]
        for distribution, paths in self.recorded.items():  # a damaged file has lost its own size
            if not paths.keys().isdisjoint(needed):
                sizes |= distribution.sizes()
        return max(needed, key=sizes.__getitem__, default="")

    def _without_other_systems(self, binaries: Sequence[Binary]) -> Sequence[Binary]:
        """A package such as debugpy carries binaries for several systems, and loads one set."""
        if not self._dlls and not any(each.windows_arch for each in binaries):
            # Only Windows would miss a DLL that is damaged, or that was removed to save space.
            return [each for each in binaries if not each.name.lower().endswith(".dll")]
        if not any(map(self._is_for_this_system, binaries)):
            return binaries
        kept = []
        for each in binaries:
            if each.needs.unreadable:
                if self._dlls or not _is_for_windows(each.name):
                    kept.append(each)
            elif each.is_gpu_code or self._is_for_this_system(each):
                kept.append(each)
        return kept

    def _is_for_this_system(self, binary: Binary) -> bool:
        if binary.is_gpu_code or binary.needs.unreadable:
            return False
        if not self._dlls:
            return not binary.windows_arch
        return bool(binary.windows_arch) and self._dlls.arch in (None, binary.windows_arch)

    def _is_for_this_python(self, binary: Binary) -> bool:
        if binary.windows_arch and not self._dlls:
            return True  # the Python that will load it is not known
        tags = [_PYTHON_TAG.search(binary.name)]
        if binary.windows_arch and binary.is_extension:  # its name often has no tag
            outside = [name for name in binary.needed if name not in self.libraries]
            tags += map(_PYTHON_DLL.fullmatch, outside)
        return all(int(tag[1]) == self._environment.version[1] for tag in tags if tag)

    def _loading_problem(
        self, linked: list[Binary], paths: Mapping[str, Path], own: Collection[str]
    ) -> LinkProblem | None:
        """Why the first of these files would not load. It links to the others."""
        binary = linked[0]
        if not self._is_for_this_python(binary):
            version = ".".join(map(str, self._environment.version[:2]))
            reason = f"it is not built for Python {version}"
            return LinkProblem(reason, "Install it again, with this Python.")
        if binary.windows_arch:
            return self._dll_problem(binary, paths[binary.name])
        problem = self._numpy_problem(binary, paths[binary.name])
        if not problem and (binary.needed or binary.needs.executable_stack):
            problem = self._linker_problem(linked, paths, own)
        if not binary.links_torch or (problem and binary.needs.optional):
            return problem
        # A build for another torch often lacks that torch's CUDA too, which would not fix it.
        return self._torch_problem(binary, [paths[each.name] for each in linked]) or problem

    def _dll_problem(self, binary: Binary, path: Path) -> LinkProblem | None:
        """What keeps a PE file from loading, whichever folders its package adds to the search."""
        if self._dlls and binary.is_extension and not self._is_for_this_system(binary):
            reason = f"it is for {binary.windows_arch}, and this Python is for {self._dlls.arch}"
            return LinkProblem(reason, "Install it again, with this Python.")
        for name in self._dlls_not_found(binary, path):
            if _VENDORED_DLL.search(name):  # only its own package could hold this one
                reason = f"it needs {name}, which cannot be found"
                return LinkProblem(reason, "Install the package again.", name)
        return self._torch_problem(binary, [path]) if binary.links_torch else None

    def _doubt(self, binary: Binary, path: Path) -> LinkProblem | None:
        """Why a file may not load, where the files cannot tell."""
        if bool(binary.windows_arch) != bool(self._dlls):
            if binary.is_gpu_code or not (binary.is_extension or binary.needs.code):
                return None
            system = "Windows" if binary.windows_arch else "Linux"
            return LinkProblem(f"it is built for {system}, and this Python is not", "")
        missing = self._dlls_not_found(binary, path)
        if not missing:
            return None
        reason = f"it needs {', '.join(missing)}, which cannot be found in the usual folders"
        remedy = (
            f"If it does not load, install {missing[0]}, or pass that DLL's folder to"
            " os.add_dll_directory()."
        )
        if binary.links_torch and "c10.dll" not in self.libraries:
            remedy = "Install the torch that it was built for."
        return LinkProblem(reason, remedy)

    def _dlls_not_found(self, binary: Binary, path: Path) -> list[str]:
        if not self._dlls or not self._is_for_this_system(binary):
            return []
        outside = [name for name in binary.needed if name not in self.libraries]
        return [name for name in outside if not self._dlls.finds(name, path)]

    def _linker_problem(
        self, linked: list[Binary], paths: Mapping[str, Path], own: Collection[str]
    ) -> LinkProblem | None:
        path = paths[linked[0].name]
        folders = [str(paths[each.name].parent) for each in linked[1:]]
        for each in linked:
            for name in each.needed:
                folders += [str(found.parent) for found in self.libraries.get(name, [])]
        problems = self._linker.problems(path, list(dict.fromkeys(folders)), own)
        if not problems:
            return None

        reason, remedy, missing = problems[0]
        every = list(dict.fromkeys(each.missing for each in problems if each.missing))
        if missing and len(every) > 1:
            reason = f"it needs {', '.join(every)}, which cannot be found"
            remedy = f"Install {', '.join(every)}, or add their folders to LD_LIBRARY_PATH."
        # A record stores this, so it holds no more of the machine's paths than it must.
        reason = reason.replace(os.path.abspath(path), "it")
        for folder in self._environment.path:
            reason = reason.replace(f"{folder}{os.sep}", "")
        if linked[0].links_torch and "libc10.so" not in self.libraries:
            remedy = "Install the torch that it was built for."
        elif _VENDORED_LIBRARY.search(missing):
            remedy = "Install the package again."
        return LinkProblem(reason, remedy, missing)

    def _torch_problem(self, binary: Binary, paths: list[Path]) -> LinkProblem | None:
        return torch_link_problem(binary, paths, self.libraries, self._linker)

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
            binaries = []
            for file, path in paths.items():
                binary = read_file(file, path)
                if binary is None:
                    continue
                if path in environment.modules[name].places:  # no module can do without itself
                    binary = replace(binary, needs=replace(binary.needs, optional=False))
                binaries.append(binary)
            itself = [file for file in paths if paths[file] in environment.modules[name].places]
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
        if _is_for_windows(file):
            binary = read_file(file, path)
            links[file] = binary.links if binary else Links()
        elif file in paths or ".so" in path.name:  # there may be thousands of cubins
            links[file] = links_of_file(str(path)) or Links()
    return {file: everything[file] for file in PackageLibraries(links).linked(*paths)} | paths


def _is_only_package(name: str, distribution: Distribution) -> bool:
    others = distribution.top_level() - {name}
    return not any((distribution.folder.parent / each / "__init__.py").exists() for each in others)


def _without_plain_files(needs: ModuleNeeds) -> ModuleNeeds:
    """The same verdicts from less to store: most binaries need nothing of a GPU."""
    files = [each for each in needs.files if replace(each, optional=False) != FileNeeds(each.name)]
    names = {each.name for each in files}
    parts = []
    for part in needs.parts:
        builds = [tuple(name for name in build if name in names) for build in part.builds]
        if any(builds):
            parts.append(replace(part, builds=tuple(dict.fromkeys(builds))))
    return ModuleNeeds(tuple(parts), tuple(files))
