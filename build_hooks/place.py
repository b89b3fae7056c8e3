"""The build's last step: putting the generated files and the binaries into the package."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from setuptools import Command

from hwconfig import render
from hwconfig.errors import HwconfigError
from hwconfig.plan import plan_constants
from hwconfig.plan.model import Build, Plan
from hwconfig.project import layout
from hwconfig.project.layout import in_package
from hwconfig.project.spec import Spec
from hwconfig.render.files import write_all

from .project import SourceTree
from .state import BuildState
from .verify import verify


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

    def _place(self, relative: str) -> Path:
        return self.tree.locate(relative) if self.editable_mode else Path(self.build_lib, relative)

    def run(self) -> None:
        state, package = self.state, self.state.spec.package
        files: dict[str, bytes] = {}
        if state.plan is None:
            texts = render.unfrozen_files(state.spec, state.unfrozen, self.editable_mode)
        else:
            names = self._binaries(files)
            final = self._final_plan()
            self._loaders(final, names, files)
            own = [in_package(package, template.output) for template in state.spec.templates]
            listed = tuple(sorted([*files, *own]))
            texts = render.package_files(final, names, listed, self.editable_mode)
            for note in final.notes:
                self.warn(note)
        files.update({in_package(package, name): text.encode() for name, text in texts.items()})
        stale = [self._place(each) for each in self.tree.leftovers(package) - files.keys()]
        stale += self._shadowing({self._place(each) for each in files})
        write_all({self._place(relative): data for relative, data in files.items()})
        for path in stale:
            path.unlink(missing_ok=True)
        for path in map(self._place, files):
            # Bytecode is trusted for any file of the same size and second.
            for cached in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                cached.unlink()
            if path.suffix in (".so", ".pyd"):
                path.chmod(0o755)
        self.placed = list(files)

    def _binaries(self, files: dict[str, bytes]) -> dict[str, dict[str, str]]:
        """Names each binary after its variant, so that only the loader can import it."""
        state, names = self.state, dict[str, dict[str, str]]()
        for name, built in sorted(state.binaries.items()):
            folder, _, module = name.rpartition(".")
            for variant, path in built.items():
                data, file = path.read_bytes(), path.name
                state.notes += verify(state.decided, name, path)
                if re.search(rb"PyInitU?_|PyModExport", data):
                    file = f"{module}.{variant}{path.name.removeprefix(module)}"
                    names.setdefault(name, {})[variant] = file
                elif len(built) == 1:
                    state.notes.append(
                        f"{name} is not a Python module, so no loader checks the CPU for it"
                    )
                else:
                    raise HwconfigError(
                        f"{name} has variants, but defines no PyInit_{module} to load them by.",
                        "Make it a Python module, or drop its `variants`.",
                    )
                files[in_package(folder, file)] = data
        if state.cpu_check:
            files[in_package(state.spec.package, state.cpu_check.name)] = (
                state.cpu_check.read_bytes()
            )
        return names

    def _final_plan(self) -> Plan:
        """The plan again, for what was really compiled."""
        state, first = self.state, self.state.decided
        builds = dict(first.compiled.extensions)
        for name, build in builds.items():
            if state.binaries.get(name) == {}:
                builds[name] = Build(why="it is optional, and failed to compile")
            elif state.torch and name in state.torch_users:
                builds[name] = replace(build, torch=state.torch.version)
        if state.dropped:
            flags = ", ".join(sorted(state.dropped))
            state.notes.append(f"left out {flags}, since the target decides the CPU and the GPU")
        if builds == first.compiled.extensions and not state.notes:
            return first
        notes = (*first.compiled.notes, *sorted(set(state.notes)))
        compiled = replace(first.compiled, extensions=builds, notes=notes)
        return plan_constants(first.target, first.spec, first.toolchain, compiled)

    def _loaders(
        self, final: Plan, names: dict[str, dict[str, str]], files: dict[str, bytes]
    ) -> None:
        state = self.state
        for name, binaries in names.items():
            relative, check = f"{name.replace('.', '/')}.py", ""
            if state.cpu_check:
                target = self._place(in_package(state.spec.package, state.cpu_check.name))
                check = Path(os.path.relpath(target, self._place(relative).parent)).as_posix()
            files[relative] = render.loader(final, name, binaries, check).encode()

    def _shadowing(self, new: set[Path]) -> list[Path]:
        """Binaries from a build without hwconfig, which Python would import in a loader's place."""
        found = []
        for name in self.state.spec.extensions:
            build = self.state.decided.compiled.extensions[name]
            if name in self.state.binaries or not build.binaries:
                base = self._place(name.replace(".", "/"))
                pattern = re.compile(rf"{re.escape(base.name)}(\.[\w-]+)?\.(so|pyd)")
                found += [p for p in base.parent.glob("*") if pattern.fullmatch(p.name)]
        return [path for path in found if path not in new]

    def get_source_files(self) -> list[str]:
        return []

    def get_outputs(self) -> list[str]:
        return [os.path.join(self.build_lib, relative) for relative in self.placed]

    def get_output_mapping(self) -> dict[str, str]:
        placed = self.placed if self.editable_mode else []
        return {os.path.join(self.build_lib, each): str(self._place(each)) for each in placed}
