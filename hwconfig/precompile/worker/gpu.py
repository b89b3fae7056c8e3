"""The target's GPU, as Triton and torch would describe it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

# Defaults for facts that the target lacks. Any that the function reads through torch or Triton is
# reported.
_ASSUMED: dict[str, str | int] = {
    "name": "GPU",
    "sm_count": 128,
    "shared_memory_per_block_optin": 65536,
    "l2_cache_bytes": 32 * 2**20,
    "memory": 64 * 2**30,
    "oversized_shared_memory_per_block": 0,
    "cuda_driver": 99000,  # new enough for anything
}


class NeedsGpu(BaseException):
    """The function asked for something that only a real GPU can give.

    This is not a subclass of Exception. Otherwise a library could catch it, and quietly take a
    different path from the one that it takes on the GPU.
    """


class NeedsValues(NeedsGpu):
    """The function read a tensor, which --keep-going would allow."""


def lacks_data(error: Exception) -> bool:
    """torch has no one exception for an operator that needs data, but its message says why."""
    pattern = r"meta tensor|'?Meta'? (backend|tensors)|data-(in)?dependent"
    return bool(re.search(pattern, str(error), re.IGNORECASE))


class StandInGpu:
    def __init__(self, arch: str, facts: Mapping[str, str | int | None]) -> None:
        self.arch = arch
        self.is_amd = arch.startswith("gfx")
        self.assumed: dict[str, str | int] = {}
        self._facts = dict(facts)
        # The driver's name for a GPU starts with its maker, and libraries look for that.
        maker = "AMD" if self.is_amd else "NVIDIA"
        name = str(facts.get("name") or "")
        if name and not name.startswith((maker, "Tesla", "Quadro")):
            self._facts["name"] = f"{maker} {name}"

    @property
    def capability(self) -> tuple[int, int]:
        if self.is_amd:
            return int(self.arch[3:-2]), int(self.arch[-2], 16)
        return divmod(int(self.arch[3:]), 10)

    @property
    def warp_size(self) -> int:
        if self.is_amd and self.capability[0] < 10:
            return 64
        return 32

    def fact(self, name: str) -> Any:
        if self._facts.get(name) is None:
            self.assumed[name] = _ASSUMED[name]
        return self.peek(name)

    def peek(self, name: str) -> Any:
        """Returns a fact without noting it as assumed, because the function may never read it."""
        value = self._facts.get(name)
        if value is None:
            return _ASSUMED[name]
        return value
