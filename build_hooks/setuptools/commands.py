"""Running the steps of a PackageBuild from setuptools' build commands."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from setuptools import Command

from hwconfig.builder.finished import Finished
from hwconfig.builder.outputs import snapshot
from hwconfig.builder.package_build import PackageBuild
from hwconfig.builder.project_folder import Project
from hwconfig.errors import HwconfigError

from .distribution import Mixin, extend, full_name, read_distribution

PLACE_FILES = "build_hwconfig"


@contextlib.contextmanager
def building(
    project: Project, distribution: Any, editable: bool, fresh: bool = True
) -> Iterator[PackageBuild]:
    """Prepares setuptools' commands. Unless `fresh`, they build into the usual build/."""
    spec, tree = read_distribution(project, distribution)
    with PackageBuild(project, spec, tree, editable) as build:
        if fresh:  # a leftover build/ would put old binaries beside new constants
            options = distribution.get_option_dict("build")
            options["build_base"] = ("hwconfig", str(build.scratch / "build"))
        declared = [(full_name(distribution, e), e) for e in distribution.ext_modules or ()]
        wanted = [(name, each) for name, each in declared if name not in build.skipped]
        distribution.ext_modules = [each for _, each in wanted]
        context = build.prepare(
            extensions=[name for name, _ in wanted],
            linked_to_torch=[name for name, each in wanted if "c10" in each.libraries],
        )
        if context:
            from .build_ext import extend_compiling_commands  # pure Python need not import it

            extend_compiling_commands(distribution, context)
        _set_platform(distribution, build.platform_tag())
        extend(distribution, "build", _BuildThenPlace)
        distribution.cmdclass[PLACE_FILES] = type(PLACE_FILES, (PlaceFiles,), {"build": build})
        yield build


@contextlib.contextmanager
def building_wheel(project: Project, distribution: Any) -> Iterator[None]:
    """Wraps the backend's wheel build. The wheel is delivered only if nothing is raised."""
    editable = "editable_wheel" in distribution.commands
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(building(project, distribution, editable))
        except HwconfigError as error:
            if editable or not may_take_prebuilt(distribution):
                raise
            for command in ("build", "build_ext"):  # it matters only if there is no such wheel
                extend(distribution, command, _Stopped, hwconfig_error=error)
        yield
    if distribution.have_run.get(PLACE_FILES):
        return
    folder = getattr(distribution.command_obj.get("bdist_wheel"), "dist_dir", None)
    wheels = list(Path(folder).glob("*.whl")) if folder else []
    if len(wheels) != 1:
        raise HwconfigError(
            "the project made its wheel without running `build`, so it would have no constants.",
            'Let its bdist_wheel command call self.run_command("build"), and unset skip_build.',
        )
    from hwconfig.installed.prebuilt import accept_prebuilt

    accept_prebuilt(wheels[0], read_distribution(project, distribution)[0], project.build_env)


def may_take_prebuilt(distribution: Any) -> bool:
    """Whether the project has its own bdist_wheel, which may download a wheel and build nothing."""
    command = distribution.get_command_class("bdist_wheel")
    return not command.run.__module__.startswith(("setuptools.", "wheel."))


class _Stopped(Mixin):
    """A mixin for a command that cannot run, because the build could not be planned."""

    hwconfig_error: HwconfigError

    def run(self) -> None:
        raise self.hwconfig_error


def _set_platform(distribution: Any, tag: str | None) -> None:
    """Sets the wheel's platform, unless the project or the user has named one."""
    options = distribution.get_option_dict("bdist_wheel")
    if tag and "plat_name" not in options:
        options["plat_name"] = ("hwconfig", tag)
        running = distribution.command_obj.get("bdist_wheel")
        if running and not getattr(running, "plat_name_supplied", False):  # it has read its options
            running.plat_name, running.plat_name_supplied = tag, True


class _BuildThenPlace(Mixin):
    """A mixin for the project's `build`, which adds hwconfig's step at the end."""

    _libraries_at_placing: set[str] | None = None

    def get_sub_commands(self) -> list[str]:
        return [*super().get_sub_commands(), PLACE_FILES]

    def run(self) -> None:
        super().run()
        verified = self._libraries_at_placing
        if verified is not None and self._libraries() - verified:
            # Its `run` has added binaries since our step, and they must be verified too.
            for path in self.get_finalized_command(PLACE_FILES).get_outputs():
                os.unlink(path)
            self.distribution.have_run[PLACE_FILES] = False
        # Its `run` may have skipped these. None runs twice, and `install` would run them after us.
        if self.distribution.has_pure_modules():
            self.run_command("build_py")
        if self.distribution.has_ext_modules():
            self.run_command("build_ext")
        self.run_command(PLACE_FILES)

    def run_command(self, command: str) -> None:
        super().run_command(command)
        if command == PLACE_FILES:
            self._libraries_at_placing = self._libraries()

    def _libraries(self) -> set[str]:
        return set(snapshot(Path(self.build_lib)))


class PlaceFiles(Command):
    """In an editable install the files go into the source tree, and otherwise into the wheel."""

    description = "write the frozen constants and the loaders"
    build: PackageBuild

    def initialize_options(self) -> None:
        self.build_lib: Any = None
        self.editable_mode = False
        self.placed: list[str] = []

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))

    def run(self) -> None:
        compiled = getattr(self.distribution, "hwconfig_finished", Finished())
        folder = None if self.editable_mode else Path(self.build_lib)
        self.placed = self.build.place(replace(compiled, others=self._other_files()), folder)
        _set_platform(self.distribution, self.build.platform_tag())

    def _other_files(self) -> dict[str, Path]:
        """Lists what setuptools and the project's own steps have put into the package."""
        if self.editable_mode:
            # The source tree also holds files that are no part of the package.
            outputs = {}
            for command in ("build_py", "build_ext"):
                finalized: Any = self.get_finalized_command(command)
                if hasattr(finalized, "get_output_mapping"):  # distutils' own commands lack it
                    outputs.update(finalized.get_output_mapping())
        elif "build_lib" not in self.distribution.get_option_dict(self.get_command_name()):
            outputs = {path: path for path in Path(self.build_lib).rglob("*")}
        else:  # `build_ext --build-lib DIR` may name a folder that holds much else
            build_ext: Any = self.get_finalized_command("build_ext")
            outputs = {path: path for path in build_ext.get_outputs()}
        found = {}
        for output, source in outputs.items():
            relative = Path(os.path.relpath(output, self.build_lib))
            if ".." not in relative.parts and os.path.isfile(source):
                found[relative.as_posix()] = Path(source)
        return found

    def get_source_files(self) -> list[str]:
        return []

    def get_outputs(self) -> list[str]:
        return [os.path.join(self.build_lib, relative) for relative in self.placed]

    def get_output_mapping(self) -> dict[str, str]:
        if not self.editable_mode:
            return {}
        locate = self.build.tree.locate
        return {os.path.join(self.build_lib, each): str(locate(each)) for each in self.placed}
