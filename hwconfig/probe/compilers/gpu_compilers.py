"""nvcc and hipcc."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ...runtime.process import run
from ...runtime.versions import cuda_number, hip_number
from ...target.toolchain import Compiler, Hipcc, Nvcc
from .cc import command_in, find_compiler, identify, split_launcher

USUAL_CUDA = Path("/usr/local/cuda")

_TARGET_FOLDERS = {"x86_64": ("x86_64-linux",), "aarch64": ("sbsa-linux", "aarch64-linux")}
# The test in host_config.h, and what to add to its number for the newest major that is accepted.
_HOST_LIMITS = {
    "gcc": (r"#if __GNUC__ > (\d+)", 0),
    "clang": (r"#if \(__clang_major__ >= (\d+)\)", -1),
}


def find_nvcc(
    environ: Mapping[str, str], site: Iterable[Path], usual: Path = USUAL_CUDA
) -> str | None:
    """`site` lists the folders that may hold NVIDIA's pip packages."""
    others: list[str] = []
    for folder in site:
        others += map(str, sorted(folder.glob("nvidia/*/bin"), reverse=True))
    return _find_tool("nvcc", ("CUDA_HOME", "CUDA_PATH"), environ, [*others, str(usual / "bin")])


def _find_tool(
    name: str, homes: Iterable[str], environ: Mapping[str, str], others: Iterable[str]
) -> str | None:
    """Looks in the toolkits that the variables in `homes` name, then on PATH, then in `others`."""
    stated = [str(Path(environ[each], "bin")) for each in homes if environ.get(each)]
    search = filter(None, [*stated, environ.get("PATH"), *others])
    return shutil.which(name, path=os.pathsep.join(search))


def probe_nvcc(path: str, arch: str, host_arch: str, environ: Mapping[str, str]) -> Nvcc | None:
    release = re.search(r"release (\d+)\.(\d+)", run([path, "--version"], environ).out)
    if release is None:
        return None
    archs = re.findall(r"sm_(\d+)", run([path, "--list-gpu-code"], environ).out)
    home = _toolkit_of(path, environ)
    roots = [home / "targets" / name for name in _TARGET_FOLDERS.get(arch, ())]
    if arch == host_arch:
        roots += [home, Path("/usr")]
    include = _first_with([root / "include" for root in roots], "cuda_runtime.h")
    folders = []
    for root in roots:
        folders += [root / "lib64", root / "lib", root / "lib/x64"]
    libraries = _first_with([*folders, Path(f"/usr/lib/{arch}-linux-gnu")], "*cudart_static.*")
    host = _host_compiler(arch, host_arch, environ)
    return Nvcc(
        version=cuda_number(int(release[1]), int(release[2])),
        archs=frozenset(map(int, archs)),
        host=host,
        newest_host=_newest_host(include, host),
        path=path,
        include=str(include or ""),
        libraries=str(libraries or ""),
    )


def probe_cudacxx(arch: str, host_arch: str, environ: Mapping[str, str]) -> Nvcc | None:
    """The nvcc in CMake's variable CUDACXX, which may hold flags too."""
    command = split_launcher(command_in("CUDACXX", environ))[1]
    if not command:
        return None
    path = shutil.which(command[0], path=environ.get("PATH"))
    if path is None:
        return None
    nvcc = probe_nvcc(os.path.abspath(path), arch, host_arch, environ)
    if nvcc is None:
        return None
    return replace(nvcc, flags=command[1:])


def _toolkit_of(path: str, environ: Mapping[str, str]) -> Path:
    """What is on PATH may be a wrapper, so nvcc itself says where its toolkit is."""
    steps = run([path, "--dryrun", "-E", "-x", "cu", os.devnull], environ).err
    if here := re.search(r"^#\$ _HERE_=(.*)$", steps, re.MULTILINE):
        return Path(here[1]).parent
    return Path(path).resolve().parent.parent


def _first_with(folders: Iterable[Path], pattern: str) -> Path | None:
    for folder in folders:
        if any(folder.glob(pattern)):
            return folder
    return None


def _host_compiler(arch: str, host_arch: str, environ: Mapping[str, str]) -> Compiler | None:
    """On Windows nvcc works only with MSVC. Unless one is named, the build supplies its own."""
    is_windows = os.name == "nt"
    for variable in ("CUDAHOSTCXX", "NVCC_CCBIN"):
        command = command_in(variable, environ)
        if command and os.path.isdir(command[0]):
            command = (os.path.join(command[0], "cl.exe" if is_windows else "g++"),)
        if command and is_windows:
            return Compiler("msvc", arch=arch, command=command)
        if command:
            return identify(command, environ)
    if is_windows:
        return None
    return find_compiler("CXX", arch, host_arch, environ)


def _newest_host(include: Path | None, host: Compiler | None) -> int | None:
    if include is None or host is None or host.kind not in _HOST_LIMITS:
        return None
    pattern, offset = _HOST_LIMITS[host.kind]
    try:
        match = re.search(pattern, (include / "crt/host_config.h").read_text(errors="replace"))
    except OSError:
        return None
    if match is None:
        return None
    return int(match[1]) + offset


def probe_hipcc(environ: Mapping[str, str]) -> Hipcc | None:
    path = _find_tool("hipcc", ("HIP_PATH", "ROCM_PATH", "ROCM_HOME"), environ, ["/opt/rocm/bin"])
    if path is None:
        return None
    answer = run([path, "--version", "--offload-arch=gfx900"], {**environ, "HIP_PLATFORM": "amd"})
    match = re.search(r"HIP version: (\d+)\.(\d+)", answer.out)
    if match is None:
        return Hipcc(path=path)
    return Hipcc(version=hip_number(int(match[1]), int(match[2])), path=path)
