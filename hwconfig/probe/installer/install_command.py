"""What pip or uv was asked to install.

Only the options in data/installers.py, plain requirements and this project's own location are
understood. Anything else is reported as unread, which makes facts unknown but never wrong.
"""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ...data.installers import HARMLESS, INTERPRETED, WITHIN_LOCK
from ...errors import HwconfigError
from ...project.requirements import SOME_URL, is_named
from ...project.toml import tomllib
from ...text import read_text
from .command_line import CommandLine, Options

_ARCHIVE = re.compile(r"(?:.*/)?([\w.-]+)-\d[^-/]*\.(?:tar\.gz|tgz|tar\.bz2|zip)")
_REPOSITORY = re.compile(r"git\+[^#]*/([\w.-]+?)(?:\.git)?/?(?:@[^#/]*)?")


@dataclass(frozen=True)
class InstallRequest:
    """What an installer was asked to do, besides installing the project that it is building."""

    complete: bool = False  # the command was seen, so these fields say all that it does
    unread: str = ""  # a part of the command that may install or replace anything
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    locked: tuple[str, ...] | None = None  # all that a lock file allows it to install
    follows_dependencies: bool = False  # it is known to install what is missing of them
    skips_dependencies: bool = False  # it may leave them out
    upgrades_named: bool = False  # it may replace `requirements`, even where they are met
    upgrades_all: bool = False  # it may replace their dependencies and the project's too
    removes_others: bool = False  # it may uninstall what is not required
    only_sees: Path | None = None  # it takes packages outside this folder for missing


def unread_request(what: str, removes_others: bool = False) -> InstallRequest:
    return InstallRequest(unread=what, follows_dependencies=True, removes_others=removes_others)


def pip_request(line: CommandLine, folder: Path, source: Path) -> InstallRequest:
    """For `pip install`, run in `folder`, which is building `source`.

    `line` holds only requirements as its words, and includes the options from pip's defaults.
    """
    items = [*line.words, *line.values("editable")]
    constraints: list[str] = []
    unlisted = _unlisted(line.options, HARMLESS, INTERPRETED)
    unread = []
    files = _named_files(line, folder)
    for option, path in files:  # the list grows as files name others
        try:
            entries, inner = _read_requirements(path)
        except (HwconfigError, ValueError):
            unread.append(f"a file of {option}s")
            continue
        (items if option == "requirement" else constraints).extend(entries)
        items += inner.values("editable")
        unlisted += _unlisted(inner.options, HARMLESS, "requirement editable constraint")
        files += [each for each in _named_files(inner, path.parent) if each not in files]

    # `--reinstall-package NAME` replaces a package just as a URL for it would.
    for name in line.values("upgrade-package", "reinstall-package"):
        items.append(f"{name} @ {SOME_URL}")
    named = [_with_name(item) for item in items if not _is_folder(item, folder, source)]
    if not all(map(is_named, [*named, *constraints])):
        unread.append("a path or a URL")
    is_eager = line.values("upgrade-strategy")[-1:] == ["eager"] and line.is_on("upgrade")
    ignores_installed = line.is_on("reinstall", "ignore-installed") or "target" in line.options
    skips_dependencies = line.is_on("no-deps") or bool(unlisted)
    return InstallRequest(
        complete=True,
        unread=", ".join([*unlisted, *unread]),
        requirements=tuple(filter(is_named, named)),
        constraints=tuple(filter(is_named, constraints)),
        follows_dependencies=not skips_dependencies,
        skips_dependencies=skips_dependencies,
        upgrades_named=line.is_on("upgrade"),
        upgrades_all=is_eager or ignores_installed,
    )


