"""The build's last step: putting the generated files and the binaries into the package."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from setuptools import Command

from hwconfig import render
from hwconfig.builder.assemble import assemble
from hwconfig.builder.finished import Finished
from hwconfig.errors import HwconfigError
from hwconfig.plan.model import Plan
from hwconfig.project import layout
from hwconfig.project.layout import in_package
from hwconfig.project.spec import Spec
from hwconfig.render.files import write_all

from .project import SourceTree
from .state import BuildState


def check_no_overwrite(distribution: Any, spec: Spec) -> None:
    tree = SourceTree(distribution)
    ours = tree.leftovers(spec.package)
    for name in [*layout.GENERATED, *(template.output for template in spec.templates)]:
        relative = in_package(spec.package, name)
        if relative not in ours and tree.locate(relative).exists():
            raise HwconfigError(
                f"{tree.locate(relative)} is in the way of a generated file.",
                "Move it or delete it.",
            )


class PlaceFiles(Command):
    """In an editable install the files go into the source tree, and otherwise into the wheel."""

    description = "write the frozen constants and the loaders"
    state: BuildState

    def initialize_options(self) -> None:
        self.build_lib: Any = None
        self.editable_mode = False
        self.placed: list[str] = []

    def finalize_options(self) -> None:
        self.set_undefined_options("build", ("build_lib", "build_lib"))
        self.tree = SourceTree(self.distribution)

    def run(self) -> None:
        state = self.state
        package = state.spec.package
        stale = {self._locate(each) for each in self.tree.leftovers(package)}
        binaries: frozenset[str] = frozenset()
        if state.plan is None:
            texts = render.unfrozen_files(state.spec, state.unfrozen, self.editable_mode)
            files = {in_package(package, name): text.encode() for name, text in texts.items()}
        else:
            finished = state.finished()
            stale.update(self._shadowing(state.plan, finished))
            finished = replace(finished, others=self._other_files(stale))
            assembled = assemble(state.plan, finished, self.editable_mode, self._locate)
            files, binaries = assembled.files, assembled.binaries
            state.report(assembled.plan, assembled.warnings)

        placed = {self._locate(relative): data for relative, data in files.items()}
        write_all(placed)
        for path in stale - placed.keys():
            path.unlink(missing_ok=True)
        for path in placed:
            # Bytecode is trusted for any file of the same size and second.
            for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
                cached.unlink()
        for relative in binaries:
            self._locate(relative).chmod(0o755)
        self.placed = list(files)

    def _locate(self, relative: str) -> Path:
        if self.editable_mode:
            return self.tree.locate(relative)
        return Path(self.build_lib, relative)

    def _shadowing(self, plan: Plan, finished: Finished) -> list[Path]:
        """Binaries from a build without hwconfig, which Python would import in a loader's place."""
        found = []
        for name, build in plan.compiled.extensions.items():
            if name in finished.extensions or not build.binaries:
                base = self._locate(name.replace(".", "/"))
                pattern = re.compile(rf"{re.escape(base.name)}(\.[\w-]+)?\.(so|pyd)")
                found += [path for path in base.parent.glob("*") if pattern.fullmatch(path.name)]
        return found

    def _other_files(self, stale: set[Path]) -> dict[str, Path]:
        """What setuptools and the project's own steps have put into the package."""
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
            if Path(source) not in stale and ".." not in relative.parts and os.path.isfile(source):
                found[relative.as_posix()] = Path(source)
        return found

    def get_source_files(self) -> list[str]:
        return []

    def get_outputs(self) -> list[str]:
        return [os.path.join(self.build_lib, relative) for relative in self.placed]

    def get_output_mapping(self) -> dict[str, str]:
        if not self.editable_mode:
            return {}
        return {os.path.join(self.build_lib, each): str(self._locate(each)) for each in self.placed}
