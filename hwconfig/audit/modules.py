"""What an environment's installed binaries need, and whether they can be linked. None is loaded."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..binaries.elf import Elf, open_elf
from ..binaries.gpu_code import read_gpu_code
from ..binaries.linking import PackageLibraries, Symbols, read_symbols
from ..binaries.parts import Binary, arrange, linked_files, read_binary, unreadable_binary
from ..errors import HwconfigError
from ..probe.packages.distributions import Distribution, distributions, owner
from ..probe.packages.environment import Environment
from ..runtime.fit.elf import ELF_MAGIC, Links
from ..runtime.fit.libraries import LinkProblem, link_problems, links_of_file
from ..runtime.fit.torch_files import torch_version
from ..target.module_needs import FileNeeds, ModuleNeeds

_SUFFIX = r"\.(?:so(?:\.[0-9]+)*|cubin|hsaco|co|pyd|dylib)"
_BINARY_NAME = re.compile(_SUFFIX + "$")
_END_IN_RECORD = re.compile(_SUFFIX + r'(?="?,[^,\n]*,[0-9]*$)', re.MULTILINE)
_PYTHON_TAG = re.compile(r"\.cpython-3([0-9]+)")
_TORCH_SYMBOL = re.compile(r"_Z(T[VIS])?NK?(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_")
_TORCH_GPU_LIBRARY = re.compile(r"lib(?:c10|torch)_(cuda|hip|xpu)\.so")
_TORCH_BUILDS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}
_VENDORED_LIBRARY = re.compile(r"-[0-9a-f]{8}\.so")  # as auditwheel renames them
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
            if start == ELF_MAGIC:
                elf = Elf(file, "it")
                return read_binary(elf, name, read_gpu_code(elf))
    except (HwconfigError, OSError) as error:
        return unreadable_binary(name, error)
    if start in _LINKER_SCRIPTS or name.endswith(".co"):
        return None
    return Binary(FileNeeds(name, unreadable="it is not an ELF file"))


class InstalledBinaries:
    """The binaries of one environment, by distribution."""

    def __init__(self, environment: Environment, environ: Mapping[str, str]) -> None:
        self._environment = environment
        self._environ = environ
        self._symbols: dict[Path, Symbols] = {}
        self.distributions: list[Distribution] = list(distributions(environment))

    @cached_property
    def recorded(self) -> dict[Distribution, dict[str, Path]]:
        found = {}
        for distribution in self.distributions:
            names = recorded_binaries(distribution.read("RECORD"))
            found[distribution] = {name: distribution.folder.parent / name for name in names}
        return found

    @cached_property
    def _libraries(self) -> dict[str, list[Path]]:
        """By file name. A package may load any of these itself, before what links it."""
        found: dict[str, list[Path]] = {}
        for paths in self.recorded.values():
            for path in paths.values():
                found.setdefault(path.name, []).append(path)
        torch = self._environment.modules.get("torch")
        if torch and "libc10.so" not in found:  # it may have no RECORD
            for path in sorted(torch.places[0].glob("lib/*.so*")):
                found.setdefault(path.name, []).append(path)
        return found

    def needs_of(
        self, name: str, binaries: Sequence[Binary], paths: Mapping[str, Path]
    ) -> ModuleNeeds:
        """A package's needs, with what keeps each of its files from loading here."""
        extensions = [each for each in binaries if each.is_extension]
        if any(self._is_for_this_python(each) for each in extensions):
            binaries = [each for each in binaries if self._is_for_this_python(each)]
        linked = linked_files(binaries)
        checked = []
        for binary in binaries:
            needs = replace(binary.needs, links_driver="libcuda.so.1" in binary.needed)
            if problem := self._loading_problem(linked[binary.name], paths):
                needs = replace(needs, fault=problem.reason, cure=problem.remedy)
            checked.append(replace(binary, needs=needs))
        return arrange(checked, name)

    def _is_for_this_python(self, binary: Binary) -> bool:
        tag = _PYTHON_TAG.search(binary.name)
        return not tag or int(tag[1]) == self._environment.version[1]

    def _loading_problem(
        self, linked: list[Binary], paths: Mapping[str, Path]
    ) -> LinkProblem | None:
        """Why the first of these files would not load. It links to the others."""
        binary = linked[0]
        if not self._is_for_this_python(binary):
            version = ".".join(map(str, self._environment.version[:2]))
            reason = f"it is not built for Python {version}"
            return LinkProblem(reason, "Install it again, with this Python.")
        if not binary.needed and not binary.needs.executable_stack:
            return None

        problem = self._linker_problem(linked, paths)
        if not binary.links_torch or (problem and binary.needs.optional):
            return problem
        # A build for another torch often lacks that torch's CUDA too, which would not fix it.
        return self._torch_problem(binary, [paths[each.name] for each in linked]) or problem

    def _linker_problem(
        self, linked: list[Binary], paths: Mapping[str, Path]
    ) -> LinkProblem | None:
        path = paths[linked[0].name]
        python = self._environment.python
        if not link_problems(path, self._environ, python=python):
            return None
        folders = [str(paths[each.name].parent) for each in linked[1:]]
        for each in linked:
            for name in each.needed:
                folders += [str(found.parent) for found in self._libraries.get(name, [])]
        problems = link_problems(path, self._environ, list(dict.fromkeys(folders)), python)
        if not problems:
            return None

        reason, remedy, missing = problems[0]
        # A record stores this, so it holds no more of the machine's paths than it must.
        reason = reason.replace(os.path.abspath(path), "it")
        for folder in self._environment.path:
            reason = reason.replace(f"{folder}{os.sep}", "")
        if linked[0].links_torch and "libc10.so" not in self._libraries:
            remedy = "Install the torch that it was built for."
        elif _VENDORED_LIBRARY.search(missing):
            remedy = "Install the package again."
        return LinkProblem(reason, remedy, missing)

    def _torch_problem(self, binary: Binary, paths: list[Path]) -> LinkProblem | None:
        """torch's C++ symbols change with nearly every release, and with its ABI.

        `paths` holds the binary's own, then those of the package's libraries that it links.
        """
        path, *linked = paths
        folders = [each.parent for each in self._libraries.get("libc10.so", [])]
        folder = next((each for each in folders if each.parent.name == "torch"), None)
        if folder is None or folder.parent in path.parents:
            return None
        torch = f"torch {torch_version(folder.parent) or 'here'}"
        for name in binary.needed:
            match = _TORCH_GPU_LIBRARY.fullmatch(name)
            if match and name not in self._libraries:
                build = _TORCH_BUILDS[match[1]]
                reason = f"it was built for a {build} torch: {torch} lacks {name}"
                remedy = f"Install a torch that is built for {build}, or a build for {torch}."
                return LinkProblem(reason, remedy)
        try:
            wanted = set(filter(_TORCH_SYMBOL.match, self._symbols_of(path).undefined))
            libraries = linked + sorted(folder.glob("libc10*.so"))
            libraries += sorted(folder.glob("libtorch*.so"))
            for library in libraries:
                if wanted:
                    wanted -= self._symbols_of(library).defined
        except (HwconfigError, OSError):
            return None  # the damaged file is reported by itself
        if not wanted:
            return None
        shortest = min(sorted(wanted), key=len)
        reason = f"it was built for another torch: {torch} lacks {shortest}"
        remedy = f"Install a build for {torch}, or build it again with no cached wheel."
        return LinkProblem(reason, remedy)

    def _symbols_of(self, path: Path) -> Symbols:
        if path not in self._symbols:
            with open_elf(path, "it") as elf:
                self._symbols[path] = read_symbols(elf)
        return self._symbols[path]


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
            found[name] = _without_plain_files(installed.needs_of(name, binaries, paths))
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
        if file in paths or ".so" in path.name:  # there may be thousands of cubins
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
