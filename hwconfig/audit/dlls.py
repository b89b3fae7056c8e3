"""Finds a package's Windows binaries, and checks that the DLLs they import can be found.

A DLL counts as found if an installed package holds it, or if it is beside the importing file, in
Python's or Windows' own folders, on PATH, or in a CUDA or HIP toolkit. A package can add any other
folder with os.add_dll_directory(), so a missing DLL usually gives "unknown".

The search can also pass a DLL in a folder that the package never adds. Delay-loaded DLLs, and those
opened with LoadLibrary, are not looked for.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..binaries.parts import Binary
from ..binaries.pe import Pe
from ..errors import HwconfigError
from ..runtime.fit.libraries import LinkProblem
from .files import is_for_windows
from .linker import FOR_THIS_PYTHON

# These DLLs are not looked for. Windows resolves its API sets without a file, and Python's DLL is
# already loaded. The rest come with NVIDIA's driver, which is checked separately.
_PROVIDED = re.compile(r"(api|ext)-ms-.*|python3\d*t?\.dll|(nvcuda|nvcuvid|nvml|nvapi64)\.dll")
_VENDORED = re.compile(r"-[0-9a-f]{32}\.dll")  # as delvewheel renames them


class Dlls:
    """Looks for DLLs generously, because a package may add any folder to Python's search."""

    def __init__(self, python: str, environ: Mapping[str, str], installed: Collection[str]) -> None:
        """`installed` are the names of the DLLs that packages hold, in lower case."""
        self.on_windows = sys.platform == "win32"
        self._installed = installed
        self._python = Path(python)
        self._environ = {name.upper(): value for name, value in environ.items()}
        self._listings: dict[Path, set[str]] = {}

    def without_other_systems(self, binaries: Sequence[Binary]) -> Sequence[Binary]:
        """A package such as debugpy carries binaries for several systems, and loads one set."""
        if any(map(self._is_for_this_system, binaries)):
            return list(filter(self._may_be_loaded, binaries))
        if self.on_windows or any(each.windows_arch for each in binaries):
            return binaries
        return [each for each in binaries if not each.name.lower().endswith(".dll")]

    def problem(self, binary: Binary, path: Path) -> LinkProblem | None:
        """Returns a reason why a PE file cannot load, whichever folders its package searches."""
        if self.on_windows and binary.is_extension and not self._is_for_this_system(binary):
            reason = f"it is for {binary.windows_arch}, and this Python is for {self._arch}"
            return LinkProblem(reason, FOR_THIS_PYTHON)
        for name in self._not_found(binary, path):
            if _VENDORED.search(name):  # only its own package could hold this one
                reason = f"it needs {name}, which cannot be found"
                return LinkProblem(reason, "Install the package again.", name)
        return None

    def doubt(self, binary: Binary, path: Path) -> LinkProblem | None:
        """Returns a reason why a file may not load, in cases that its contents cannot decide."""
        if bool(binary.windows_arch) != self.on_windows:
            if binary.is_gpu_code or not (binary.is_extension or binary.needs.code):
                return None
            system = "Windows" if binary.windows_arch else "Linux"
            return LinkProblem(f"it is built for {system}, and this Python is not", "")
        missing = self._not_found(binary, path)
        if not missing:
            return None
        reason = f"it needs {', '.join(missing)}, which cannot be found in the usual folders"
        remedy = (
            f"If it does not load, install {missing[0]}, or pass that DLL's folder to"
            " os.add_dll_directory()."
        )
        if binary.links_torch and "c10.dll" not in self._installed:
            remedy = "Install the torch that it was built for."
        return LinkProblem(reason, remedy)

    def _may_be_loaded(self, binary: Binary) -> bool:
        if binary.needs.unreadable:
            # Only Windows would miss a DLL that is damaged, or that was removed to save space.
            return self.on_windows or not is_for_windows(binary.name)
        return binary.is_gpu_code or self._is_for_this_system(binary)

    def _is_for_this_system(self, binary: Binary) -> bool:
        if binary.is_gpu_code or binary.needs.unreadable:
            return False
        if not self.on_windows:
            return not binary.windows_arch
        return bool(binary.windows_arch) and self._arch in (None, binary.windows_arch)

    def _not_found(self, binary: Binary, path: Path) -> list[str]:
        if not self.on_windows or not self._is_for_this_system(binary):
            return []
        return [name for name in binary.needed if not self._finds(name, path)]

    @cached_property
    def _arch(self) -> str | None:
        """The interpreter's arch, or None if it is unreadable, as the Microsoft Store's is."""
        try:
            with self._python.open("rb") as file:
                return Pe(file, "it").arch
        except (HwconfigError, OSError):
            return None

    def _finds(self, dll: str, user: Path) -> bool:
        """`dll` is a name in lower case, and `user` is the file that needs it."""
        if dll in self._installed or _PROVIDED.fullmatch(dll):
            return True
        return any(dll in self._names_in(folder) for folder in (user.parent, *self._folders))

    @cached_property
    def _folders(self) -> list[Path]:
        homes = [self._python.parent, self._python.parent.parent]
        with contextlib.suppress(OSError):  # a virtual environment names its base Python
            settings = (homes[1] / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace")
            homes += map(Path, re.findall(r"^home *= *(.*\S)", settings, re.MULTILINE))
        folders = [home / below for home in homes for below in ("", "DLLs", "Library/bin")]
        system = Path(self._environ.get("SYSTEMROOT", "C:/Windows"))
        folders.append(system / ("SysWOW64" if self._arch == "i686" else "System32"))
        for name, value in self._environ.items():
            if name.startswith(("CUDA_PATH", "CUDA_HOME", "HIP_PATH")):
                folders += [Path(value, "bin"), Path(value, "bin/x64")]
        path = self._environ.get("PATH", "").split(os.pathsep)
        return folders + [Path(each.strip('"')) for each in path if each]

    def _names_in(self, folder: Path) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {name.lower() for name in os.listdir(folder)}
            except (OSError, ValueError):
                self._listings[folder] = set()
        return self._listings[folder]
