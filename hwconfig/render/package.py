"""The files that go into a package."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from ..adaptive import opening
from ..data.constants import CONSTANTS
from ..data.triton import MATH_FALLBACKS
from ..plan.math import wants_all_math
from ..plan.model import Plan
from ..plan.needs import loader_data, plan_needs
from ..plan.record import Record
from ..plan.runtime_data import device_data, dispatch_data, plan_devices
from ..project import layout
from ..project.spec import Spec
from ..runtime.schema import DeviceData, Needs
from ..target import codec
from .carried import carried_files
from .exports import build_files
from .inline import inline_all
from .own_templates import READ_IT_AT_RUN_TIME, names_read, render_own
from .templates import compiled_template, template

_ALWAYS_IN_RUNTIME = {
    "Runtime": "interface",
    "cuda_device": "gpu.devices",
    "ensure_current_context": "gpu.devices",
}
_ALWAYS_IN_CHECK = {"FitCheck": "fit.observe"}


def warm_up(*other_templates: str) -> None:
    """Does the work that needs no plan, to be run while the probes are waited for."""
    inline_all(_ALWAYS_IN_RUNTIME)
    inline_all({**_ALWAYS_IN_CHECK, "detect_gpu": "gpu.detection"})
    for name in (layout.CONSTANTS, layout.RUNTIME, layout.CHECK, *other_templates):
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
    is_open = may_stay_open and spec.adaptive
    texts = {}
    written = plan
    open_constants: set[str] = set()
    if is_open:
        written = opening.open_plan(plan)
        # Any other build only warns, since its own values are at least those of some machine.
        if plan.target.stated.portable or plan.target.stated.fleet:
            open_constants = opening.open_constants(plan)
        for name, text in carried_files(bool(spec.examined_modules), spec.has_questions).items():
            texts[f"{layout.ADAPTIVE}/{name}"] = text
        files = tuple(sorted({*files, *(layout.in_package(spec.package, name) for name in texts)}))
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
    constants = template(layout.CONSTANTS, spec=spec, constants=written.constants)
    if is_open:
        constants += _adapting(plan, [stored, *texts.values()])

    devices = plan_devices(written)
    needs = plan_needs(written, record)
    texts[layout.CHECK] = _check_module(needs, record)
    texts[layout.RUNTIME] = _runtime_module(needs, device_data(written, devices), is_open)
    if spec.dispatch:
        names = tuple(dict.fromkeys(["for_arch", "for_device", *spec.dispatch]))
        data = dispatch_data(written, devices, is_open)
        texts[layout.DISPATCH] = template(layout.DISPATCH, names=names, data=data)
    if written.math:
        texts[layout.MATH] = math_module(written, is_open=is_open)
    for each in spec.templates:
        texts[each.output] = render_own(each, plan.constants, open_constants)
    # The others may ask an adaptive _hwconfig, which reads the record. Until the record is
    # written, `check` sees that there is work to do.
    return {**texts, layout.CONSTANTS: constants, layout.RECORD: stored}


def template_warnings(plan: Plan) -> list[str]:
    """The author's templates that keep the builder's values, though the package adapts."""
    warnings = []
    for each in plan.spec.templates if plan.spec.adaptive else ():
        if read := names_read(each, opening.open_constants(plan)):
            warnings.append(
                f"the template {each.source} keeps this build's {', '.join(read)} on every machine."
                f" {READ_IT_AT_RUN_TIME}"
            )
    return warnings


def _adapting(plan: Plan, inputs: list[str]) -> str:
    """The end of an adaptive _hwconfig.py. `inputs` are what its answer depends on."""
    build = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:32]
    finds_gpu = "gpu" in opening.open_sources(plan)
    return template("open.py", build=build, names=tuple(plan.spec.detect), finds_gpu=finds_gpu)


def _runtime_module(needs: Needs, devices: DeviceData, is_open: bool) -> str:
    definitions = dict(_ALWAYS_IN_RUNTIME)
    if is_open or devices["vendor"] == "amd":
        definitions["amd_device"] = "gpu.devices"
    if needs["extensions"]:
        definitions["find_library"] = "loader.extension"
    if is_open:
        definitions["adapted"] = "adaptive.adaptation"
    data = {
        "project": needs["project"],
        "built": {name: each["loader"] for name, each in needs["extensions"].items()},
        "skipped": needs["skipped"],
        "devices": devices,
    }
    return template(layout.RUNTIME, code=inline_all(definitions), names=definitions, data=data)


def _check_module(needs: Needs, record: Record) -> str:
    with_gpu = record.spec.gpu or needs["gpu"]["present"]
    # If torch arrives in a package that was frozen without it, a strict check fails for that alone.
    with_torch = needs["uses_torch"] or needs["packages"]["torch"]["present"] is not False
    observers = _wanted(
        observe_cpu_as_loaders_do=record.binaries,
        observe_torch=with_torch,
        observe_triton=needs["triton_digest"],
    )
    machine_checks = _wanted(
        compiled_code_findings=needs["extensions"],
        assumption_findings=True,
        gpu_findings=with_gpu,
        package_findings=True,
        torch_findings=with_torch and with_gpu,
    )
    file_checks = _wanted(
        file_findings=needs["files"],
        library_findings=record.binaries,
        triton_findings=needs["uses_triton"],
    )
    definitions = {
        **_ALWAYS_IN_CHECK,
        **dict.fromkeys(observers, "fit.observe"),
        **dict.fromkeys(machine_checks, "fit.machine_checks"),
        **dict.fromkeys(file_checks, "fit.file_checks"),
    }
    if with_gpu:
        definitions["detect_gpu"] = "gpu.detection"
    parts = {"observers": observers, "machine_checks": machine_checks, "file_checks": file_checks}
    code = inline_all(definitions)
    return template(layout.CHECK, code=code, needs=needs, parts=parts, with_gpu=with_gpu)


def _wanted(**names: object) -> list[str]:
    return [name for name, is_wanted in names.items() if is_wanted]


def unfrozen_files(spec: Spec, reason: str, editable: bool) -> dict[str, str]:
    """Stand-ins under the usual names, so that `freeze` adds no file that the installer missed."""
    text = template("unfrozen.py", reason=reason, package=spec.package)
    record = codec.dumps(Record(spec, editable=editable, unfrozen=reason))
    return {layout.CONSTANTS: text, layout.RUNTIME: text, layout.CHECK: text, layout.RECORD: record}


def all_files(plan: Plan) -> dict[str, str]:
    return {**build_files(plan), **package_files(plan)}


def loader(plan: Plan, name: str, binaries: Mapping[str, str], cpu_check: str) -> str:
    """The module that stands in an extension's place. Paths are relative to its folder."""
    runtime = ".".join(filter(None, [plan.spec.package, layout.RUNTIME.removesuffix(".py")]))
    extension = {**loader_data(plan, name, binaries, cpu_check), "runtime": runtime}
    return template("loader.py", extension=extension)


