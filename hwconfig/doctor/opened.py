"""Looks for cuBLAS and cuDNN, which some packages open with dlopen on first using the GPU.

No other library that is opened with dlopen is looked for.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..audit.modules import InstalledBinaries
from ..binaries.linking import read_constants
from ..binaries.parts import Binary
from ..runtime.fit.finding import Finding, Topic, Verdict

_CUBLAS = re.compile(rb"libcublas\.so\.\d+")
_CUDNN = re.compile(r"libcudnn(?:-\w+)?\.so\.([89])\b")
_CUDNN_PARTS = {"9": "libcudnn_ops.so.9", "8": "libcudnn_ops_infer.so.8"}


def with_opened_libraries(
    findings: list[Finding],
    binaries: Sequence[Binary],
    paths: Mapping[str, Path],
    installed: InstalledBinaries,
) -> list[Finding]:
    """A package that cannot find one of these libraries does not count as using the GPU."""
    serving = {each.subject for each in findings if each.topic is Topic.SERVES_GPU}
    for binary in binaries:
        if binary.name not in serving or binary.windows_arch or binary.is_gpu_code:
            continue
        path = paths[binary.name]
        lacking = [each[0] for each in _opened(binary, path) if not installed.finds(each, path)]
        if lacking:
            names = " and ".join(lacking)
            reason = f"to use the GPU it opens {names}, which cannot be found"
            remedy = f"Install {names}, and add the folder to LD_LIBRARY_PATH."
            rest = [each for each in findings if each.topic is not Topic.SERVES_GPU]
            return [*rest, Finding(Verdict.PROBABLY, Topic.LOADING, reason, binary.name, remedy)]
    return findings


def _opened(binary: Binary, path: Path) -> Iterator[list[str]]:
    """Yields the acceptable file names of each library that the binary opens."""
    constants = read_constants(path)
    cublas = sorted(set(_CUBLAS.findall(constants)), reverse=True)
    if cublas and not any(name.startswith("libcublas") for name in binary.needed):
        yield [name.decode() for name in cublas]
    # libcudnn itself only opens the rest of cuDNN.
    linked = [match[1] for match in map(_CUDNN.match, binary.needed) if match]
    if linked:
        yield [_CUDNN_PARTS[linked[0]]]
    elif b"\0cudnnCreate\0" in constants and not binary.soname.startswith("libcudnn"):
        yield list(_CUDNN_PARTS.values())
