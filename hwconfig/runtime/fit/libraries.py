"""Finding a binary's libraries as glibc's dynamic linker would, without loading any."""

from __future__ import annotations

import os
import struct
import sys
from typing import NamedTuple

from .elf import STACK_REASON, STACK_REMEDY, ElfFile, dynamic_links

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any, BinaryIO, TypeVar

    from .elf import Links

    File = TypeVar("File")

# These come with the GPU's driver, which is checked apart and may rightly be absent.
DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-", "libnvcuvid.so")
_PARSED_FILES: dict[tuple[Any, ...], Any] = {}


class LinkProblem(NamedTuple):
    reason: str
    remedy: str
    missing: str = ""  # the name of the library, if the problem is that it cannot be found


class _Library(NamedTuple):
    path: str
    links: Links
    rpath: list[str]  # its own RPATH, then those of the files that led to it


def walk_libraries(
    binary: File,
    links_of: Callable[[File], Links],
    find: Callable[[str, File], File | None],
    loaded: dict[str, File],
) -> Iterator[tuple[File, str, File | None]]:
    """Each need that loading a binary leads to: who needs it, its name, and the library, if found.

    As in the dynamic linker, the walk is breadth first, and a name in `loaded` is not looked for
    again. It adds each library there, under the name that was asked for and under its soname.
    """
    if links_of(binary).soname:
        loaded.setdefault(links_of(binary).soname, binary)
    queue = [binary]
    for user in queue:
        for name in links_of(user).needed:
            library = loaded.get(name)
            if library is None:
                library = find(name, user)
                if library is not None:
                    loaded[name] = library
                    loaded.setdefault(links_of(library).soname or name, library)
                    queue.append(library)
            yield user, name, library


def link_problems(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str] = (),
    python: str | None = None,
) -> list[LinkProblem]:
    """Why the dynamic linker would not load a binary.

    `also_search` holds folders of libraries that are loaded before it, such as torch's. `python`
    is the interpreter that loads it, if not this one. What cannot be judged gives no problem: a
    system without glibc, or a file for another arch.
    """
    started = _start_process(path, environ, also_search, python)
    if started is None:
        return []
    binary, process = started
    problems = []
    loaded = {binary.path: binary}
    for user, name, library in process.load(binary):
        if library is not None:
            loaded[library.path] = library
            problems += _version_problems(user, name, library)
        elif process.is_certainly_missing(name, user):
            reason = f"{user.path} needs {name}, which cannot be found"
            remedy = f"Install {name}, or add its folder to LD_LIBRARY_PATH."
            problems.append(LinkProblem(reason, remedy, missing=name))
    for library in loaded.values():
        if library.links.executable_stack and process.refuses_executable_stack:
            problems.append(LinkProblem(f"{library.path} {STACK_REASON}", STACK_REMEDY))
    return problems


def loaded_libraries(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str] = (),
    python: str | None = None,
    opened: Sequence[str] = (),
) -> dict[str, str | None]:
    """The libraries that a binary needs, by name: a path, or None. See link_problems().

    `opened` are names that it passes to dlopen.
    """
    started = _start_process(path, environ, also_search, python)
    if started is None:
        return {}
    binary, process = started
    binary = binary._replace(links=binary.links._replace(needed=(*binary.links.needed, *opened)))
    return {name: library.path if library else None for _, name, library in process.load(binary)}


def _version_problems(user: _Library, name: str, library: _Library) -> list[LinkProblem]:
    wanted = {version for owner, version in user.links.needed_versions if owner == name}
    lacking = sorted(wanted.difference(library.links.versions))
    if not lacking or not library.links.versions:  # the linker only warns of one with no versions
        return []
    reason = (
        f"{user.path} needs {', '.join(lacking)}, which the {name} that is found first lacks:"
        f" {library.path}"
    )
    if lacking[0].startswith("GLIBC_"):
        return [
            LinkProblem(reason, "Use a system with a newer glibc, or a build made for this one.")
        ]
    return [LinkProblem(reason, f"Update that {name}, or name a newer one in LD_PRELOAD.")]


def _start_process(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str],
    python: str | None,
) -> tuple[_Library, _Process] | None:
    """The binary, and a process that is about to load it."""
    interpreter = _open_library(os.path.realpath(python or sys.executable), [])
    if interpreter is None or not sys.platform.startswith("linux"):
        return None
    binary = _open_library(os.path.abspath(path), interpreter.rpath)
    if binary is None or binary.links.abi != interpreter.links.abi:
        return None
    if "libc.so.6" not in interpreter.links.needed:
        return None
    return binary, _Process(interpreter, environ, also_search)


