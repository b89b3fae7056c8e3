"""nvcc and hipcc."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..target.toolchain import Compiler, Hipcc, Nvcc
from .cc import command_in, find_compiler, identify
from .process import run

USUAL_CUDA = Path("/usr/local/cuda")

_TARGET_FOLDERS = {"x86_64": ("x86_64-linux",), "aarch64": ("sbsa-linux", "aarch64-linux")}
_HOST_LIMITS = {
    "gcc": (r"#if __GNUC__ > (\d+)", 0),
    "clang": (r"#if \(__clang_major__ >= (\d+)\)", -1),
}


def find_nvcc(
    environ: Mapping[str, str], site: Iterable[Path], usual: Path = USUAL_CUDA
) -> str | None:
    """`site` lists the folders that may hold NVIDIA's pip packages."""
    homes = [Path(environ[name], "bin") for name in ("CUDA_HOME", "CUDA_PATH") if environ.get(name)]
    pip = [each for folder in site for each in sorted(folder.glob("nvidia/*/bin"), reverse=True)]
    search = [*map(str, homes), environ.get("PATH", ""), *map(str, pip), str(usual / "bin")]
    return shutil.which("nvcc", path=os.pathsep.join(filter(None, search)))


def probe_nvcc(path: str, arch: str, host_arch: str, environ: Mapping[str, str]) -> Nvcc | None:
    release = re.search(r"release (\d+)\.(\d+)", run([path, "--version"], environ).out)
    if release is None:
        return None
    archs = re.findall(r"sm_(\d+)", run([path, "--list-gpu-code"], environ).out)
    # What is on PATH may be a wrapper, so nvcc itself says where its toolkit is.
    steps = run([path, "--dryrun", "-E", "-x", "cu", os.devnull], environ).err
    here = re.search(r"^#\$ _HERE_=(.*)$", steps, re.MULTILINE)
    home = (Path(here[1]) if here else Path(path).resolve().parent).parent
    targets = [home / "targets" / name for name in _TARGET_FOLDERS.get(arch, ())]
    roots = [*targets, home, Path("/usr")] if arch == host_arch else targets
    folders = [root / name for root in roots for name in ("lib64", "lib", "lib/x64")]
    folders += [Path(f"/usr/lib/{arch}-linux-gnu")]
    include = next((r / "include" for r in roots if (r / "include/cuda_runtime.h").exists()), None)
    host = _host_compiler(arch, host_arch, environ)
    return Nvcc(
        int(release[1]) * 1000 + int(release[2]) * 10,
        frozenset(map(int, archs)),
        host,
        _newest_host(include, host) if include and host else None,
        path,
        str(include or ""),
        str(next((folder for folder in folders if any(folder.glob("*cudart_static.*"))), "")),
    )


def _host_compiler(arch: str, host_arch: str, environ: Mapping[str, str]) -> Compiler | None:
    for variable in ("CUDAHOSTCXX", "NVCC_CCBIN"):
        if command := command_in(variable, environ):
            is_folder = os.path.isdir(command[0])
            return identify([os.path.join(command[0], "g++")] if is_folder else command, environ)
    return find_compiler("CXX", arch, host_arch, environ)


def _newest_host(include: Path, host: Compiler) -> int | None:
    pattern, offset = _HOST_LIMITS[host.kind]
    try:
        match = re.search(pattern, (include / "crt/host_config.h").read_text(errors="replace"))
    except OSError:
        return None
    return int(match[1]) + offset if match else None


def probe_hipcc(environ: Mapping[str, str]) -> Hipcc | None:
    homes = [environ.get(name) for name in ("HIP_PATH", "ROCM_PATH", "ROCM_HOME")]
    search = [*(f"{home}/bin" for home in homes if home), environ.get("PATH", ""), "/opt/rocm/bin"]
    path = shutil.which("hipcc", path=os.pathsep.join(filter(None, search)))
    if path is None:
        return None
    answer = run([path, "--version", "--offload-arch=gfx900"], {**environ, "HIP_PLATFORM": "amd"})
    match = re.search(r"HIP version: (\d+)\.(\d+)", answer.out)
    return Hipcc(int(match[1]) * 10_000_000 + int(match[2]) * 100_000 if match else None, path)
