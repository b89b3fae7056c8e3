"""The files for compilers and other build systems. They are not installed."""

from __future__ import annotations

from ..data.cpu import cpu_arch
from ..plan.model import Plan
from ..project import layout
from . import exports
from .templates import plan_context, template


def build_files(plan: Plan) -> dict[str, str]:
    context = {
        **plan_context(plan),
        "scalars": exports.scalars(plan),
        "variables": exports.variables(plan),
        "on_cpu": exports.on_cpu(plan),
        "flags": exports.all_flags(plan),
        "arch_lists": exports.arch_lists(plan),
        "variants": exports.built_variants(plan),
    }
    return {name: template(name, **context) for name in layout.BUILD_FILES}


def cpu_check_source(plan: Plan) -> str:
    return template("cpu_check.c", cpu_table=cpu_arch(plan.target.cpu.arch))
