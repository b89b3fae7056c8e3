"""torch's facts, from its files."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from ..target.frameworks import Torch
from .source import literals


def read_torch(folder: Path) -> Torch | None:
    # The package's metadata omits the local part, such as +cu130.
    values = {k: v for k, v in literals(folder / "version.py").items() if isinstance(v, str)}
    if "__version__" not in values:
        return None
    return Torch(
        values["__version__"],
        values.get("cuda"),
        values.get("hip"),
        "xpu" in values,
        _uses_cxx11_abi(folder / "lib/libc10.so"),
        _cxx_standard(folder / "share/cmake/Torch/TorchConfig.cmake"),
        str(folder),
    )


def _uses_cxx11_abi(library: Path) -> bool | None:
    try:
        with library.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(b"__cxx11") >= 0
    except (OSError, ValueError):
        return None


def _cxx_standard(config: Path) -> int | None:
    try:
        match = re.search(rb"CXX_STANDARD\s+(\d+)", config.read_bytes())
    except OSError:
        return None
    return int(match[1]) if match else None
