"""AMD GPUs as ROCm sees them: the kernel's topology, under ROCm's overrides and masks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from ..process import run
from ..versions import hip_number


class AmdAgent(TypedDict):
    uuid: str  # as a mask spells it; empty for a GPU that has none
    real_arch: str | None  # before any override
    override: str  # the variable that overrides its arch, if one is set
    device: dict[str, Any]


def visible_amd_agents(root: str, environ: Mapping[str, str]) -> list[AmdAgent] | None:
    """The GPUs that HIP would list, in its order. None on WSL where rocminfo is missing or fails.

    A device's `arch` is None where the kernel is too old to give it.
    """
    if is_wsl(root):
        agents = _rocminfo_agents(root, environ)  # it has applied ROCR_VISIBLE_DEVICES itself
        if agents is None:
            return None
    else:
        agents = kfd_agents(root, environ)
        if "ROCR_VISIBLE_DEVICES" in environ:
            mask = environ["ROCR_VISIBLE_DEVICES"].upper()
            agents = _masked(agents, [item.strip() for item in mask.split(",")], is_rocr=True)
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        if name in environ:
            return _masked(agents, environ[name].split(","), is_rocr=False)
    return agents


def _masked(agents: list[AmdAgent], items: list[str], is_rocr: bool) -> list[AmdAgent]:
    """A mask ends at its first bad item. ROCr counts a repeat as bad, and HIP passes over it."""
    chosen: list[int] = []
    for item in items:
        matches = []
        for index, agent in enumerate(agents):
            is_uuid = item.startswith("GPU-") and agent["uuid"].upper().startswith(item.upper())
            if is_uuid or item == str(index):
                matches.append(index)
        if not matches or (is_rocr and (len(matches) > 1 or matches[0] in chosen)):
            break
        if matches[0] not in chosen:
            chosen.append(matches[0])
    return [agents[index] for index in chosen]


def read_numbers(path: str) -> dict[str, int]:
    """The lines of a file that are a name and a number; none if it cannot be read."""
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            lines = file.readlines()
    except OSError:
        return {}
    numbers = {}
    for line in lines:
        words = line.replace("=", " ").split()
        if len(words) == 2 and words[1].isdecimal() and len(words[1]) <= 20:
            numbers[words[0]] = int(words[1])
    return numbers


def _numbered_properties(folder: str) -> dict[str, dict[str, int]]:
    """Each numbered folder in `folder`, in order, with its properties."""
    try:
        names = [name for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return {}
    found = {}
    for name in sorted(names, key=int):
        found[f"{folder}/{name}"] = read_numbers(f"{folder}/{name}/properties")
    return found


def kfd_nodes(root: str) -> dict[str, dict[str, int]]:
    """Each node's folder, with its properties. A GPU's node has a `simd_count`."""
    return _numbered_properties(os.path.join(root, "sys/class/kfd/kfd/topology/nodes"))


def is_withheld(root: str, node: dict[str, int]) -> bool:
    """Whether a node is one of the GPUs that a container or a job was not given."""
    if not node:
        return True
    folder = os.path.join(root, "dev/dri")
    minor = node.get("drm_render_minor")
    return bool(minor) and os.path.isdir(folder) and not os.path.exists(f"{folder}/renderD{minor}")


def kfd_agents(root: str, environ: Mapping[str, str]) -> list[AmdAgent]:
    """The GPUs that the kernel offers, before any mask."""
    agents: list[AmdAgent] = []
    withheld = 0
    for folder, node in kfd_nodes(root).items():
        if is_withheld(root, node):
            withheld += 1
            continue
        if not node.get("simd_count"):
            continue
        # ROCm numbers the nodes that it can open, CPUs among them.
        override = f"HSA_OVERRIDE_GFX_VERSION_{int(os.path.basename(folder)) - withheld}"
        if override not in environ:
            override = "HSA_OVERRIDE_GFX_VERSION"
        if override not in environ:
            override = ""
        uuid = ""
        if node.get("unique_id"):
            uuid = f"GPU-{node['unique_id']:016x}"
        device = _kfd_device(folder, node, gfx_arch(node, environ.get(override, "")), environ)
        agents.append(
            {"uuid": uuid, "real_arch": gfx_arch(node), "override": override, "device": device}
        )
    return agents


def gfx_arch(node: dict[str, int], override: str = "") -> str | None:
    """The arch that ROCm runs a node as. `override` is HSA_OVERRIDE_GFX_VERSION."""
    parts = override.lstrip().split(".")
    if len(parts) == 3 and all(part.isdecimal() and len(part) < 4 for part in parts):
        major, minor, step = map(int, parts)
    else:
        version = node.get("gfx_target_version", 0)
        major, minor, step = version // 10000, version // 100 % 100, version % 100
    if 0 < major < 100 and minor < 16 and step < 16:
        return f"gfx{major}{minor:x}{step:x}"
    return None


def _kfd_device(
    folder: str, node: dict[str, int], arch: str | None, environ: Mapping[str, str]
) -> dict[str, Any]:
    units = 0
    if node.get("simd_per_cu"):
        units = node["simd_count"] // node["simd_per_cu"]
    level_two = 0
    for cache in _numbered_properties(f"{folder}/caches").values():
        if cache.get("level") == 2:
            level_two = cache.get("size", 0)
            break
    memory = 0
    for bank in _numbered_properties(f"{folder}/mem_banks").values():
        if bank.get("heap_type") in (1, 2):  # the GPU's own, whether or not the CPU can see it
            memory += bank.get("size_in_bytes", 0)
    return {
        "arch": arch,
        "name": None,
        "sm_count": _multiprocessors(arch, units, environ),
        "shared_memory_per_block_optin": node.get("lds_size_in_kb", 0) * 1024 or None,
        "oversized_shared_memory_per_block": None,
        "l2_cache_bytes": level_two * 1024 or None,
        "memory": memory or None,
        "warp_size": node.get("wave_front_size") or None,
    }


def _multiprocessors(arch: str | None, units: int, environ: Mapping[str, str]) -> int | None:
    """HIP's multiProcessorCount. On RDNA it counts pairs of compute units."""
    is_rdna = arch is not None and int(arch[3:-2]) >= 10 and not arch.startswith("gfx125")
    if is_rdna and environ.get("GPU_ENABLE_WGP_MODE") not in ("0", "false"):
        units //= 2
    return units or None


