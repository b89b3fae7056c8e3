"""Installs conda-forge's Python for Windows in a folder. tests/run calls this, with py-rattler."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def fetch(folder, cache):
    records = await rattler.solve(
        ["conda-forge"],
        ["python 3.11.*"],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        platforms=["win-64", "noarch"],
    )
    await rattler.install(
        records,
        folder,
        cache_dir=cache / "packages",
        platform=rattler.Platform("win-64"),
        show_progress=False,
    )


with tempfile.TemporaryDirectory() as cache:
    asyncio.run(fetch(Path(sys.argv[1]), Path(cache)))
