"""Probing this machine at a first import, and deciding whether the result may be cached.

A result is not cached if it may come from a passing fault, such as a probe that failed or a
driver that lists no device.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ..data.vendors import VENDORS
from ..plan.messages import failed_questions
from ..plan.model import Plan
from ..plan.record import Record
from ..plan.runtime_data import device_data, dispatch_data, plan_devices
from ..probe.hardware.host import Host
from ..probe.hardware.nvidia import CudaProbe
from ..probe.packages.distributions import distributions, installed_packages
from ..probe.packages.environment import current
from ..project import layout
from ..project.spec import Spec
from ..runtime.adaptive.cache_reader import stamp_of_all
from ..runtime.gpu.detection import find_vendor_command
from ..settings.resolve import resolve
from ..target import codec
from ..target.archs import only_integrated
from ..target.model import Cpu, Driver, Gpu, Overrides, Packages, Target
from ..target.packages import Seen, settle, with_packages
from .modules import with_module_needs
from .replan import overrides_at_import, plan_here
from .watched import command_folders, package_files, search_folders

_T = TypeVar("_T")


@dataclass(frozen=True)
class Answer:
    sections: dict[str, Any]
    doubt: str  # why it must not be cached; empty if it may


def find_answer(environ: Mapping[str, str], cuda_probe: CudaProbe | None) -> Answer:
    record, folder = _read_record()
    spec = record.spec
    stated, problems = overrides_at_import(record, environ)
    warnings = [f"{problem} It is ignored." for problem in problems]
    machine = _Machine(environ, cuda_probe)
    packages = machine.packages(spec, stated)
    questions = None
    if spec.has_questions:
        from ..probe.questions import Questions  # it ships only with a project that needs it

        environment = current(spec.detect)
        questions = Questions(spec, stated, packages, environment, environ, folder)
    target = with_packages(resolve(stated, machine, spec.gpu, tolerant=True), packages)
    if questions:
        target = replace(target, answers=questions.answers())
        searched = search_folders(environ) if spec.probes else []
        machine.watch(sorted({*questions.files, *searched}))
    plan = plan_here(record, target)

    failures = [*machine.failures, *failed_questions(target, spec)]
    if "gpu" in target.probed:
        if plan.target.gpu.present is None:
            failures.append(f"the GPU constants are None, since {target.gpu.why}")
        if target.gpu.vendor != "nvidia":
            machine.watch(command_folders(environ))
    sections = {**_sections(plan), "warnings": [*warnings, *failures], "watched": machine.watched}
    doubt = failures[0] if failures else _doubt(target, machine.cuda_report, environ)
    if questions:  # `show` and `explain` run no code, and read these until a package is installed
        sites = sorted({str(each.folder.parent) for each in distributions(environment)})
        answers = {key: vars(each) for key, each in target.answers.items()}
        sections["answers"] = (folder, answers, sites, stamp_of_all(sites))
        if questions.is_nested:
            doubt = "another package's probe imported this one"
    return Answer(sections, doubt)


def _read_record() -> tuple[Record, str]:
    """The record, and the package's folder, which may be in a zip file."""
    package = __name__.rpartition(f".{layout.ADAPTIVE}.")[0]
    carried = sys.modules[f"{package}.{layout.ADAPTIVE}"]
    path = str(Path(str(carried.__file__)).parent.with_name(layout.RECORD))
    loader: Any = carried.__loader__
    text = loader.get_data(path).decode()
    record = codec.loads(Record, text, path, "Reinstall the package.", strict=False)
    return record, os.path.dirname(os.path.abspath(path))


class _Machine:
    """This machine, on which a probe that raises leaves only its own facts unknown."""

    cross_arch = None  # a variable that names one is left from a build

    def __init__(self, environ: Mapping[str, str], cuda_probe: CudaProbe | None) -> None:
        self._environ = environ
        self._host = Host(environ, cuda_probe=cuda_probe)
        self.arch = self._host.arch
        self.cuda_report: dict[str, Any] = {}
        self.failures: list[str] = []
        self.watched: list[list[Any]] = []  # lists of files, each with their stamp

    def watch(self, paths: list[str]) -> None:
        self.watched.append([paths, stamp_of_all(paths)])

    def cpu(self) -> Cpu:
        unknown = Cpu(self.arch, source="unknown, since its probe failed")
        return self._attempt("the CPU", self._host.cpu, unknown)

    def gpu(self) -> tuple[Gpu, Driver]:
        try:
            found = self._host.gpu()
            self.cuda_report = self._host.cuda_report
            return found
        except Exception as error:
            return Gpu(None, source="probed", why=f"its probe raised {error!r}"), Driver()

    def packages(self, spec: Spec, stated: Overrides) -> Packages:
        if stated.profile and stated.profile.packages:
            return settle(spec.detect, stated.profile.packages, Seen.TOP_LEVEL, stated.packages)
        unseen = Packages(source="unknown, since the packages could not be read")
        unknown = settle(spec.detect, unseen, Seen.NOTHING, stated.packages)
        return self._attempt("the packages", lambda: self._read_packages(spec, stated), unknown)

    def _read_packages(self, spec: Spec, stated: Overrides) -> Packages:
        environment, environ = current(spec.detect), self._environ
        self.watch(package_files(environment, spec.examined_modules, environ))
        source = "the environment of the first import"
        found = installed_packages(spec, environment, environ, stated.packages, source)
        return self._attempt(
            "the packages' binaries",
            lambda: with_module_needs(found, spec, environment, environ),
            found,
        )

    def _attempt(self, what: str, probe: Callable[[], _T], unknown: _T) -> _T:
        try:
            return probe()
        except Exception as error:
            self.failures.append(f"cannot probe {what} ({error!r}), so those constants are None")
            return unknown


def _doubt(target: Target, cuda_report: Mapping[str, Any], environ: Mapping[str, str]) -> str:
    """If an installed driver or tool finds nothing, the fault may be temporary."""
    gpu, triton = target.gpu, target.packages.triton
    if gpu.vendor == "nvidia":
        is_silent = triton and "nvidia" in triton.backends and triton.archs is None
        return "Triton's ptxas did not answer" if is_silent else ""
    if "gpu" not in target.probed:
        return ""
    if "version" in cuda_report and environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        return "the CUDA driver lists no device"
    if gpu.archs and not only_integrated(gpu.archs):  # no vendor's tool was asked
        return ""
    for vendor, row in VENDORS.items():
        if vendor == gpu.vendor and row.command:  # nor were those after this one
            break
        if find_vendor_command(vendor, environ):
            return f"{row.command[0]} found no device"
    return ""


def _sections(plan: Plan) -> dict[str, Any]:
    constants = dict(plan.constants)
    if "CPU_NAME" not in plan.spec.constants and "cpu" in plan.target.probed:
        constants["WHY"].pop("CPU_NAME", None)
    devices = plan_devices(plan)
    return {
        "constants": constants,
        "dispatch": dispatch_data(plan, devices, is_open=True),
        "devices": device_data(plan, devices),
        "math": {"modules": plan.math.modules if plan.math else None},
    }
