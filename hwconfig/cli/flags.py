"""hwconfig flags"""

from __future__ import annotations

from argparse import Namespace

from ..errors import HwconfigError
from ..pipeline import plan_for_flags
from ..plan.needs import gpu_summary
from ..probe.build_environment import BuildEnvironment
from ..render import exports
from ..settings.variables import Setting
from . import output
from .parser import overrides
from .shared import project_spec


def run(options: Namespace) -> int:
    compiler = options.compiler
    if not (compiler or options.json):
        raise HwconfigError("name a compiler (cc, nvcc or hipcc), or ask for all with --json.")
    if options.variant and compiler != "cc":
        raise HwconfigError("--variant goes only with `hwconfig flags cc`.")
    spec = project_spec(options.project)
    settings = overrides(options)
    if options.variant:
        settings.append(Setting("variants", options.variant, "--variant"))
    build_env = BuildEnvironment.open(settings, options.project)
    plan = plan_for_flags(build_env, spec, compiler)
    flags = exports.all_flags(plan, spec)
    if options.variant:
        flags["cc"] = exports.cflags(plan, plan.target.stated.variants[0])
    if compiler in ("nvcc", "hipcc") and not flags[compiler]:
        gpu = gpu_summary(plan.target.gpu)
        raise HwconfigError(
            f"there are no flags for {compiler}: the GPU is {gpu}.",
            f"Without flags, {compiler} would choose an arch by itself. State a GPU with --gpu.",
        )
    if options.json:
        output.print_json(flags[compiler] if compiler else flags)
    else:
        print(" ".join(flags[compiler]))
    output.notes(plan.notes)
    return 0
