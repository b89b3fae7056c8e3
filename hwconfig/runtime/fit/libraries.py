"""Finding a binary's libraries as glibc's dynamic linker would, without loading any."""

from __future__ import annotations

import os
import sys

from .elf import elf_linkage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, BinaryIO, TypedDict

    from .elf import Linkage

    class Library(TypedDict):
        path: str
        linkage: Linkage
        rpath: list[str]  # its own RPATH, then those of the files that led to it

    class LinkProblem(TypedDict):
        user: str  # the path of the file that needs the library
        name: str
        found: str  # the path of the first library of that name; empty if there is none
        versions: list[str]  # the symbol versions that it lacks

    class LibrarySearch(TypedDict):
        loaded: dict[str, Library]  # by each name that it answers to
        library_path: list[str]  # LD_LIBRARY_PATH
        also_search: Sequence[str]
        system: list[str]


# These come with the GPU's driver, which is checked apart and may rightly be absent.
_DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-", "libnvcuvid.so")
_PARSED_FILES: dict[tuple[Any, ...], Any] = {}


def missing_libraries(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str] = (),
    python: str | None = None,
) -> list[tuple[str, str]]:
    """`link_problems` in words: pairs of what was found and what to do."""
    return [
        describe_link_problem(each) for each in link_problems(path, environ, also_search, python)
    ]


def describe_link_problem(problem: LinkProblem) -> tuple[str, str]:
    name = problem["name"]
    if not problem["found"]:
        return (
            f"{problem['user']} needs {name}, which cannot be found",
            f"Install {name}, or add its folder to LD_LIBRARY_PATH.",
        )
    finding = (
        f"{problem['user']} needs {', '.join(problem['versions'])}, which the {name} that is found"
        f" first lacks: {problem['found']}"
    )
    if problem["versions"][0].startswith("GLIBC_"):
        return finding, "Use a system with a newer glibc, or a build made for this one."
    return finding, f"Update that {name}, or name a newer one in LD_PRELOAD."


def link_problems(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str] = (),
    python: str | None = None,
) -> list[LinkProblem]:
    """Why a binary would not link.

    `also_search` holds folders of libraries that are loaded before it, such as torch's. `python`
    is the interpreter that loads it, if not this one. What cannot be judged gives no finding: a
    system without glibc, or a file for another arch.
    """
    started = _start_search(path, environ, also_search, python)
    if started is None:
        return []
    return _link_library(*started)


