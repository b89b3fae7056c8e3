"""torch's facts, from its files."""

from __future__ import annotations

import re
from pathlib import Path

from ...runtime.fit.torch_files import read_torch_files, torch_file
from ...target.frameworks import Torch


def read_torch(folder: Path) -> Torch | None:
    facts = read_torch_files(folder)
    if facts is None:
        return None
    return Torch(**facts, cxx_standard=_cxx_standard(folder), folder=str(folder))


def _cxx_standard(folder: Path) -> int | None:
    config = torch_file(folder, "share/cmake/Torch/TorchConfig.cmake")
    match = re.search(rb"CXX_STANDARD\s+(\d+)", config)
    if match is None:
        return None
    return int(match[1])
