"""The fit check as _hwcheck runs it, which reads this machine with the same code as a build."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..cpu import cpuinfo_fields, described_arch, listed_features, process_arch
from ..gpu.detection import DetectedGpu
from ..loader.extension import load_cpu_check
from ..schema import Machine, Needs, Place
from .distributions import distributions_in, is_installed, owner_of
from .finder import describe_modules
from .finding import Finding, Topic
from .machine_checks import Check, machine_findings
from .torch_files import read_torch_files
from .triton_files import triton_digest


def observe(needs: Needs, gpu: DetectedGpu) -> Machine:
    archs = tuple(sorted({device["arch"] for device in gpu.devices}))
    return {
        "cpu_arch": process_arch(),
        "cpu_features": _observe_cpu(needs),
        "gpu": {
            "present": False if gpu.masked else gpu.present,  # this process has none
            "vendor": gpu.vendor,
            "devices": list(gpu.devices),
            "why": gpu.why,
            "probed": True,
        },
        "gpu_machines": (archs,) if archs else (),
        "cuda_driver": gpu.cuda_driver,
        "hip_driver": gpu.hip_driver,
        "packages": _observe_packages(needs),
        "torch": None,
        "triton_digest": "",
    }


def _observe_cpu(needs: Needs) -> dict[str, bool]:
    try:
        fields = cpuinfo_fields(Path("/proc/cpuinfo").read_text("utf-8", errors="replace"))
    except OSError:
        return {}
    listed = listed_features(fields)
    if listed is None or described_arch(fields, listed) != process_arch():
        return {}
    return {name: name in listed for name in needs["cpu_features"].split()}


def _observe_packages(needs: Needs) -> dict[str, tuple[bool | None, str | None]]:
    modules = describe_modules(list(needs["packages"]))
    known = list(distributions_in(modules["path"]))
    packages: dict[str, tuple[bool | None, str | None]] = {}
    for name, frozen in needs["packages"].items():
        packages[name] = (False, None)
        if name in modules["found"] and not frozen["left_out"]:
            folders, regular = modules["found"][name]
            places = [Path(folder) for folder in folders]
            owner = owner_of(name, places, known)
            if is_installed(places, regular, owner):
                packages[name] = (True, owner.version if owner else None)
    return packages


def folder_of_package(name: str) -> str | None:
    found = describe_modules([name])["found"].get(name)
    if found is None:
        return None
    places, is_regular = found
    return str(places[0]) if is_regular else None


def observe_torch(needs: Needs, machine: Machine, folder: str) -> None:
    """Adds what torch's files say, such as the local tag that its metadata lacks."""
    torch_folder = folder_of_package("torch")
    if torch_folder and machine["packages"]["torch"][0]:
        machine["torch"] = read_torch_files(torch_folder)
    if machine["torch"]:
        machine["packages"]["torch"] = (True, machine["torch"]["version"])


def observe_triton(needs: Needs, machine: Machine, folder: str) -> None:
    """Adds the digest of Triton's files."""
    triton_folder = folder_of_package("triton")
    if triton_folder:
        machine["triton_digest"] = triton_digest(triton_folder, os.environ)


def observe_cpu_as_loaders_do(needs: Needs, machine: Machine, folder: str) -> None:
    """Unlike /proc/cpuinfo, the loaders' check knows what an emulator or the kernel withholds."""
    for extension in needs["extensions"].values():
        path = os.path.join(folder, extension["loader"]["cpu_check"])
        if machine["cpu_arch"] not in needs["cpu_arch"] or not os.path.isfile(path):
            continue
        try:
            cpu = load_cpu_check(path)
        except ImportError:  # the check of the files says why
            return
        for _, _, features in extension["loader"]["binaries"]:
            for name in features.split():
                machine["cpu_features"][name] = not cpu.missing(name)


class FitCheck:
    """A package carries only the code that it can use, so the optional parts are passed in.

    `file` is the path of _hwcheck.
    """

    def __init__(
        self,
        file: str,
        needs: Needs,
        observers: Sequence[Callable[[Needs, Machine, str], None]],
        machine_checks: Sequence[Check],
        file_checks: Sequence[Callable[[Needs, Machine, Place], Iterable[Finding]]],
        detect_gpu: Callable[..., DetectedGpu] | None = None,
    ) -> None:
        self._file = os.path.abspath(file)
        self._needs, self._observers = needs, observers
        self._machine_checks, self._file_checks = machine_checks, file_checks
        self._detect_gpu = detect_gpu

    def problems(self, strict: bool, ask_cuda: Callable[[], dict[str, Any]]) -> list[Finding]:
        needs, folder = self._needs, os.path.dirname(self._file)
        gpu = DetectedGpu(None, why="it was not looked for")
        if self._detect_gpu and (strict or needs["gpu"]["matters"]):
            gpu = self._detect_gpu(os.environ, ask_cuda, preferred=needs["gpu"]["vendor"])
        machine = observe(needs, gpu)
        for observer in self._observers:
            observer(needs, machine, folder)

        findings = machine_findings(needs, machine, self._machine_checks)
        if os.path.isfile(self._file):  # in a frozen application, the files are elsewhere
            place: Place = {
                "folder": folder,
                "environ": os.environ,
                "torch_folder": folder_of_package("torch"),
                "python": None,
            }
            for check in self._file_checks:
                findings += check(needs, machine, place)
        if strict:
            return [each for each in findings if each.fails or each.topic is Topic.LEFT_UNUSED]
        return [each for each in findings if each.fails]