def math_module(plan: Plan, is_open: bool = False) -> str:
    """An adaptive package finds its libdevice at import, so it carries each name's fallback."""
    math = plan.math
    if math is None:
        raise ValueError("this project asks for no Triton math")
    if is_open:
        math = replace(math, fallbacks=tuple(name for name in math.names if name in MATH_FALLBACKS))
    return template(layout.MATH, math=math, is_open=is_open)


def stubs(spec: Spec) -> dict[str, str]:
    """Type stubs for the generated modules. They fit any machine, so they can be committed."""
    modules = [layout.CONSTANTS, layout.RUNTIME]
    if spec.dispatch:
        modules.append(layout.DISPATCH)
    if spec.math:
        modules.append(layout.MATH)
    context = {
        "spec": spec,
        "constants": _device_constants(spec),
        "everything": wants_all_math(spec),
    }
    return {f"{module}i": template(f"{module}i", **context) for module in modules}


def _device_constants(spec: Spec) -> dict[str, str]:
    """The type of each attribute of what constants_for() gives."""
    names = [name for name, row in CONSTANTS.items() if row.by_arch]
    names += [*spec.own_constants, "DISPATCH"]
    types = {}
    for name in names:
        types[name] = spec.type_of(name) if name in spec.own_constants else CONSTANTS[name].type
    return types
