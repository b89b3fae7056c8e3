"""Building the small module through which loaders ask the CPU what it has."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from hwconfig import render
from hwconfig.builder.finished import may_need_cpu_check
from hwconfig.project import layout

from .compiler import adopt
from .cpu_guard import baseline
from .state import BuildContext

_OLDEST_STABLE_ABI = "0x03060000"


def cpu_check_job(distribution: Any, context: BuildContext) -> Callable[[], Path | None]:
    """A job that may run in a thread. It uses setuptools' own build_ext, not the project's."""
    if not may_need_cpu_check(context.plan):
        return lambda: None

    class Command(build_ext):
        def build_extensions(self) -> None:
            adopt(self.compiler, context)
            with context.jobs.slot(heavy=False):
                super().build_extensions()

    alone = copy.copy(distribution)
    alone.libraries = None
    alone.ext_package = None
    stable_abi = any(each.py_limited_api for each in distribution.ext_modules)
    alone.ext_modules = [_extension(context, stable_abi)]
    command = Command(alone)
    command.build_lib = str(context.folders.scratch / "cpu_check")
    command.build_temp = str(context.folders.objects / "cpu_check")
    command.ensure_finalized()  # this reaches into other commands, so it is not left to the thread

    def job() -> Path:
        command.run()
        return Path(command.get_ext_fullpath(layout.CPU_CHECK))

    return job


def _extension(context: BuildContext, stable_abi: bool) -> Extension:
    source = context.folders.generated / f"{layout.CPU_CHECK}.c"
    source.write_text(render.cpu_check_source(context.plan), encoding="utf-8")
    extension = Extension(layout.CPU_CHECK, [str(source)], py_limited_api=stable_abi)
    if stable_abi:
        extension.define_macros.append(("Py_LIMITED_API", _OLDEST_STABLE_ABI))
    if gnu_flags := baseline(context.plan).flags:
        extension.extra_compile_args += [*gnu_flags, "-g0"]
    return extension
