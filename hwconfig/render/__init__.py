"""From a Plan to the text of the generated files."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ..data.constants import CONSTANTS
from ..data.cpu import cpu_arch
from ..plan.assumptions import plan_assumptions
from ..plan.facts import describe_device
from ..plan.model import Plan
from ..plan.record import Record
from ..project import layout
from ..project.spec import Spec, has_name
from ..target import archs, codec
from . import exports, quoting
from .inline import inline
from .own_templates import render_own

_HERE = Path(__file__).parent.parent


@cache
def _environment() -> jinja2.Environment:
    # In a checkout, the templates lie beside the library and not in it.
    loader = jinja2.FileSystemLoader([_HERE / "templates", _HERE.parent / "templates"])
    environment = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True)
    environment.globals.update(embed=_embedded, inline=inline, known=CONSTANTS)
    environment.filters["has_name"] = has_name
    return quoting.strict(environment)


def _embedded(name: str) -> str:
    source = (_HERE / "runtime" / f"{name}.py").read_text(encoding="utf-8")
    body = source[source.index("\n\n\n") :]
    return body.partition('if __name__ == "__main__":')[0].strip()


def template(name: str, /, **context: Any) -> str:
    return _environment().get_template(f"{name}.j2").render(context)


def _context(plan: Plan) -> dict[str, Any]:
    return {
        "plan": plan,
        "spec": plan.spec,
        "target": plan.target,
        "compiled": plan.compiled,
        "constants": plan.constants,
        "cpu_table": cpu_arch(plan.target.cpu.arch),
        "project": plan.spec.name or plan.spec.package or "PACKAGE",
    }


def package_files(
    plan: Plan,
    binaries: dict[str, dict[str, str]] | None = None,
    files: tuple[str, ...] = (),
    editable: bool = False,
) -> dict[str, str]:
    """The files for the package's folder. The record comes last, to be written last."""
    context, spec = _context(plan), plan.spec
    gpus = tuple(map(describe_device, plan.target.gpu.devices))
    rendered = {
        layout.CONSTANTS: template(layout.CONSTANTS, **context),
        layout.RUNTIME: template(
            layout.RUNTIME,
            **context,
            tegra=archs.tegra(),
            gpus=gpus,
            assumptions=plan_assumptions(plan),
        ),
    }
    if spec.dispatch:
        rendered[layout.DISPATCH] = template(layout.DISPATCH, **context)
    if plan.math:
        rendered[layout.MATH] = template(layout.MATH, math=plan.math)
    rendered.update({each.output: render_own(each, plan.constants) for each in spec.templates})
    fingerprint = str(plan.constants["FINGERPRINT"])
    record = Record(
        spec,
        plan.target,
        plan.toolchain,
        plan.compiled,
        fingerprint,
        files,
        binaries or {},
        editable,
    )
    return {**rendered, layout.RECORD: codec.dumps(record)}


def unfrozen_files(spec: Spec, reason: str, editable: bool) -> dict[str, str]:
    """Stand-ins under the usual names, so that `freeze` adds no file that the installer missed."""
    text = template("unfrozen.py", reason=reason, package=spec.package)
    record = codec.dumps(Record(spec, editable=editable, unfrozen=reason))
    return {layout.CONSTANTS: text, layout.RUNTIME: text, layout.RECORD: record}


def stubs(spec: Spec) -> dict[str, str]:
    """Type stubs for the generated modules. They depend on no machine, so they can be committed."""
    names = [layout.CONSTANTS, layout.RUNTIME]
    names += [layout.DISPATCH] * bool(spec.dispatch) + [layout.MATH] * bool(spec.math)
    return {f"{name}i": template(f"{name}i", spec=spec) for name in names}


def build_files(plan: Plan) -> dict[str, str]:
    """The files for compilers and other build systems. They are not installed."""
    offered = (b for name, build in plan.compiled.extensions.items() for b in build.binaries
               if plan.spec.extensions[name].variants)  # fmt: skip
    context = {
        **_context(plan),
        "scalars": exports.scalars(plan),
        "variables": exports.variables(plan),
        "on_cpu": exports.on_cpu(plan),
        "flags": exports.all_flags(plan),
        "arch_lists": exports.arch_lists(plan),
        "variants": list(dict.fromkeys([*plan.compiled.variants, *offered])),
    }
    return {name: template(name, **context) for name in layout.BUILD_FILES}


def all_files(plan: Plan) -> dict[str, str]:
    return {**build_files(plan), **package_files(plan)}


def loader(plan: Plan, name: str, binaries: dict[str, str], cpu_check: str) -> str:
    """The module that stands in an extension's place. `cpu_check` is relative to its folder."""
    build, extension = plan.compiled.extensions[name], plan.spec.extensions[name]
    context = {"build": build, "extension": extension, "binaries": binaries, "cpu_check": cpu_check}
    return template("loader.py", **_context(plan), **context)


def cpu_check_source(plan: Plan) -> str:
    own = cpu_arch(plan.target.cpu.arch)
    binaries = [b for build in plan.compiled.extensions.values() for b in build.binaries]
    needed = [name for binary in binaries for name in binary.features]
    return template("cpu_check.c", cpu_table=own, names=own.ordered(own.closure(needed)))