def is_wsl(root: str) -> bool:
    """WSL reaches its GPUs through Windows' driver, so its kernel has no topology."""
    return os.path.exists(os.path.join(root, "dev/dxg")) and not kfd_nodes(root)


def find_rocminfo(root: str, environ: Mapping[str, str]) -> str | None:
    import shutil

    home = environ.get("ROCM_PATH") or os.path.join(root, "opt/rocm")
    on_path = shutil.which("rocminfo", path=environ.get("PATH", ""))
    return on_path or shutil.which(os.path.join(home, "bin/rocminfo"))


def _rocminfo_agents(root: str, environ: Mapping[str, str]) -> list[AmdAgent] | None:
    import re

    program = find_rocminfo(root, environ)
    if program is None:
        return None
    result = run([program], environ, timeout=30)
    if result.code != 0:
        return None

    def number(pattern: str, text: str) -> int:
        match = re.search(pattern + r"\s+([0-9]{1,20})", text)
        return int(match[1]) if match else 0

    agents: list[AmdAgent] = []
    for text in re.split(r"(?m)^Agent [0-9]+", result.out):
        name = re.search(r"(?m)^ *Name: +(gfx[0-9]{1,2}[0-9a-f]{2})\b", text)
        if not name:
            continue
        uuid = re.search(r"Uuid: +(GPU-[0-9a-f]+)", text)
        device = {
            "arch": name[1],
            "name": None,
            "sm_count": _multiprocessors(name[1], number("Compute Unit:", text), environ),
            "shared_memory_per_block_optin": number(r"GROUP\s+Size:", text) * 1024 or None,
            "oversized_shared_memory_per_block": None,
            "l2_cache_bytes": number("L2:", text) * 1024 or None,
            "memory": number(r"COARSE GRAINED\s+Size:", text) * 1024 or None,
            "warp_size": number("Wavefront Size:", text) or None,
        }
        agent: AmdAgent = {"uuid": "", "real_arch": name[1], "override": "", "device": device}
        if uuid:
            agent["uuid"] = uuid[1]
        agents.append(agent)
    return agents


def hip_version(root: str, environ: Mapping[str, str]) -> int | None:
    """The number that hipDriverGetVersion returns, from the file that it is compiled from."""
    for home in (environ.get("ROCM_PATH"), environ.get("HIP_PATH"), "opt/rocm", "usr"):
        if not home:
            continue
        for name in ("share/hip/version", "bin/.hipVersion", "lib/.hipVersion"):
            values = read_numbers(os.path.join(root, home.lstrip("/"), name))
            if "HIP_VERSION_MAJOR" in values:
                return hip_number(
                    values["HIP_VERSION_MAJOR"],
                    values.get("HIP_VERSION_MINOR", 0),
                    values.get("HIP_VERSION_PATCH", 0),
                )
    return None
