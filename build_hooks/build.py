"""One build of a wheel or an editable install: decide, check, then let setuptools run."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hwconfig import render
from hwconfig.errors import HwconfigError
from hwconfig.pipeline import (
    plan_for_build,
)
from hwconfig.plan.checks import before_compiling
from hwconfig.plan.model import Plan
from hwconfig.project.spec import Spec
from hwconfig.render import exports
from hwconfig.render.files import write_all

from . import platforms
from .place import PlaceFiles, check_no_overwrite
from .project import Project, extend, full_name
from .state import BuildState


@contextlib.contextmanager
def building(project: Project, distribution: Any) -> Iterator[None]:
    spec = project.spec(distribution)
    check_no_overwrite(distribution, spec)
    with contextlib.ExitStack() as stack:
        # A leftover build/ would put old binaries beside new constants.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hwconfig-")))
        distribution.get_option_dict("build")["build_base"] = ("hwconfig", str(scratch / "build"))
        state = BuildState(spec, scratch)
        if project.is_hwconfig:
            state.plan, state.unfrozen = _own_plan(project, spec)
        else:
            state.plan = plan = plan_for_build(project.build_env, spec)
            _prepare(project, distribution, state, plan)
            state.folder = stack.enter_context(_build_folder(plan))
            os.environ.update(exports.arch_lists(plan), HWCONFIG_DIR=str(state.folder.absolute()))
        steps = [*distribution.get_command_class("build").sub_commands, ("build_hwconfig", None)]
        extend(distribution, "build", type("Steps", (), {}), sub_commands=steps)
        distribution.cmdclass["build_hwconfig"] = type(
            "build_hwconfig", (PlaceFiles,), {"state": state}
        )
        yield


def _own_plan(project: Project, spec: Spec) -> tuple[Plan | None, str]:
    """hwconfig's own build never stops. It stays unfrozen, and says why."""
    try:
        destination = project.build_env.destination
        if destination.python is None:
            return None, "it was built with no environment to install into."
        return plan_for_build(project.build_env, spec), ""
    except HwconfigError as error:
        return None, str(error.args[0])


def _prepare(project: Project, distribution: Any, state: BuildState, plan: Plan) -> None:
    builds = plan.compiled.extensions
    skipped = {name for name, build in builds.items() if not build.binaries}
    distribution.ext_modules = [
        each
        for each in distribution.ext_modules or ()
        if full_name(distribution, each) not in skipped
    ]
    if builds.keys() - skipped:
        from .extensions import BuildExtensions
        from .torch import choose_torch

        choose_torch(project, distribution, state)
        extend(distribution, "build_ext", BuildExtensions, hwconfig=state)
    state.notes += before_compiling(plan, state.torch, state.torch_users)
    if distribution.ext_modules:
        state.headers = platforms.prepare_compilers(project.build_env, plan)
    if distribution.ext_modules or builds or not plan.target.stated.portable:
        tag = ("hwconfig", platforms.tag(project.build_env, plan, bool(distribution.ext_modules)))
        if tag[1]:
            distribution.get_option_dict("bdist_wheel").setdefault("plat_name", tag)


@contextlib.contextmanager
def _build_folder(plan: Plan) -> Iterator[Path]:
    """HWCONFIG_DIR. Its name reaches the compiler's command line and so a compiler cache's key.

    So it is relative, and the same for the same contents and the same Python.
    """
    files = render.all_files(plan)
    digest = hashlib.sha256(files["hwconfig.h"].encode()).hexdigest()
    folder = Path("build", f"hwconfig-{sys.implementation.cache_tag}-{digest[:12]}")
    shutil.rmtree(folder, ignore_errors=True)
    try:
        write_all({folder / name: text.encode() for name, text in files.items()})
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.parent.rmdir()