def uv_pip_request(
    line: CommandLine, defaults: Options, folder: Path, source: Path
) -> InstallRequest:
    """For `uv pip install` and `uv pip sync`."""
    action, *words = line.words[1:]
    asked = CommandLine(words, {**line.options, "upgrade-strategy": ["eager"]})
    if action == "sync":  # its arguments are files of requirements, and it adds nothing to them
        implied = {"requirement": words, "no-deps": ["true"], "exact": ["true"]}
        asked = CommandLine([], asked.options | implied)
    # We do not know which of uv's files apply, so only harmless defaults are understood.
    for name in defaults.keys() - _names_in(HARMLESS, "constraint"):
        asked.options[f"{name} in uv's settings"] = []
    asked = asked.over({"constraint": defaults.get("constraint", [])})
    removes_others = "exact" in asked.options or "exact" in defaults
    return replace(pip_request(asked, folder, source), removes_others=removes_others)


def uv_lock_request(line: CommandLine, folder: Path, environment: Path) -> InstallRequest:
    """For `uv sync`, `uv run` and `uv add`, which write uv.lock before they install from it."""
    exact = "exact" in line.options or (line.subcommand == "sync" and "inexact" not in line.options)
    start = folder.joinpath(*line.values("project")[-1:]).resolve()
    root = next((each for each in (start, *start.parents) if (each / "uv.lock").is_file()), start)
    locked_for = root / (line.values("project-environment") or [".venv"])[-1]
    if locked_for.resolve() != environment.resolve():
        return unread_request("an environment other than the project's", exact)
    try:
        packages = tomllib.loads(read_text(root / "uv.lock", "uv.lock"))["package"]
        locked = [_locked(each) for each in packages if "virtual" not in each["source"]]
    except (HwconfigError, ValueError, KeyError, TypeError):
        return unread_request("the file uv.lock", exact)
    unlisted = _unlisted(line.options, HARMLESS, INTERPRETED, WITHIN_LOCK)
    return InstallRequest(
        complete=True,
        unread=", ".join(unlisted),
        locked=tuple(locked),
        follows_dependencies=not unlisted,
        skips_dependencies=bool(unlisted),
        removes_others=exact,
    )


def _locked(package: dict[str, str]) -> str:
    if "registry" in package["source"]:
        return f"{package['name']}==={package['version']}"
    return f"{package['name']} @ {SOME_URL}"


def is_harmless(line: CommandLine) -> bool:
    return not _unlisted(line.options, HARMLESS)


def _unlisted(options: Options, *lists: str) -> list[str]:
    return [f"the option {name}" for name in sorted(options.keys() - _names_in(*lists))]


def _names_in(*lists: str) -> set[str]:
    return set(" ".join(lists).replace("=", "").split())


def _named_files(line: CommandLine, folder: Path) -> list[tuple[str, Path]]:
    """The files of requirements and of constraints, each with its option."""
    return [
        (option, Path(os.path.normpath(folder / name)))
        for option in ("requirement", "constraint")
        for name in line.values(option)
    ]


def _read_requirements(path: Path) -> tuple[list[str], CommandLine]:
    """A file's requirements, and its options."""
    # A path such as /dev/stdin would mean our own input here.
    if path.parts[1:2] in (("dev",), ("proc",)) or not os.path.isfile(path):
        raise ValueError(path)
    entries, options = [], []
    for text in read_text(path, str(path)).replace("\\\n", " ").splitlines():
        text = re.sub(r"(^|\s)#.*", "", text).strip()
        if text.startswith("-"):
            options += shlex.split(text)
        elif text:
            entries.append(text.partition(" --")[0].strip())
    return entries, CommandLine.parse(options)


def _is_folder(item: str, folder: Path, source: Path) -> bool:
    if item.startswith("file:"):
        item = unquote(urlsplit(item).path)
    elif "/" not in item and not item.startswith("."):
        return False
    try:
        return (folder / item).samefile(source)
    except (OSError, ValueError):
        return False


def _with_name(item: str) -> str:
    """An sdist or a repository, as a requirement on the project that it is named after."""
    location = None if is_named(item) else _ARCHIVE.fullmatch(item) or _REPOSITORY.fullmatch(item)
    return f"{location[1]} @ {SOME_URL}" if location else item
