"""Compiles _hwcpu, which loaders use to check the CPU, for back ends other than setuptools."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

from .. import render
from ..errors import HwconfigError
from ..probe.compilers.cc import command_in
from ..project.layout import CPU_CHECK
from ..runtime.process import run
from .compiler_flags import baseline
from .context import BuildContext
from .finished import may_need_cpu_check

OLDEST_STABLE_ABI = "0x03060000"


def compile_cpu_check(context: BuildContext, for_ctypes: bool) -> Path | None:
    """Compiles _hwcpu. A wheel for any Python version gets a plain library, and not a module."""
    plan = context.plan
    if not may_need_cpu_check(plan):
        return None
    source = context.folders.scratch / f"{CPU_CHECK}.c"
    source.write_text(render.cpu_check_source(plan), encoding="utf-8")
    if for_ctypes:
        suffix, flags = ".ctypes.so", ["-DFOR_CTYPES"]
    else:
        suffix, flags = ".so", [*context.python_headers, f"-I{sysconfig.get_path('include')}"]
        if not sysconfig.get_config_var("Py_GIL_DISABLED"):
            suffix = ".abi3.so"
            flags.append(f"-DPy_LIMITED_API={OLDEST_STABLE_ABI}")
    if sys.platform == "darwin":
        flags += ["-undefined", "dynamic_lookup", *command_in("ARCHFLAGS", os.environ)]
    output = source.with_suffix(suffix)
    compiler = plan.toolchain.cc.command if plan.toolchain.cc else ("cc",)
    command = [*compiler, "-shared", "-fPIC", "-O2", *baseline(plan).flags, *flags, str(source)]
    result = run([*command, "-o", str(output)], os.environ)
    if result.code != 0:
        raise HwconfigError(
            f"cannot compile {CPU_CHECK}, which checks the CPU: {compiler[0]} {result.failure}.",
            *result.err.splitlines(),
        )
    return output