def loaded_libraries(path: str | os.PathLike[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The libraries that are found when this interpreter loads a binary: their paths, by name."""
    started = _start_search(path, environ, (), None)
    if started is None:
        return {}
    binary, search = started
    _link_library(binary, search)
    return {name: library["path"] for name, library in search["loaded"].items()}


def _start_search(
    path: str | os.PathLike[str],
    environ: Mapping[str, str],
    also_search: Sequence[str],
    python: str | None,
) -> tuple[Library, LibrarySearch] | None:
    """The binary, and the state of a process that is about to load it."""
    interpreter = _open_library(os.path.realpath(python or sys.executable), [])
    if interpreter is None or not sys.platform.startswith("linux"):
        return None
    linker = interpreter["linkage"]["interpreter"]
    binary = _open_library(os.path.abspath(path), interpreter["rpath"])
    if binary is None or binary["linkage"]["abi"] != interpreter["linkage"]["abi"]:
        return None
    if "libc.so.6" not in interpreter["linkage"]["needed"]:
        return None
    library_path = environ.get("LD_LIBRARY_PATH", "").replace(";", ":")
    own_folder = os.path.dirname(os.path.realpath(linker))
    search: LibrarySearch = {
        "loaded": {},
        "library_path": _search_folders(library_path, interpreter["path"]),
        "also_search": (),
        "system": [own_folder, own_folder.replace("/usr", "", 1), "/usr" + own_folder],
    }
    search["system"] += ["/lib64", "/usr/lib64", "/lib", "/usr/lib"]
    for name in [linker, *environ.get("LD_PRELOAD", "").replace(":", " ").split()]:
        _find_library(name, interpreter, search)
    _link_library(interpreter, search)
    search["also_search"] = also_search
    if binary["linkage"]["soname"]:
        search["loaded"].setdefault(binary["linkage"]["soname"], binary)
    return binary, search


def _link_library(binary: Library, search: LibrarySearch) -> list[LinkProblem]:
    """Finds the libraries breadth first, as the linker does."""
    problems: list[LinkProblem] = []
    queue = [binary]
    for user in queue:
        for name in user["linkage"]["needed"]:
            if name.startswith(_DRIVER_LIBRARIES):
                continue
            found = search["loaded"].get(name) or _loaded_earlier(name, user, search)
            if found is None:
                found = _find_library(name, user, search)
                if found is not None:
                    queue.append(found)
            problem: LinkProblem = {"user": user["path"], "name": name, "found": "", "versions": []}
            if found is not None:
                problem["found"] = found["path"]
                problem["versions"] = _lacking_versions(user, name, found)
                if problem["versions"]:
                    problems.append(problem)
            elif not any("$" in each for each in [name, *_folders_for(user, search)]):
                problems.append(problem)
    return problems


def _lacking_versions(user: Library, name: str, found: Library) -> list[str]:
    defined = found["linkage"]["versions"]
    if not defined:  # the linker only warns of a library with no versions at all
        return []
    wanted = [version for owner, version in user["linkage"]["needed_versions"] if owner == name]
    return sorted(set(wanted).difference(defined))


def _loaded_earlier(name: str, user: Library, search: LibrarySearch) -> Library | None:
    """A library in one of the `also_search` folders. What it needs in turn is its owner's care."""
    return _first_library([os.path.join(each, name) for each in search["also_search"]], user)


def _find_library(name: str, user: Library, search: LibrarySearch) -> Library | None:
    if "/" in name:
        found = _first_library(_search_folders(name, user["path"]), user)
    else:
        paths = [os.path.join(folder, name) for folder in _folders_for(user, search)]
        cached = _parse_once("/etc/ld.so.cache", _read_linker_cache) or {}
        paths += cached.get(name, [])
        paths += [os.path.join(folder, name) for folder in search["system"]]
        found = _first_library(paths, user)
    if found is None:
        folders = _neighbours_folders(search["also_search"])
        found = _first_library([os.path.join(folder, name) for folder in folders], user)
    if found is not None:
        search["loaded"][name] = found
        search["loaded"].setdefault(found["linkage"]["soname"], found)
    return found


def _folders_for(user: Library, search: LibrarySearch) -> list[str]:
    runpath = user["linkage"]["runpath"]
    if runpath:
        return search["library_path"] + _search_folders(runpath, user["path"])
    return user["rpath"] + search["library_path"]


def _neighbours_folders(folders: Sequence[str]) -> list[str]:
    """Where the libraries in some folders find their own, as torch's find NVIDIA's packages."""
    found = []
    for folder in filter(os.path.isdir, folders):
        for name in sorted(os.listdir(folder)):
            library = _open_library(os.path.join(folder, name), [])
            if library is not None:
                found += library["rpath"]
                found += _search_folders(library["linkage"]["runpath"], library["path"])
    return list(dict.fromkeys(found))


def _first_library(paths: list[str], user: Library) -> Library | None:
    for path in paths:
        library = _open_library(path, user["rpath"])
        if library is not None and library["linkage"]["abi"] == user["linkage"]["abi"]:
            return library
    return None


def _open_library(path: str, inherited: list[str]) -> Library | None:
    linkage = _parse_once(path, elf_linkage)
    if linkage is None:
        return None
    own = []
    if not linkage["runpath"]:
        own = _search_folders(linkage["rpath"], path)
    return {"path": path, "linkage": linkage, "rpath": own + inherited}


def _search_folders(text: str, owner: str) -> list[str]:
    """The entries of a search path. $LIB and $PLATFORM stay: only the linker knows their values."""
    if not text:
        return []
    origin = os.path.dirname(owner) or "."
    return [
        each.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for each in text.split(":")
    ]


def _parse_once(path: str, parse: Callable[[BinaryIO], Any]) -> Any:
    """None for a file that is missing or not sound. Many binaries need the same few libraries."""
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
    import struct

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
