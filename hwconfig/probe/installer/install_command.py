"""What an installer was asked to install, from its command line and the files that it names.

Whatever is not understood counts as one more package, so a mistake here can make a missing package
unknown, but never absent.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ...data.installers import OPTIONS_WITH_VALUE, SHORT_OPTIONS, TRUE_WORDS
from ...errors import HwconfigError
from ...project.requirements import Request, is_named
from ...project.toml import tomllib
from ...text import read_text

_ARCHIVE = re.compile(r"(.+)-\d[^-]*\.(?:tar\.gz|tgz|tar\.bz2|zip)")
_MAX_NESTING = 5

# They bring packages whose names the command line does not show.
_HIDING_OPTIONS = ("--group", "--extra", "--all-extras", "--requirements-from-script")
_HIDING_VARIABLES = ("PIP_REQUIREMENT", "PIP_EDITABLE", "PIP_GROUP")

_UPGRADING_OPTIONS = (
    "--upgrade",
    "--upgrade-package",
    "--force-reinstall",
    "--reinstall",
    "--ignore-installed",
)
_UPGRADING_VARIABLES = ("PIP_UPGRADE", "PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED")

_CONSTRAINT_OPTIONS = ("--constraint", "--constraints", "--override", "--overrides")


@dataclass
class CommandLine:
    """The arguments of pip, uv, Poetry or PDM."""

    words: list[str] = field(default_factory=list)  # subcommands, then requirements
    options: dict[str, list[str]] = field(default_factory=dict)  # by their long names

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> CommandLine:
        line = cls()
        rest = list(arguments)
        while rest:
            word = rest.pop(0)
            if word == "--":
                line.words += rest
                break
            if word.startswith("--"):
                name, equals, value = word.partition("=")
                if not equals and name in OPTIONS_WITH_VALUE and rest:
                    value = rest.pop(0)
                line.options.setdefault(name, []).append(value)
            elif word.startswith("-") and word != "-":
                rest[:0] = _spelled_out(word)
            else:
                line.words.append(word)
        return line

    @property
    def subcommand(self) -> str:
        return self.words[0] if self.words else ""

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def values(self, *names: str) -> list[str]:
        found: list[str] = []
        for name in names:
            found += self.options.get(name, ())
        return found


def _spelled_out(letters: str) -> list[str]:
    """Short options, such as -Ur or -Ckey=value, by their long names."""
    words = []
    for index, letter in enumerate(letters[1:], start=2):
        name = SHORT_OPTIONS.get(letter, f"--{letter}")
        words.append(name)
        if name in OPTIONS_WITH_VALUE:
            if letters[index:]:
                words.append(letters[index:].removeprefix("="))
            break
    return words


def pip_request(
    line: CommandLine, folder: Path, source: Path, environ: Mapping[str, str]
) -> Request:
    """For `pip install` and `uv pip install`, run in `folder`, while `source` is being built.

    `line.words` holds only requirements.
    """
    named = []
    complete = not line.has(*_HIDING_OPTIONS) and not any(map(environ.get, _HIDING_VARIABLES))
    builds_source = False
    for item in _items(line, folder, _MAX_NESTING):
        if item is None:
            complete = False
        elif _is_folder(item, folder, source):
            builds_source = True
        elif (name := _name_in_location(item)) and is_named(name):
            named.append(f"{name} @ file:///")
        elif is_named(item):
            named.append(item)
        else:
            complete = False
    return Request(
        requirements=tuple(named),
        complete=complete,
        names_source=builds_source,
        upgrades=line.has(*_UPGRADING_OPTIONS) or is_on(environ, *_UPGRADING_VARIABLES),
    )


def is_on(environ: Mapping[str, str], *names: str) -> bool:
    """Whether one of these switches is on, as pip reads them."""
    return any(environ.get(name, "").lower() in TRUE_WORDS for name in names)


def constraints_of(line: CommandLine, folder: Path, depth: int = _MAX_NESTING) -> list[str]:
    """The constraints in the files that the command names, or that its files of requirements do."""
    constraints = []
    for option in (*_CONSTRAINT_OPTIONS, "--requirement", "--requirements"):
        for value in line.values(option):
            path = folder / value
            for entry in _entries_in_file(path, depth) or ():
                if isinstance(entry, CommandLine):
                    constraints += constraints_of(entry, path.parent, depth - 1)
                elif option in _CONSTRAINT_OPTIONS and is_named(entry):
                    constraints.append(entry)
    return constraints


def _items(line: CommandLine, folder: Path, depth: int) -> list[str | None]:
    """Each requirement, path or URL. None stands for some that cannot be read."""
    items: list[str | None] = [*line.words, *line.values("--editable")]
    for option, values in line.options.items():
        # pip takes any unambiguous start of an option's name.
        if len(option) > 4 and "--requirements".startswith(option):
            for value in values:
                items += _items_in_file(folder / value, depth)
        elif len(option) > 3 and option != "--editable" and "--editable".startswith(option):
            items.append(None)
    return items


def _items_in_file(path: Path, depth: int) -> list[str | None]:
    entries = _entries_in_file(path, depth)
    if entries is None:
        return [None]
    items: list[str | None] = []
    for entry in entries:
        if isinstance(entry, CommandLine):
            items += _items(entry, path.parent, depth - 1)
        else:
            items.append(entry)
    return items


def _entries_in_file(path: Path, depth: int) -> list[str | CommandLine] | None:
    """Each requirement, and each line of options. None if the file cannot be read."""
    # A path such as /dev/stdin would mean our own input here.
    if depth == 0 or path.parts[1:2] in (("dev",), ("proc",)) or not os.path.isfile(path):
        return None
    entries: list[str | CommandLine] = []
    try:
        for text in read_text(path, str(path)).replace("\\\n", " ").splitlines():
            text = re.sub(r"(^|\s)#.*", "", text).strip()
            if text.startswith("-"):
                entries.append(CommandLine.parse(shlex.split(text)))
            elif text:
                entries.append(text.partition(" --")[0].strip())
    except (HwconfigError, ValueError):
        return None
    return entries


def _is_folder(item: str, folder: Path, source: Path) -> bool:
    if item.startswith("file:"):
        item = unquote(urlsplit(item).path)
    elif "/" not in item and not item.startswith("."):
        return False
    try:
        return (folder / item).samefile(source)
    except (OSError, ValueError):
        return False


def _name_in_location(item: str) -> str | None:
    """The project that an sdist's file or a repository is named after."""
    if re.match(r"[\w.\[\], -]+@", item) or "#" in item:
        return None
    last = item.rstrip("/").rpartition("/")[2]
    if item.startswith("git+"):
        return last.partition("@")[0].removesuffix(".git")
    archive = _ARCHIVE.fullmatch(last)
    return archive[1] if archive else None


