"""Other vendors' accelerators, each known by its own management command."""

from __future__ import annotations

import shutil
from collections.abc import Mapping

from ...data.vendors import VENDORS
from ...target.model import Gpu, vendor_gpu
from ..process import run

TIMEOUT = 10.0


def probe_vendors(environ: Mapping[str, str], timeout: float = TIMEOUT) -> Gpu | None:
    """The first vendor whose command succeeds. One that hangs is no proof of absence."""
    undecided = None
    for vendor, row in VENDORS.items():
        command = row.command
        if not command:
            continue
        path = shutil.which(command[0], path=environ.get("PATH", ""))
        if path is None:
            continue
        result = run([path, *command[1:]], environ, timeout)
        if result.code == 0:
            return vendor_gpu(vendor, f"probed ({command[0]})")
        if result.code is None and undecided is None:
            undecided = Gpu(None, source="probed", why=f"{command[0]} {result.failure}")
    return undecided
