"""One build of a wheel or an editable install, from its plan to its files and its tag."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .. import render
from ..errors import HwconfigError
from ..pipeline import plan_for_build
from ..plan import plan_constants
from ..plan.checks import before_compiling, is_waiver
from ..plan.model import Build, Plan
from ..probe.hardware import resources
from ..project import layout
from ..project.layout import in_package
from ..project.spec import Extension, Spec
from ..render import exports
from ..render.files import write_all
from ..target.frameworks import Torch
from . import platforms
from .assemble import Assembled, assemble
from .context import BuildContext, Jobs, Notes
from .finished import Finished, binary_pattern, has_binaries
from .folders import Folders, find_kept_root, open_folders
from .project_folder import Project, SourceTree, recorded_files


class PackageBuild(contextlib.ExitStack):
    """Making one plans the build. Its folders last until its `with` block ends.

        with PackageBuild(project, spec, tree, editable) as build:
            context = build.prepare(extensions)    # all but `build.skipped`
            finished = ...                         # the back end compiles, as `context` says
            build.place(finished, folder)          # verifies, and writes the package's files
            tag = build.platform_tag()

    Any step raises HwconfigError where the build must stop.
    """

    def __init__(self, project: Project, spec: Spec, tree: SourceTree, editable: bool) -> None:
        super().__init__()
        tree.check_no_overwrite(spec)
        self.spec = spec
        self.tree = tree
        self.project = project
        self._editable = editable
        self._plan, self._why_unfrozen = _plan_or_reason(project, spec)
        self._notes = Notes()
        self._has_extensions = False
        self._draft: Assembled | None = None  # the package as planned, before anything is compiled
        self._placed: Assembled | None = None
        temporary = self.enter_context(tempfile.TemporaryDirectory(prefix="hwconfig-"))
        self.scratch = Path(temporary).absolute()

    @property
    def plan(self) -> Plan:
        """The build's plan. Only the build of hwconfig itself may lack one."""
        assert self._plan is not None
        return self._plan

    @property
    def skipped(self) -> set[str]:
        """The extensions that this build leaves out."""
        builds = self._plan.compiled.extensions if self._plan else {}
        return {name for name, build in builds.items() if not build.binaries}

    @property
    def wanted(self) -> list[str]:
        """The extensions that this build does not leave out."""
        skipped = self.skipped
        return [name for name in self.plan.spec.extensions if name not in skipped]

    def prepare(
        self, extensions: Collection[str], linked_to_torch: Collection[str] = (), kept_in: str = ""
    ) -> BuildContext | None:
        """Runs the checks that come before compiling, and sets up the folders and the environment.

        `extensions` are those that the back end will compile. With none, there is no context.
        `kept_in` is a build folder that the user has named in the back end's own settings.
        """
        if self._plan is None or self.project.is_hwconfig:
            return None
        plan, build_env = self._plan, self.project.build_env
        os.environ.update(exports.arch_lists(plan))
        self._has_extensions = bool(extensions)
        if not extensions:
            self._notes.lines.update(before_compiling(plan, torch=None, users=frozenset()))
            self._open_folders(plan, torch=None, kept_root=None)
            return None

        # A project with nothing to compile does not pay for these imports.
        from .compiler_flags import clean_environment, common_binary
        from .torch_choice import choose_torch

        torch, torch_users = choose_torch(build_env, plan, linked_to_torch, self._notes)
        self._notes.lines.update(before_compiling(plan, torch, torch_users))
        python_headers = platforms.prepare_compilers(build_env, plan)
        common = common_binary(plan, all_have_loaders=set(extensions) <= set(plan.spec.extensions))
        self._notes.left_out.update(clean_environment(plan, common))
        kept_root = find_kept_root(build_env.settings, self._editable, kept_in)
        return BuildContext(
            plan=plan,
            folders=self._open_folders(plan, torch, kept_root),
            jobs=Jobs(resources.cores(), resources.memory(), os.environ),
            notes=self._notes,
            common=common,
            python_headers=python_headers,
            torch=torch,
            torch_users=torch_users,
        )

    def revise(self, builds: Mapping[str, Build]) -> None:
        """Updates the plan with what the back end's build showed, which may be a new extension."""
        if builds:
            plan = self.plan
            extensions = dict.fromkeys(builds, Extension()) | plan.spec.extensions
            compiled = replace(plan.compiled, extensions={**plan.compiled.extensions, **builds})
            spec = replace(plan.spec, extensions=dict(sorted(extensions.items())))
            self._plan = plan_constants(plan.target, spec, plan.toolchain, compiled)
            self._draft = None

    def place(self, finished: Finished, folder: Path | None) -> list[str]:
        """Verifies the binaries, writes the package's files, and removes those of earlier builds.

        The files go below `folder`, which becomes the wheel, or with None into the source tree.
        Returns their paths in the wheel.
        """
        locate: Callable[[str], Path] = folder.joinpath if folder else self.tree.locate
        stale = set(map(locate, self.tree.leftovers(self.spec.package)))
        binaries: frozenset[str] = frozenset()
        if self._plan is None:
            texts = render.unfrozen_files(self.spec, self._why_unfrozen, editable=folder is None)
            files = {in_package(self.spec.package, n): text.encode() for n, text in texts.items()}
        else:
            for name in {*finished.extensions, *self.skipped}:
                stale.update(_plain_binaries(locate(name.replace(".", "/")), self.spec))
            others = {name: path for name, path in finished.others.items() if path not in stale}
            finished = replace(finished, others=others, notes=(*finished.notes, *self._notes.all()))
            package = self._assemble(self._plan, finished, folder is None, locate)
            if self._placed is None:  # a back end places again if the project adds binaries late
                _show_notes(package, self._notes.warnings)
            self._placed = package
            files, binaries = package.files, package.binaries

        _replace_files({locate(relative): data for relative, data in files.items()}, stale)
        for relative in binaries:
            locate(relative).chmod(0o755)
        return list(files)

    def platform_tag(self) -> str | None:
        """Returns the wheel's platform, or None where the back end's own choice is right.

        Binaries in the package's data also count, so the answer is final only after `place`.
        """
        plan = self._placed.plan if self._placed else self._plan
        if plan is None or self.project.is_hwconfig:
            return None
        return platforms.platform_tag(self.project.build_env, plan, self._has_extensions)

    def remove_last_build(self, folder: Path) -> None:
        """Removes what an earlier build, perhaps for another target, placed below a folder."""
        for relative in recorded_files(folder / in_package(self.spec.package, layout.RECORD)):
            (folder / relative).unlink(missing_ok=True)

    def _open_folders(self, plan: Plan, torch: Torch | None, kept_root: Path | None) -> Folders:
        self._draft = assemble(plan, Finished(), self._editable)
        files = render.build_files(plan)
        prefix = in_package(self.spec.package, "")
        for relative, data in self._draft.files.items():
            files[relative.removeprefix(prefix)] = data.decode()
        folders = self.enter_context(open_folders(plan, files, torch, self.scratch, kept_root))
        os.environ["HWCONFIG_DIR"] = str(folders.generated)
        return folders

    def _assemble(
        self, plan: Plan, finished: Finished, editable: bool, locate: Callable[[str], Path]
    ) -> Assembled:
        """Reuses the draft of the package, unless compiling has added something."""
        as_planned = editable == self._editable and not finished.notes
        if self._draft and as_planned and not has_binaries(finished):
            return self._draft
        return assemble(plan, finished, editable, locate)


