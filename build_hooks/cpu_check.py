"""Building the small module through which loaders ask the CPU what it has."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from hwconfig import render
from hwconfig.data.cpu import cpu_arch
from hwconfig.project import layout
from hwconfig.target.cflags import gnu_flags

from .configure import retarget
from .jobs import Jobs
from .state import BuildState


def cpu_check_job(distribution: Any, state: BuildState, jobs: Jobs) -> Callable[[], Path | None]:
    """A job that may run in a thread. It uses setuptools' own build_ext, not the project's."""
    plan = state.decided
    if not any(b.features for build in plan.compiled.extensions.values() for b in build.binaries):
        return lambda: None

    class Command(build_ext):
        def build_extensions(self) -> None:
            retarget(self.compiler, state)
            with jobs.slot(heavy=False):
                super().build_extensions()

    source = state.folder / f"{layout.CPU_CHECK}.c"
    source.write_text(render.cpu_check_source(plan), encoding="utf-8")
    stable = any(each.py_limited_api for each in distribution.ext_modules)
    msvc = plan.toolchain.cc and plan.toolchain.cc.kind == "msvc"
    baseline = gnu_flags(cpu_arch(plan.target.cpu.arch), ())
    alone = copy.copy(distribution)
    alone.libraries = alone.ext_package = None
    alone.ext_modules = [
        Extension(
            layout.CPU_CHECK,
            [str(source)],
            define_macros=[("Py_LIMITED_API", "0x03060000")] if stable else [],
            extra_compile_args=[] if msvc else [*baseline, "-g0"],
            py_limited_api=stable,
        )
    ]
    command = Command(alone)
    command.build_lib = command.build_temp = str(state.scratch / "cpu_check")
    command.ensure_finalized()  # this reaches into other commands, so it is not left to the thread

    def job() -> Path:
        command.run()
        return Path(command.get_ext_fullpath(layout.CPU_CHECK))

    return job
