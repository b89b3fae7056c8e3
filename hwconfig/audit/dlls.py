"""Where a Python on Windows may find a DLL that no installed package holds."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from ..binaries.pe import Pe
from ..errors import HwconfigError

# Windows resolves its API sets with no file. Python's own DLL is loaded already. The rest come
# with NVIDIA's driver, which is checked apart and may rightly be absent.
_PROVIDED = re.compile(r"(api|ext)-ms-.*|python3\d*t?\.dll|(nvcuda|nvcuvid|nvml|nvapi64)\.dll")


class DllSearch:
    """It errs towards finding a DLL, since a package may add any folder to Python's search."""

    def __init__(self, python: str, environ: Mapping[str, str]) -> None:
        self._python = Path(python)
        self._environ = {name.upper(): value for name, value in environ.items()}
        self._listings: dict[Path, set[str]] = {}

    @cached_property
    def arch(self) -> str | None:
        """The interpreter's. None if it cannot be read, as with the Microsoft Store's alias."""
        try:
            with self._python.open("rb") as file:
                return Pe(file, "it").arch
        except (HwconfigError, OSError):
            return None

    def finds(self, dll: str, user: Path) -> bool:
        """`dll` is a name in lower case, and `user` is the file that needs it."""
        if _PROVIDED.fullmatch(dll):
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
        folders.append(system / ("SysWOW64" if self.arch == "i686" else "System32"))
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
