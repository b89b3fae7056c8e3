"""The functions of _hwruntime."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, TypedDict

from .fit.observe import FitCheck
from .gpu.cuda import cuda_report
from .gpu.devices import DeviceReaders, describe_device, find_key
from .loader.extension import Loadable
from .loader.rebuild import rebuild_command
from .schema import DeviceData, LoaderData


class RuntimeData(TypedDict):
    project: str
    built: dict[str, LoaderData]  # each extension that was built
    skipped: dict[str, str]  # why each other extension was not built
    devices: DeviceData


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

    A package carries only the code that it can use, so the rest is passed in: a reader for each
    vendor's devices, `find_library` if it has extensions, and `adapted` if it is adaptive.
    """

    def __init__(
        self,
        namespace: dict[str, Any],
        data: RuntimeData,
        readers: DeviceReaders,
        find_library: Callable[[str, Loadable, str], str] | None = None,
        adapted: Callable[[dict[str, Any], str, DeviceData], DeviceData] | None = None,
    ) -> None:
        self._file = os.path.abspath(namespace.get("__file__", ""))
        self._name = namespace.get("__name__", "_hwruntime")
        self._namespace = namespace
        self._data, self._readers = data, readers
        self._find_library, self._adapted = find_library, adapted
        self._devices: DeviceData | None = None
        self._constants: dict[str, Any] = {}  # by the key of a device; "" is the whole target
        self.device_info = constant_for_torch(self._device_info)
        self.key_of = constant_for_torch(self._key_of)

    def _load_devices(self) -> DeviceData:
        if self._devices is None:
            from types import SimpleNamespace

            devices = self._data["devices"]
            if self._adapted:
                devices = self._adapted(self._namespace, "devices", devices)
            constants = {"": SimpleNamespace(**devices["constants"])}
            for key, differences in devices["differences"].items():
                constants[key] = SimpleNamespace(**{**devices["constants"], **differences})
            self._constants.update(constants)
            self._devices = devices
        return self._devices

    def _device_info(self, ordinal: Any) -> dict[str, Any]:
        """The entry of GPUS for an ordinal or a torch.device, with its gaps filled."""
        devices = self._load_devices()
        return describe_device(ordinal, self._readers, devices["vendor"], devices["gpus"])

    def _key_of(self, device: Any) -> str | None:
        devices = self._load_devices()
        return find_key(device, self._readers, devices["vendor"], devices["differences"])

    def constants_for(self, device: Any) -> Any:
        """The GPU-dependent constants of a torch.device or an ordinal, as attributes."""
        key = self.key_of(device) or ""
        if key not in self._constants:
            project = self._data["project"]
            raise ValueError(
                f"{project} has no constants for {key}. Run: {rebuild_command(project)}"
            )
        return self._constants[key]

    def library_path(self, name: str) -> str:
        """The path of a library's best variant that is safe here, for ctypes or for torch."""
        project, built, skipped = self._data["project"], self._data["built"], self._data["skipped"]
        if name in built and self._find_library:
            extension: Loadable = {**built[name], "runtime": self._name}
            return self._find_library(name, extension, os.path.dirname(self._file))
        if name in skipped:
            raise ImportError(f"{name} was not built: {skipped[name]}.", name=name)
        known = ", ".join([*built, *skipped]) or "none"
        raise ImportError(f"{project} has no extension {name!r}; it has {known}.", name=name)

    def check(self, strict: bool = False) -> list[str]:
        """What the build relies on and this machine lacks, one message each; empty if it fits.

        `strict` also reports a GPU or a package that the build does not use. This starts the CUDA
        driver, after which a forked child cannot use it.
        """
        messages = []
        for finding in self._fit_check().problems(strict, lambda: cuda_report([])):
            remedy = finding.remedy
            if finding.needs_a_command:
                remedy = f"Rebuild it on this machine: {rebuild_command(self._data['project'])}"
            messages.append(f"{finding.message}\n  {remedy}")
        return messages

    def _fit_check(self) -> FitCheck:
        """_hwcheck is large, and few programs call check(), so it is loaded only now."""
        if self._namespace.get("__package__"):
            from . import _hwcheck as module  # type: ignore[attr-defined]
        else:  # this file was run or loaded by its path
            import importlib.util

            path = os.path.join(os.path.dirname(os.path.realpath(self._file)), "_hwcheck.py")
            spec: Any = importlib.util.spec_from_file_location("_hwcheck", path)
            module = sys.modules["_hwcheck"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        fit_check: FitCheck = module.fit_check
        return fit_check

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