def uv_lock_request(
    line: CommandLine, folder: Path, environment: Path, environ: Mapping[str, str]
) -> Request:
    """For `uv sync`, `uv run` and `uv add`, which write uv.lock before they install from it."""
    unknown = Request(complete=False)
    start = folder.joinpath(*line.values("--project")[-1:])
    root = _folder_with_lock(start)
    if root is None:
        return unknown
    if (root / environ.get("UV_PROJECT_ENVIRONMENT", ".venv")).resolve() != environment.resolve():
        return unknown
    try:
        packages = tomllib.loads(read_text(root / "uv.lock", "uv.lock"))["package"]
        versions: dict[str, list[str | None]] = {}
        for package in packages:
            if "virtual" not in package["source"]:
                versions.setdefault(package["name"], []).append(package.get("version"))
    except (HwconfigError, tomllib.TOMLDecodeError, KeyError, TypeError):
        return unknown

    requirements = []
    for name, locked in versions.items():
        if len(locked) == 1 and locked[0]:
            requirements.append(f"{name}=={locked[0]}")
        else:
            requirements.append(name)
    request = Request(requirements=tuple(requirements))
    if any(option.startswith("--with") for option in line.options):
        request = replace(request, complete=False)
    exact = line.has("--exact") or (line.subcommand == "sync" and not line.has("--inexact"))
    return replace(request, removes_others=exact)


def _folder_with_lock(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if (folder / "uv.lock").is_file():
            return folder
    return None
