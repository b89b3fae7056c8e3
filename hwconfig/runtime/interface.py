"""The functions of _hwruntime."""

from __future__ import annotations

import os
import sys

from .fit.finding import FREEZE, REBUILD, Topic
from .fit.machine_checks import machine_findings
from .fit.observe import folder_of_package, observe
from .gpu.devices import describe_device, find_key
from .loader.extension import find_library
from .loader.rebuild import rebuild_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from .fit.finding import Finding
    from .schema import DeviceData, Machine, Needs, Place, RuntimeData


def constant_for_torch(method: Callable[[Any], Any]) -> Callable[..., Any]:
    """As torch.compiler.assume_constant_result, without importing torch.

    torch.compile cannot trace a call to the driver. With this mark it makes the call as it
    compiles, and keeps the result. torch 2.11 cannot do that for a method, only for a function.
    """

    def function(ordinal: Any = 0) -> Any:
        return method(ordinal)

    vars(function)["_dynamo_marked_constant"] = True
    function.__doc__ = method.__doc__
    return function


class Runtime:
    """`namespace` is the globals of _hwruntime.

    A package carries only the code that it can use. So `file_checks` are passed in, and so is
    `adapted`, for a package that is open.
    """

    def __init__(
        self,
        namespace: dict[str, Any],
        data: RuntimeData,
        file_checks: Sequence[Callable[[Needs, Machine, Place], Iterable[Finding]]] = (),
        adapted: Callable[[str | None, str, DeviceData], DeviceData] | None = None,
    ) -> None:
        self._file_checks = file_checks
        self._adapted = adapted
        self._file = os.path.abspath(namespace.get("__file__", ""))
        self._folder = os.path.dirname(self._file)
        self._package = namespace.get("__package__")
        self._data = data
        self._devices: DeviceData | None = None
        self._constants: dict[str, Any] = {}  # by the key of a device; "" is the whole target
        self.device_info = constant_for_torch(self._device_info)
        self.key_of = constant_for_torch(self._key_of)

    def _load_devices(self) -> DeviceData:
        if self._devices is None:
            from types import SimpleNamespace

            devices = self._data["devices"]
            if self._adapted:
                devices = self._adapted(self._package, "devices", devices)
            constants = {"": SimpleNamespace(**devices["constants"])}
            for key, differences in devices["differences"].items():
                constants[key] = SimpleNamespace(**{**devices["constants"], **differences})
            self._constants.update(constants)
            self._devices = devices
        return self._devices

    def _device_info(self, ordinal: Any) -> dict[str, Any]:
        """The entry of GPUS for an ordinal or a torch.device, with its gaps filled."""
        devices = self._load_devices()
        return describe_device(ordinal, devices["vendor"], devices["gpus"])

    def _key_of(self, device: Any) -> str | None:
        devices = self._load_devices()
        return find_key(device, devices["vendor"], devices["differences"])

    def constants_for(self, device: Any) -> Any:
        """The GPU-dependent constants of a torch.device or an ordinal, as attributes."""
        key = self.key_of(device) or ""
        if key not in self._constants:
            project = self._data["needs"]["project"]
            raise ValueError(
                f"{project} has no constants for {key}. Run: {rebuild_command(project)}"
            )
        return self._constants[key]

    def library_path(self, name: str) -> str:
        """The path of a library's best variant that is safe here, for ctypes or for torch."""
        needs = self._data["needs"]
        if name in needs["extensions"]:
            return find_library(name, needs["extensions"][name]["loader"], self._folder)
        if name in needs["skipped"]:
            raise ImportError(f"{name} was not built: {needs['skipped'][name]}.", name=name)
        known = ", ".join([*needs["extensions"], *needs["skipped"]]) or "none"
        raise ImportError(
            f"{needs['project']} has no extension {name!r}; it has {known}.", name=name
        )

    def check(self, strict: bool = False) -> list[str]:
        """What the build relies on and this machine lacks, one message each; empty if it fits.

        `strict` also reports a GPU or a package that the build does not use. This starts the CUDA
        driver, after which a forked child cannot use it.
        """
        needs = self._data["needs"]
        look_for_gpu = (strict or needs["gpu"]["matters"]) and not needs["gpu"]["ignored"]
        machine = observe(needs, self._folder, look_for_gpu or bool(needs["gpu"]["present"]))
        findings = machine_findings(needs, machine)
        if os.path.isfile(self._file):  # in a frozen application, the files are elsewhere
            place: Place = {
                "folder": self._folder,
                "environ": os.environ,
                "torch_folder": folder_of_package("torch"),
                "python": None,
            }
            for file_check in self._file_checks:
                findings += file_check(needs, machine, place)
        messages = []
        for finding in findings:
            if finding.fails or (strict and finding.topic is Topic.LEFT_UNUSED):
                remedy = finding.remedy
                if remedy in (FREEZE, REBUILD):
                    remedy = f"Rebuild it on this machine: {rebuild_command(needs['project'])}"
                messages.append(f"{finding.message}\n  {remedy}")
        return messages

    def main(self) -> int:
        """The start-up check, for when the file is run by its path."""
        # The package's own modules must not hide the standard library's.
        folder = os.path.dirname(os.path.realpath(self._file))
        if sys.path and os.path.realpath(sys.path[0]) == folder:
            del sys.path[0]
        problems = self.check(strict="--strict" in sys.argv[1:])
        for problem in problems:
            print(problem, file=sys.stderr)
        return 1 if problems else 0