def _plan_or_reason(project: Project, spec: Spec) -> tuple[Plan | None, str]:
    """If hwconfig's own build cannot be planned, it goes on unfrozen and records why."""
    try:
        if project.is_hwconfig and project.build_env.destination.python is None:
            return None, "it was built with no environment to install into."
        return plan_for_build(project.build_env, spec), ""
    except HwconfigError as error:
        if not project.is_hwconfig:
            raise
        return None, str(error.args[0])


def _plain_binaries(module: Path, spec: Spec) -> Iterator[Path]:
    """Finds what a build without hwconfig left, which would be loaded with no check of the CPU."""
    # setuptools never puts a version in a file's name, so under it such a file is the author's.
    pattern = binary_pattern(module.name, with_versions=bool(spec.backend))
    return (path for path in module.parent.glob("*") if pattern.fullmatch(path.name))


def _replace_files(files: dict[Path, bytes], stale: set[Path]) -> None:
    write_all(files)
    for path in stale - files.keys():
        path.unlink(missing_ok=True)
    for path in files:
        # Python reuses bytecode if the source has the same size and the same time, to the second.
        for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            cached.unlink()


def _show_notes(package: Assembled, more_warnings: Collection[str]) -> None:
    """Shows each note once: a warning at the terminal if there is one, the rest in the log."""
    plan = package.plan
    warnings = [*plan.warnings, *package.warnings, *more_warnings, *filter(is_waiver, plan.notes)]
    project = plan.spec.name or plan.spec.package
    lines = [f"hwconfig: warning: {project}: {each}" for each in dict.fromkeys(warnings)]
    shown = bool(lines) and _write_to_terminal(lines)
    for note in dict.fromkeys([*plan.notes, *warnings]):
        if not (shown and note in warnings):
            print(f"warning: build_hwconfig: {note}", file=sys.stderr)


def _write_to_terminal(lines: Sequence[str]) -> bool:
    """Writes past pip and uv, which hide a build's output. Returns False with no terminal."""
    if sys.platform == "win32":
        return False
    try:
        with open("/dev/tty", "w", encoding="utf-8", errors="replace") as terminal:
            # A job in the background must neither interrupt another nor be stopped for writing.
            if os.tcgetpgrp(terminal.fileno()) != os.getpgrp():
                return False
            # The leading newline moves past the installer's spinner.
            terminal.write("".join(f"\n{line}" for line in lines) + "\n")
    except OSError:
        return False
    return True
