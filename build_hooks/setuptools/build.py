"""One build of a wheel or an editable install: decide, check, then let setuptools run."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwconfig.errors import HwconfigError
from hwconfig.pipeline import plan_for_build
from hwconfig.plan.checks import before_compiling
from hwconfig.plan.model import Plan
from hwconfig.probe.hardware import resources
from hwconfig.project.spec import Spec
from hwconfig.render import exports

from . import platforms
from .folders import find_kept_root, open_folders
from .jobs import Jobs
from .outputs import snapshot
from .place import PlaceFiles, check_no_overwrite
from .project import Project, extend, full_name
from .state import BuildContext, BuildState

if TYPE_CHECKING:
    _Base = Any
else:
    _Base = object

PLACE_FILES = "build_hwconfig"


class _Build(_Base):  # type: ignore[misc]
    """Goes in front of the project's own `build`, and ends it with our step."""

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


@contextlib.contextmanager
def building(
    project: Project, distribution: Any, editable: bool = False, fresh: bool = True
) -> Iterator[None]:
    """Prepares setuptools' commands. Unless `fresh`, they build into the usual build/."""
    spec = project.spec(distribution)
    check_no_overwrite(distribution, spec)
    with contextlib.ExitStack() as stack:
        temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="hwconfig-"))
        scratch = Path(temporary).absolute()
        if fresh:  # a leftover build/ would put old binaries beside new constants
            options = distribution.get_option_dict("build")
            options["build_base"] = ("hwconfig", str(scratch / "build"))
        if project.is_hwconfig:
            state = _own_state(project, spec)
        else:
            plan = plan_for_build(project.build_env, spec)
            state = BuildState(spec, plan)
            stack.enter_context(
                _prepared(project, distribution, state, plan, scratch=scratch, editable=editable)
            )
        extend(distribution, "build", _Build)
        distribution.cmdclass[PLACE_FILES] = type(PLACE_FILES, (PlaceFiles,), {"state": state})
        yield


@contextlib.contextmanager
def building_wheel(project: Project, distribution: Any) -> Iterator[None]:
    """For the backend, whose wheel reaches its place only if nothing is raised."""
    with building(project, distribution, editable="editable_wheel" in distribution.commands):
        yield
    if not distribution.have_run.get(PLACE_FILES):
        raise HwconfigError(
            "the project made its wheel without running `build`, so it would have no constants.",
            'Let its bdist_wheel command call self.run_command("build"), and unset skip_build.',
        )


def _own_state(project: Project, spec: Spec) -> BuildState:
    """hwconfig's own build never stops. It stays unfrozen, and says why."""
    try:
        if project.build_env.destination.python is None:
            why = "it was built with no environment to install into."
            return BuildState(spec, plan=None, unfrozen=why)
        return BuildState(spec, plan_for_build(project.build_env, spec))
    except HwconfigError as error:
        return BuildState(spec, plan=None, unfrozen=str(error.args[0]))


@contextlib.contextmanager
def _prepared(
    project: Project,
    distribution: Any,
    state: BuildState,
    plan: Plan,
    scratch: Path,
    editable: bool,
) -> Iterator[None]:
    skipped = {name for name, build in plan.compiled.extensions.items() if not build.binaries}
    declared = distribution.ext_modules or ()
    distribution.ext_modules = [e for e in declared if full_name(distribution, e) not in skipped]
    os.environ.update(exports.arch_lists(plan))
    with contextlib.ExitStack() as stack:
        if distribution.ext_modules:
            compiling = _compiling(
                project, distribution, state, plan, scratch=scratch, editable=editable
            )
            folders = stack.enter_context(compiling).folders
        else:
            state.notes.lines.update(before_compiling(plan, torch=None, users=frozenset()))
            folders = stack.enter_context(open_folders(plan, None, scratch, kept_root=None))
        os.environ["HWCONFIG_DIR"] = str(folders.generated)
        if tag := platforms.tag(project.build_env, plan, bool(distribution.ext_modules)):
            distribution.get_option_dict("bdist_wheel").setdefault("plat_name", ("hwconfig", tag))
        yield


@contextlib.contextmanager
def _compiling(
    project: Project,
    distribution: Any,
    state: BuildState,
    plan: Plan,
    scratch: Path,
    editable: bool,
) -> Iterator[BuildContext]:
    # A project with nothing to compile does not pay for these imports.
    from . import cpu_guard, gpu
    from .extensions import BuildExtensions
    from .static_libraries import BuildStaticLibraries
    from .torch import choose_torch

    torch, torch_users = choose_torch(project, distribution, plan, state.notes)
    state.notes.lines.update(before_compiling(plan, torch, torch_users))
    all_have_loaders = True
    for extension in distribution.ext_modules:
        name = full_name(distribution, extension)
        if name in plan.spec.extensions:
            gpu.drop_other_vendors(extension, gpu.vendor_for(plan, name))
        else:
            all_have_loaders = False
    python_headers = platforms.prepare_compilers(project.build_env, plan)
    common = cpu_guard.common_binary(plan, all_have_loaders)
    cpu_guard.clean_environment(plan, common, state.notes)

    kept_root = find_kept_root(project.build_env.settings, editable)
    with open_folders(plan, torch, scratch, kept_root) as folders:
        context = BuildContext(
            plan=plan,
            folders=folders,
            jobs=Jobs(resources.cores(), resources.memory(), os.environ),
            notes=state.notes,
            common=common,
            python_headers=python_headers,
            torch=torch,
            torch_users=torch_users,
        )
        extend(distribution, "build_clib", BuildStaticLibraries, hwconfig_context=context)
        extend(
            distribution,
            "build_ext",
            BuildExtensions,
            hwconfig_context=context,
            hwconfig_state=state,
        )
        yield context
