"""The files that go into a package."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from ..adaptive import opening
from ..plan.model import ArchPlan, Plan
from ..plan.needs import loader_data, plan_needs
from ..plan.record import Record
from ..plan.runtime_data import device_data, dispatch_data, plan_devices
from ..project import layout
from ..project.spec import Spec
from ..target import codec
from .build_files import build_files
from .inline import inline_all
from .math import math_module
from .own_templates import render_own
from .shipped import shipped_module
from .templates import compiled_template, plan_context, template

_ALWAYS_IN_RUNTIME = {"Runtime": "interface", "ensure_current_context": "gpu.devices"}


def warm_up(*other_templates: str) -> None:
    """Does the work that needs no plan, to be run while the probes are waited for."""
    inline_all(_ALWAYS_IN_RUNTIME)
    for name in (layout.CONSTANTS, layout.RUNTIME, *other_templates):
        compiled_template(name)


def package_files(
    plan: Plan,
    binaries: dict[str, dict[str, str]] | None = None,
    files: tuple[str, ...] = (),
    editable: bool = False,
    verified: dict[str, str] | None = None,
    may_stay_open: bool = True,
) -> dict[str, str]:
    """The files for the package's folder, in the order in which to write them.

    `binaries`, `files` and `verified` are as in a Record.
    """
    spec = plan.spec
    is_open = may_stay_open and opening.is_open(plan, editable)
    texts = {}
    written = plan
    open_constants: set[str] = set()
    if is_open:
        written, open_constants = opening.open_plan(plan), opening.open_constants(plan)
        carried = f"{layout.ADAPTIVE}/__init__.py"
        texts[carried] = shipped_module(with_audit=bool(spec.examined_modules))
        files = tuple(sorted({*files, layout.in_package(spec.package, carried)}))
    record = Record(
        spec=spec,
        target=plan.target,
        toolchain=plan.toolchain,
        compiled=plan.compiled,
        fingerprint=str(written.constants["FINGERPRINT"]),
        files=files,
        binaries=binaries or {},
        editable=editable,
        verified=verified or {},
        open=is_open,
    )
    stored = codec.dumps(record)
    constants = template(layout.CONSTANTS, **plan_context(written))
    if is_open:
        constants += _adapting(spec, [stored, *texts.values()])

    devices = plan_devices(written)
    texts[layout.RUNTIME] = _runtime(written, record, devices)
    if spec.dispatch:
        names = tuple(dict.fromkeys(["for_arch", "for_device", *spec.dispatch]))
        data = dispatch_data(written, devices, is_open)
        texts[layout.DISPATCH] = template(layout.DISPATCH, names=names, data=data)
    if written.math:
        texts[layout.MATH] = math_module(written, is_open=is_open)
    for each in spec.templates:
        texts[each.output] = render_own(each, plan.constants, open_constants)
    # The others may ask an open _hwconfig, which reads the record. And until the record is
    # written, `check` sees that there is work to do.
    return {**texts, layout.CONSTANTS: constants, layout.RECORD: stored}


def _adapting(spec: Spec, inputs: list[str]) -> str:
    """The end of an open _hwconfig.py. `inputs` are what its answer depends on."""
    build = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:32]
    return template("open.py", build=build, names=tuple(spec.detect))


def _runtime(plan: Plan, record: Record, devices: dict[str, ArchPlan]) -> str:
    needs = plan_needs(plan, record)
    file_checks = {}
    if needs["files"]:
        file_checks["file_findings"] = "fit.file_checks"
    if record.binaries:
        file_checks["library_findings"] = "fit.file_checks"
    if needs["uses_triton"]:
        file_checks["triton_findings"] = "fit.triton_checks"
    definitions = {**_ALWAYS_IN_RUNTIME, **file_checks}
    if record.open:
        definitions["adapted"] = "adaptive.adaptation"
    return template(
        layout.RUNTIME,
        code=inline_all(definitions),
        needs=needs,
        devices=device_data(plan, devices),
        file_checks=file_checks,
        is_open=record.open,
    )


def unfrozen_files(spec: Spec, reason: str, editable: bool) -> dict[str, str]:
    """Stand-ins under the usual names, so that `freeze` adds no file that the installer missed."""
    text = template("unfrozen.py", reason=reason, package=spec.package)
    record = codec.dumps(Record(spec, editable=editable, unfrozen=reason))
    return {layout.CONSTANTS: text, layout.RUNTIME: text, layout.RECORD: record}


def all_files(plan: Plan) -> dict[str, str]:
    return {**build_files(plan), **package_files(plan)}


def loader(plan: Plan, name: str, binaries: Mapping[str, str], cpu_check: str) -> str:
    """The module that stands in an extension's place. Paths are relative to its folder."""
    return template("loader.py", extension=loader_data(plan, name, binaries, cpu_check))
