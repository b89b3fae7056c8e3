"""An installer's arguments, and the options that it takes from variables and files."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...data.installers import HARMLESS, INTERPRETED, OTHER_SPELLINGS, TRUE_WORDS, WITHIN_LOCK
from ...project.toml import tomllib

Options = dict[str, list[str]]  # each option's values, by its long name; the last one wins

_TAKES_VALUE = frozenset(re.findall(r"(\S+)=", HARMLESS + INTERPRETED + WITHIN_LOCK))


@dataclass
class CommandLine:
    """The arguments of pip, uv, Poetry or PDM."""

    words: list[str] = field(default_factory=list)  # subcommands, then requirements
    options: Options = field(default_factory=dict)

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> CommandLine:
        """Parses arguments. The value of an unlisted option is read as a positional word."""
        line = cls()
        rest = list(arguments)
        while rest and line.words[:-1] != ["run"]:  # what follows `uv run PROGRAM` is not uv's
            word = rest.pop(0)
            if word.startswith("--"):
                name, _, value = word[2:].partition("=")
            elif word.startswith("-"):
                name, value = word[1:2], word[2:].removeprefix("=")
                if value and _long_name(name) not in _TAKES_VALUE:  # as in -qU
                    rest.insert(0, f"-{value}")
                    value = ""
            else:
                line.words.append(word)
                continue
            lacks_value = _long_name(name) in _TAKES_VALUE and not value and "=" not in word
            if lacks_value and rest and not rest[0].startswith("--"):
                value = rest.pop(0)
            line.options.setdefault(_long_name(name), []).append(value or "true")
        return line

    @property
    def subcommand(self) -> str:
        return self.words[0] if self.words else ""

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]

    def is_on(self, *names: str) -> bool:
        """Whether one of these switches is on."""
        return any(self.options.get(name, [""])[-1].lower() in TRUE_WORDS for name in names)

    def over(self, defaults: Options) -> CommandLine:
        """This command line, with options from elsewhere placed before its own."""
        names = {*defaults, *self.options}
        options = {name: defaults.get(name, []) + self.values(name) for name in names}
        return CommandLine(self.words, options)


def pip_defaults(environ: Mapping[str, str], prefix: Path) -> Options:
    """What `pip install` takes from pip.conf and PIP_*. `prefix` is the environment it runs in."""
    named = environ.get("PIP_CONFIG_FILE", "")
    system, user = _config_folders(environ)
    files = [folder / "pip/pip.conf" for folder in system] + [Path("/etc/pip.conf")]
    if not os.path.exists(named):
        files += [_home(environ) / ".pip/pip.conf", user / "pip/pip.conf"]
    parser = configparser.RawConfigParser()
    entries: dict[str, str] = {}
    try:
        if named != os.devnull:
            parser.read([*files, prefix / "pip.conf", named], encoding="utf-8")
    except (configparser.Error, ValueError):
        return {"pip.conf": []}
    for section in filter(parser.has_section, ["global", "install"]):
        entries.update(parser.items(section))
    return _as_options(entries) | _from_variables(environ, "PIP_")


def uv_defaults(line: CommandLine, environ: Mapping[str, str], *folders: Path) -> Options:
    """What UV_* sets, and the names in every file that uv might read in one of `folders`."""
    system, user = _config_folders(environ)
    files = [folder / "uv/uv.toml" for folder in (*system, Path("/etc"), user)]
    files += [folders[0] / name for name in line.values("config-file")]
    for start in (*folders, *(folders[0] / name for name in line.values("project"))):
        for folder in (start, *start.parents):
            files += [folder / "uv.toml", folder / "pyproject.toml"]
    options: Options = {}
    for path in filter(os.path.isfile, files):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8"))
            if path.name == "pyproject.toml":
                table = table.get("tool", {}).get("uv", {})
            options |= {name: [] for name in [*table.pop("pip", ()), *table]}
        except (OSError, ValueError, AttributeError, TypeError):
            options[path.name] = []
    return options | uv_variables(environ)


def uv_variables(environ: Mapping[str, str]) -> Options:
    """Credentials such as UV_INDEX_NAME_USERNAME are left out, and so are uv's own variables."""
    options = _from_variables(environ, "UV_")
    left_out = ("index-", "publish-", "internal-")
    return {name: values for name, values in options.items() if not name.startswith(left_out)}


def _from_variables(environ: Mapping[str, str], prefix: str) -> Options:
    return _as_options({k[len(prefix) :]: v for k, v in environ.items() if k.startswith(prefix)})


def _as_options(entries: Mapping[str, str]) -> Options:
    options = {}
    for key, value in entries.items():
        name = _long_name(key.lower().replace("_", "-").removeprefix("--"))
        if value:
            options[name] = value.split() if name in ("requirement", "constraint") else [value]
    return options


def _long_name(name: str) -> str:
    return OTHER_SPELLINGS.get(name, name)


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or os.path.expanduser("~"))


def _config_folders(environ: Mapping[str, str]) -> tuple[list[Path], Path]:
    """The system's folders of configuration files, and the user's."""
    system = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user = environ.get("XDG_CONFIG_HOME") or _home(environ) / ".config"
    return list(map(Path, system)), Path(user)
