"""The cores and memory that this process may really use."""

from __future__ import annotations

import os
import re
from pathlib import Path


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _cgroups(root: Path, controller: str) -> list[Path]:
    """This process's cgroup folders and their parents, for both versions of cgroups."""
    found = [root / "sys/fs/cgroup", root / "sys/fs/cgroup" / controller]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            found += [found[bool(controllers)] / each for each in (own, *own.parents)]
    return found


def cores(root: Path = Path("/")) -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [count or 1]
    for folder in _cgroups(root, "cpu"):
        old = _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        if match := re.fullmatch(r"(\d+)\s(\d+)\s*", _read(folder / "cpu.max") or old):
            limits.append(-(-int(match[1]) // int(match[2])))
    return max(1, min(limits))


def memory(root: Path = Path("/")) -> int | None:
    """Bytes, or None where that cannot be told."""
    free = re.search(r"^MemAvailable:\s*(\d+) kB", _read(root / "proc/meminfo"), re.MULTILINE)
    limits = [int(free[1]) * 1024] if free else []
    for folder in _cgroups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            if (value := _read(folder / name).strip()).isdigit():
                limits.append(int(value))
    return min(limits, default=None)
