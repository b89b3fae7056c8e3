"""What the installer that runs this build can give it."""

from __future__ import annotations

import configparser
import contextlib
import importlib.util
import os
import platform
import sys
import sysconfig
from pathlib import Path
from urllib.parse import unquote

from hwconfig.data.installers import TRUE_WORDS

_DECODER = "iced-x86>=1.21"
_OFFLINE_VARIABLES = ("PIP_NO_INDEX", "UV_NO_INDEX", "UV_OFFLINE")


def isolated_environment() -> Path | None:
    """The folder that pip, uv or build made for this build alone."""
    if sys.platform == "win32":  # it would be reached by a symbolic link, which takes a privilege
        return None
    for entry in [sys.prefix, *sys.path]:
        for folder in [Path(entry), *Path(entry).parents]:
            if "build-env-" in folder.name or folder.parent.name.startswith("builds-v"):
                return folder
    return None


def decoder_requirement() -> list[str]:
    """The decoder for the cpu-leak check, unless asking for it would fail the install."""
    if not _decoder_has_a_wheel():
        return []
    arguments = _installer_arguments()
    if {"--no-isolation", "-n", "-nx", "-wn", "-nw", "--no-build-isolation"} & set(arguments):
        # Nothing will be installed, and `python -m build` stops for what is missing.
        return [_DECODER] if importlib.util.find_spec("iced_x86") else []
    config = _pip_config()
    if _is_offline(arguments, config) and not _decoder_is_at_hand(arguments, config):
        return []
    return [_DECODER]


def _decoder_has_a_wheel() -> bool:
    """Only ELF files are decoded, so its wheels for other systems are of no use."""
    return (
        sys.platform == "linux"
        and sys.implementation.name == "cpython"
        and platform.machine() == "x86_64"
        and sys.maxsize > 2**32
        and platform.libc_ver()[0] == "glibc"
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
    )


def _installer_arguments() -> list[str]:
    try:
        return os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")
    except OSError:
        return []


def _pip_config() -> dict[str, str]:
    home = os.path.expanduser("~")
    user = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    folders = ["/etc/xdg/pip", "/etc", f"{home}/.pip", f"{user}/pip", sys.prefix]
    paths = [f"{folder}/pip.conf" for folder in folders]
    parser = configparser.RawConfigParser()
    with contextlib.suppress(configparser.Error, ValueError):  # pip has reported it, if it reads it
        parser.read([*paths, os.environ.get("PIP_CONFIG_FILE", "")])
    options = {}
    for section in ("global", "install", "wheel"):
        if parser.has_section(section):
            options.update({key.replace("_", "-"): value for key, value in parser.items(section)})
    return options


def _is_offline(arguments: list[str], config: dict[str, str]) -> bool:
    if "--no-index" in arguments or "--offline" in arguments:
        return True
    switches = [os.environ.get(name, "") for name in _OFFLINE_VARIABLES]
    return any(value.lower() in TRUE_WORDS for value in [*switches, config.get("no-index", "")])


def _decoder_is_at_hand(arguments: list[str], config: dict[str, str]) -> bool:
    """Whether a --find-links folder has its wheel."""
    links = os.environ.get("PIP_FIND_LINKS", config.get("find-links", "")).split()
    if arguments and Path(arguments[0]).stem == "uv":
        links = os.environ.get("UV_FIND_LINKS", "").split(",")
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if before in ("-f", "--find-links"):
            links.append(argument)
        elif argument.startswith("--find-links="):
            links.append(argument.partition("=")[2])
    for link in filter(None, links):
        folder = Path(os.environ.get("PWD", ""), unquote(link.removeprefix("file://")))
        if os.path.isdir(folder) and any(folder.glob("iced_x86-*linux*x86_64.whl")):
            return True
    return False
