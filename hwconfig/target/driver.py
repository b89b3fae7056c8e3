"""CUDA versions, in the spellings that people and the driver use."""

from __future__ import annotations

import re

from ..data.gpu import DRIVER_RELEASES
from ..runtime.versions import cuda_number


def parse_cuda(text: str) -> int | None:
    """`12.8`, `12080` and the driver release `570.26` are all 12080."""
    match = re.fullmatch(r"(?:cuda ?|r|v)?([0-9]{1,5})(?:\.([0-9]{1,3}))?(?:\.[0-9]{1,3})?", text)
    if not match:
        return None
    major, minor = int(match[1]), int(match[2] or 0)
    if major >= 1000:  # the driver's own number
        if match[2] is None and major >= 9000 and major % 10 == 0:
            return major
        return None
    if major >= 100:
        for name, release in reversed(DRIVER_RELEASES.items()):
            if release <= major:
                return parse_cuda(name)
        return None
    if major < 9 or minor >= 100:
        return None
    return cuda_number(major, minor)
