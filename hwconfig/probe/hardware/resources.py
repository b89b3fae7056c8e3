"""The cores and memory that this process may really use."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import HwconfigError, quoted


def stated_count(name: str, environ: Mapping[str, str]) -> int | None:
    """The number in a variable such as MAX_JOBS."""
    value = environ.get(name, "").strip()
    if not value:
        return None
    if not value.isdecimal() or len(value) > 5 or int(value) == 0:
        raise HwconfigError(
            f"cannot use {quoted(value)} (from {name}).", "It takes a number, 1 or more."
        )
    return int(value)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _cgroups(root: Path, controller: str) -> list[Path]:
    """This process's cgroup folders and their parents, for both versions of cgroups."""
    unified = root / "sys/fs/cgroup"
    found = [unified, unified / controller]
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = unified
        elif controller in controllers.split(","):
            mount = unified / controller
        else:
            continue
        own = Path(path.lstrip("/"))
        found += [mount / each for each in (own, *own.parents)]
    return found


def cores(root: Path = Path("/")) -> int:
    if hasattr(os, "sched_getaffinity"):
        limits = [len(os.sched_getaffinity(0))]
    else:
        limits = [os.cpu_count() or 1]
    for folder in _cgroups(root, "cpu"):
        cgroup_v1 = _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        if match := re.fullmatch(r"(\d+)\s(\d+)\s*", _read(folder / "cpu.max") or cgroup_v1):
            limits.append(math.ceil(int(match[1]) / int(match[2])))
    return max(1, min(limits))


def memory(root: Path = Path("/")) -> int | None:
    """Bytes, or None where that cannot be told."""
    free = re.search(r"^MemAvailable:\s*(\d+) kB", _read(root / "proc/meminfo"), re.MULTILINE)
    limits = []
    if free:
        limits.append(int(free[1]) * 1024)
    for folder in _cgroups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            if (value := _read(folder / name).strip()).isdigit():
                limits.append(int(value))
    return min(limits, default=None)