class _Process:
    """What the dynamic linker knows in an interpreter that has just started."""

    def __init__(
        self, interpreter: _Library, environ: Mapping[str, str], also_search: Sequence[str]
    ) -> None:
        linker = interpreter.links.interpreter
        folder = os.path.dirname(os.path.realpath(linker))
        self._system = [folder, folder.replace("/usr", "", 1), "/usr" + folder]
        self._system += ["/lib64", "/usr/lib64", "/lib", "/usr/lib"]
        library_path = environ.get("LD_LIBRARY_PATH", "").replace(";", ":")
        self._library_path = search_folders(library_path, interpreter.path)
        self._loaded: dict[str, _Library] = {}
        self._also_search: Sequence[str] = ()

        preloaded = environ.get("LD_PRELOAD", "").replace(":", " ").split()
        links = interpreter.links._replace(needed=(linker, *preloaded, *interpreter.links.needed))
        list(self.load(interpreter._replace(links=links)))
        self._also_search = also_search

        # From glibc 2.41 on, only the start of a process can make its stack executable.
        started = [interpreter, *self._loaded.values()]
        is_executable = any(each.links.executable_stack for each in started)
        is_forced = "glibc.rtld.execstack=2" in environ.get("GLIBC_TUNABLES", "")
        libc = self._loaded.get("libc.so.6")
        is_recent = libc is not None and "GLIBC_2.41" in libc.links.versions
        self.refuses_executable_stack = is_recent and not (is_executable or is_forced)

    def load(self, binary: _Library) -> Iterator[tuple[_Library, str, _Library | None]]:
        return walk_libraries(binary, lambda each: each.links, self._find, self._loaded)

    def is_certainly_missing(self, name: str, user: _Library) -> bool:
        """For a library that was not found. Only the linker knows what $LIB and $PLATFORM are."""
        has_variable = any("$" in each for each in [name, *self._folders_for(user)])
        return not has_variable and not name.startswith(DRIVER_LIBRARIES)

    def _find(self, name: str, user: _Library) -> _Library | None:
        if name.startswith(DRIVER_LIBRARIES):
            return None
        found = _first_library(_paths_in(self._also_search, name), user)
        if found is not None:  # another package loads it, so its own needs are not checked
            return found._replace(links=found.links._replace(needed=()))
        return _first_library(self._paths_to_try(name, user), user)

    def _paths_to_try(self, name: str, user: _Library) -> Iterator[str]:
        if "/" in name:
            yield from search_folders(name, user.path)
        else:
            yield from _paths_in(self._folders_for(user), name)
            yield from (_parse_once("/etc/ld.so.cache", _read_linker_cache) or {}).get(name, [])
            yield from _paths_in(self._system, name)
        yield from _paths_in(_folders_searched_from(self._also_search), name)

    def _folders_for(self, user: _Library) -> list[str]:
        if user.links.runpath:
            return self._library_path + search_folders(user.links.runpath, user.path)
        return user.rpath + self._library_path


def _paths_in(folders: Sequence[str], name: str) -> Iterator[str]:
    """A build for some CPUs comes last here, since the machine may have none of them."""
    for folder in folders:
        yield os.path.join(folder, name)
        special = os.path.join(folder, "glibc-hwcaps")
        if os.path.isdir(special) and os.access(special, os.R_OK):
            yield from (os.path.join(special, each, name) for each in sorted(os.listdir(special)))


def _folders_searched_from(folders: Sequence[str]) -> list[str]:
    """Where the libraries in some folders find their own, as torch's find NVIDIA's packages."""
    found = []
    for folder in filter(os.path.isdir, folders):
        for name in sorted(os.listdir(folder)):
            library = _open_library(os.path.join(folder, name), [])
            if library is not None:
                found += library.rpath + search_folders(library.links.runpath, library.path)
    return list(dict.fromkeys(found))


def _first_library(paths: Iterator[str], user: _Library) -> _Library | None:
    for path in paths:
        library = _open_library(path, user.rpath)
        if library is not None and library.links.abi == user.links.abi:
            return library
    return None


def _open_library(path: str, inherited: list[str]) -> _Library | None:
    links = links_of_file(path)
    if links is None:
        return None
    own = [] if links.runpath else search_folders(links.rpath, path)
    return _Library(path, links, own + inherited)


def search_folders(text: str, owner: str) -> list[str]:
    """The entries of a search path, with $ORIGIN replaced by the folder of the file `owner`."""
    if not text:
        return []
    origin = os.path.dirname(owner) or "."
    return [
        each.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for each in text.split(":")
    ]


def links_of_file(path: str) -> Links | None:
    """None for a file that is missing, damaged or not an ELF file."""
    links: Links | None = _parse_once(
        path, lambda file: dynamic_links(ElfFile(file), with_versions=True)
    )
    return links


def _parse_once(path: str, parse: Callable[[BinaryIO], Any]) -> Any:
    """Results are kept, because many binaries need the same few libraries."""
    try:
        if not os.path.isfile(path):
            return None
        status = os.stat(path)
        key = (path, status.st_ino, status.st_size, status.st_mtime_ns)
        if key not in _PARSED_FILES:
            with open(path, "rb") as file:
                _PARSED_FILES[key] = parse(file)
        return _PARSED_FILES[key]
    except (OSError, ValueError):
        return None


def _read_linker_cache(file: BinaryIO) -> dict[str, list[str]]:
    """The paths that ldconfig listed for each name."""
    data = file.read()
    data = data[data.index(b"glibc-ld.so.cache1.1") :]  # before glibc 2.32, an older table leads
    count = int.from_bytes(data[20:24], sys.byteorder)
    if 48 + 24 * count > len(data):
        raise ValueError("the file is truncated")
    paths: dict[str, list[str]] = {}
    for name_at, path_at in struct.iter_unpack("=4xII12x", data[48 : 48 + 24 * count]):
        name = os.fsdecode(data[name_at : data.index(b"\0", name_at)])
        path = os.fsdecode(data[path_at : data.index(b"\0", path_at)])
        paths.setdefault(name, []).append(path)
    return paths
