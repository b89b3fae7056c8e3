"""The options that `pip install` takes from its configuration files."""

from __future__ import annotations

import configparser
import os
from collections.abc import Mapping
from pathlib import Path


def configured_options(environ: Mapping[str, str], prefix: Path) -> dict[str, str]:
    """Each option as the variable that would set it, such as PIP_TARGET."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(environ, prefix), encoding="utf-8")
    except (configparser.Error, ValueError):
        return {}
    options = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            for name, value in parser.items(section):
                options["PIP_" + name.removeprefix("--").replace("-", "_").upper()] = value
    return options


def _files(environ: Mapping[str, str], prefix: Path) -> list[str]:
    """In pip's order on Linux: a later file overrides an earlier one."""
    named = environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    files = []
    for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        files.append(f"{folder}/pip/pip.conf")
    files.append("/etc/pip.conf")
    if not os.path.exists(named):
        home = environ.get("HOME") or os.path.expanduser("~")
        config = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
        files += [f"{home}/.pip/pip.conf", f"{config}/pip/pip.conf"]
    return [*files, f"{prefix}/pip.conf", named]
