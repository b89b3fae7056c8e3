"""Handles `python setup.py ...` when it is run directly, and not by a front end."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import setuptools

from hwconfig.data.installers import TRUE_WORDS
from hwconfig.project.toml import tomllib

from ..entry_point import BACKEND

#: Commands whose result is what they leave in build/.
_STEPS = {"build", "build_clib", "build_ext", "build_py"}
_PACKAGERS = {"bdist", "bdist_dumb", "bdist_egg", "bdist_wheel", "install", "install_lib"}
_EDITABLE = {"editable_wheel"}
if int(setuptools.__version__.partition(".")[0]) < 80:  # since then it runs pip, and so the backend
    _EDITABLE.add("develop")


def take_over(distribution: Any) -> None:
    if _names_our_backend():
        distribution.run_commands = lambda: _run_commands(distribution)


def _names_our_backend() -> bool:
    """Whether the project names our backend, or an in-tree backend that imports ours."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # setuptools reports it
        text = Path("pyproject.toml").read_text(encoding="utf-8")
        system = tomllib.loads(text)["build-system"]
        module = str(system["build-backend"]).partition(":")[0]
        if module == BACKEND:
            return True
        for folder in system["backend-path"]:
            path = Path(folder, *module.split(".")).with_suffix(".py")
            if path.is_file() and b"hwconfig.build_hooks" in path.read_bytes():
                return True
    return False


def _run_commands(distribution: Any) -> None:
    commands = list(distribution.commands)
    builders = [each for each in commands if each in _STEPS | _PACKAGERS | _EDITABLE]
    if not builders and "sdist" not in commands:
        type(distribution).run_commands(distribution)
        return

    from hwconfig.builder.project_folder import Project, hook_call
    from hwconfig.project.pyproject import read_document

    from .distribution import check_document

    split = commands.index(builders[0]) if builders else len(commands)
    earlier, later = commands[:split], commands[split:]
    if "sdist" in later:  # it must still see the extensions that a build skips
        earlier.append("sdist")
        later = [each for each in later if each != "sdist"]
    with hook_call():
        project = Project(Path.cwd(), read_document(Path.cwd()), None)
        check_document(project)
        _run_earlier(project, distribution, earlier)
        if later:
            _run_builders(project, distribution, later)


def _run_earlier(project: Any, distribution: Any, commands: list[str]) -> None:
    from .hooks import packing

    with contextlib.ExitStack() as stack:
        if "sdist" in commands:
            stack.enter_context(packing(project, distribution))
        for command in commands:
            distribution.run_command(command)
    # These have already created the build's commands, from classes that are not extended yet.
    for command in list(distribution.command_obj):
        if command.startswith("build"):
            del distribution.command_obj[command]
            distribution.have_run.pop(command, None)


def _run_builders(project: Any, distribution: Any, commands: list[str]) -> None:
    from .commands import PLACE_FILES, building

    in_place = _is_set(distribution, "build_ext", "inplace") and "build_ext" in commands
    packs = not _PACKAGERS.isdisjoint(commands)
    leaves_build = "build" in commands or (not in_place and not _STEPS.isdisjoint(commands))
    reuses_build = any(_is_set(distribution, each, "skip_build") for each in commands)
    editable = in_place or not _EDITABLE.isdisjoint(commands)
    fresh = not reuses_build and (packs or not leaves_build)
    with building(project, distribution, editable=editable, fresh=fresh) as build:
        own_folder = distribution.get_option_dict("build_ext").get("build_lib")
        if own_folder and not packs:  # the loaders go where the binaries were asked for
            distribution.get_option_dict(PLACE_FILES)["build_lib"] = own_folder
        if not fresh and not reuses_build:
            place_files = distribution.get_command_obj(PLACE_FILES)
            place_files.ensure_finalized()
            build.remove_last_build(Path(place_files.build_lib))
        for command in commands:
            distribution.run_command(command)
        if not distribution.have_run.get("build_ext") or "editable_wheel" in commands:
            return
        if distribution.get_command_obj("build_ext").inplace:
            distribution.reinitialize_command(PLACE_FILES).editable_mode = True
        distribution.run_command(PLACE_FILES)


def _is_set(distribution: Any, command: str, option: str) -> bool:
    _, value = distribution.get_option_dict(command).get(option, ("", 0))
    return str(value).lower() in TRUE_WORDS
