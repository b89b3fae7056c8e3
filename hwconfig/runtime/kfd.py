"""The kernel's topology of AMD GPUs."""

from __future__ import annotations


def read_numbers(path: str) -> dict[str, int]:
    """The lines of a file that are a name and a number; none if it cannot be read."""
    import re

    try:
        with open(path, encoding="ascii", errors="replace") as file:
            pairs = re.findall(r"^(\w+)[ =]([0-9]{1,20})\s*$", file.read(), re.MULTILINE)
    except OSError:
        return {}
    return {name: int(value) for name, value in pairs}


def kfd_nodes(root: str) -> dict[str, dict[str, int]]:
    """Each node's folder, with its properties. A GPU's node has a `simd_count`."""
    import os

    folder = os.path.join(root, "sys/class/kfd/kfd/topology/nodes")
    nodes = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return {f"{folder}/{node}": read_numbers(f"{folder}/{node}/properties") for node in nodes}


def gfx_arch(node: dict[str, int], override: str = "") -> str | None:
    """The arch that ROCm runs a node as. `override` is HSA_OVERRIDE_GFX_VERSION."""
    version = node.get("gfx_target_version", 0)
    parts = override.split(".")
    if len(parts) == 3 and all(part.isdecimal() for part in parts):
        major, minor, step = map(int, parts)
    else:
        major, minor, step = version // 10000, version // 100 % 100, version % 100
    return f"gfx{major}{minor:x}{step:x}" if 0 < major < 100 and max(minor, step) < 16 else None
