"""Builds Triton's own C modules: its driver utilities and, in 3.6, a launcher for each signature.

Triton builds each module on first use, and its cache key includes facts about the machine. So each
is built once here, and stored under every key that the real machine is likely to ask for. From
Triton 3.8 on, the key includes the paths of the environment and of the driver.
"""

from __future__ import annotations

import importlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from triton.runtime import build

from ...runtime.fit.triton_cache import libcuda_folders
from ..messages import WorkerError
from .libcuda import build_libcuda

# Where distributions, NVIDIA's container runtime, GKE and WSL put the driver.
_USUAL_DRIVER_FOLDERS = (
    "/usr/lib/{machine}-linux-gnu",
    "/lib/{machine}-linux-gnu",
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/usr/lib/wsl/lib",
)

_STARTING_ENVIRON = dict(os.environ)  # before the function or a library changes it


@dataclass(frozen=True)
class Helper:
    """One call that Triton makes to triton.runtime.build."""

    builder: str
    source: str
    arguments: dict[str, Any] = field(compare=False)


@dataclass(frozen=True)
class StoredHelper:
    files: list[str]
    libcuda_folders: list[list[str]]  # empty if the key does not depend on them


class HelperRecorder:
    """Notes the helpers that a back end asks for. With `load` it also lets Triton build them."""

    def __init__(self, is_amd: bool, load: bool) -> None:
        backend = "amd" if is_amd else "nvidia"
        self.helpers: list[Helper] = []
        self._is_amd = is_amd
        self._driver: Any = importlib.import_module(f"triton.backends.{backend}.driver")
        for builder in ("compile_module_from_src", "compile_module_from_file"):
            if hasattr(self._driver, builder):
                setattr(self._driver, builder, self._recording(builder, load))
        if not load and not is_amd:
            vars(self._driver)["libcuda_dirs"] = list  # the real one raises with no driver

    def _recording(self, builder: str, load: bool) -> Callable[..., Any]:
        def record(**arguments: Any) -> Any:
            source = arguments.get("src") or arguments["src_path"]
            self.helpers.append(Helper(builder=builder, source=source, arguments=arguments))
            if load:
                return getattr(build, builder)(**arguments)
            return mock.MagicMock()

        return record

    def can_build(self) -> bool:
        """AMD's helpers hold the path of the HIP runtime, so that must be installed."""
        if self._is_amd:
            try:
                self._driver._get_path_to_hip_runtime_dylib()
            except (RuntimeError, OSError):
                return False
        return True

    def utilities(self) -> list[Helper]:
        self.helpers = []
        if self._is_amd:
            self._driver.HIPUtils()
        else:
            self._driver.CudaUtils()
        return self.helpers

    def launchers(self, kernel: Any) -> list[Helper]:
        self.helpers = []
        if hasattr(self._driver, "make_launcher"):
            launcher = self._driver.HIPLauncher if self._is_amd else self._driver.CudaLauncher
            launcher(kernel.src, kernel.metadata)
        return self.helpers


def store_helper(helper: Helper) -> StoredHelper:
    """Builds a helper, unless the cache has it. It is not loaded, so no driver is needed."""
    drivers: list[list[str]] = [[]]
    if helper.arguments.get("libraries"):
        drivers = _driver_folders()
    files = set()
    # The key also includes the output of `file` for the interpreter, which is empty on a machine
    # that lacks `file`.
    linkages = {platform.architecture()[1], "ELF", ""}
    machine = [platform.machine(), platform.system(), platform.architecture()[0]]
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(build, "_build", _building_once(Path(scratch))),
        mock.patch.object(build, "_load_module_from_path", lambda name, path: path),
    ):
        for linkage in linkages:
            platform_key = ",".join([*machine, linkage])
            with mock.patch.object(build, "platform_key", return_value=platform_key):
                for folders in drivers:
                    arguments = dict(helper.arguments)
                    if folders:
                        arguments["library_dirs"] = [arguments["library_dirs"][0], *folders]
                    files.add(getattr(build, helper.builder)(**arguments))
    keyed_by_driver = len(files) > len(linkages)
    return StoredHelper(files=sorted(files), libcuda_folders=drivers if keyed_by_driver else [])


def _driver_folders() -> list[list[str]]:
    drivers = [[each.format(machine=platform.machine())] for each in _USUAL_DRIVER_FOLDERS]
    here = libcuda_folders(_STARTING_ENVIRON)
    if here and here not in drivers:
        drivers.append(here)
    return drivers


def _building_once(scratch: Path) -> Callable[..., str]:
    """Triton's `_build`, linking against a stub of the driver, and reusing its first result."""
    real_build = build._build
    built: list[str] = []

    def build_once(
        name: str,
        source: str,
        _folder: str,
        library_dirs: list[str],
        include_dirs: list[str],
        libraries: list[str],
        *rest: Any,
        **options: Any,
    ) -> str:
        if built:
            return built[0]
        try:
            if libraries:
                build_libcuda(scratch)
            folders = [str(scratch), *library_dirs]
            arguments = (name, source, str(scratch), folders, include_dirs, libraries, *rest)
            built.append(real_build(*arguments, **options))
        except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
            raise WorkerError(f"Triton's C helper {name} did not compile: {error}") from None
        return built[0]

    return build_once
