"""The CPU's raw features, on Linux, macOS and Windows."""

from __future__ import annotations

import platform
import struct
from collections.abc import Callable, Mapping
from pathlib import Path

from ..data.cpu import cpu_arch
from ..target.cpu_names import nearest_name
from ..target.cpuinfo import parse_cpuinfo
from ..target.model import Cpu
from .process import run

#: From a leaf and a subleaf to eax, ebx, ecx and edx.
Cpuid = Callable[[int, int], tuple[int, ...]]

_SOURCE = "probed"
_DARWIN_NAMES = {"sse3": "pni", "avx1_0": "avx", "lzcnt": "abm", "sha": "sha_ni"}
# IsProcessorFeaturePresent's numbers for the register state that cpu.toml calls xcr0.
_WINDOWS_STATE = {0x6: 39, 0xE6: 41}


def process_arch() -> str:
    arch = cpu_arch(platform.machine() or "unknown").name
    if struct.calcsize("P") == 4:  # a 32-bit Python on a 64-bit kernel
        return {"x86_64": "i686", "aarch64": "armv7l"}.get(arch, arch)
    return arch


def probe_cpu(system: str, arch: str, environ: Mapping[str, str]) -> Cpu:
    if system == "Darwin":
        return from_sysctl(run(["/usr/sbin/sysctl", "-a"], environ).out, arch)
    if system == "Windows":
        return _on_windows(arch)
    return from_cpuinfo(Path("/"), arch)


def from_cpuinfo(root: Path, arch: str, trust_file: bool = False) -> Cpu:
    """Unless `trust_file`, a file that describes another arch than `arch` is discarded."""
    try:
        text = (root / "proc/cpuinfo").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return Cpu(arch, source="unknown, since /proc/cpuinfo cannot be read")
    cpu = parse_cpuinfo(text, _SOURCE)
    if cpu is None:
        return Cpu(arch, source="unknown, since /proc/cpuinfo lists no features")
    if trust_file or cpu.arch == arch:
        return cpu
    if cpu_arch(cpu.arch).elf == cpu_arch(arch).elf:  # another byte order or Arm generation
        return Cpu(arch, cpu.features, source=_SOURCE)
    # An emulator such as qemu-user shows the host's file.
    return Cpu(arch, source=f"unknown, since /proc/cpuinfo describes {cpu.arch}, not {arch}")


def from_sysctl(text: str, arch: str) -> Cpu:
    values = {key: value.strip() for key, _, value in (x.partition(":") for x in text.splitlines())}
    table = cpu_arch(arch)
    features = {name for name, row in table.features.items() if values.get(row.sysctl) == "1"}
    for key in ("features", "leaf7_features", "extfeatures"):
        for word in values.get(f"machdep.cpu.{key}", "").lower().replace(".", "_").split():
            features.add(table.spelling(_DARWIN_NAMES.get(word, word)) or "")
    features.discard("")
    if not features:
        return Cpu(arch, source="unknown, since sysctl lists no features")
    found = frozenset(features).union(table.baseline)
    name = nearest_name(arch, found, values.get("machdep.cpu.vendor", ""), "")
    return Cpu(arch, found, name, _SOURCE)


def from_cpuid(cpuid: Cpuid, state_enabled: Callable[[int], bool]) -> Cpu:
    table = cpu_arch("x86_64")
    found = set(table.baseline)
    for name, row in table.features.items():
        leaf, subleaf, register, bit = row.cpuid
        exists = leaf <= cpuid(leaf & 0x80000000, 0)[0] and (not subleaf or cpuid(leaf, 0)[0])
        listed = exists and cpuid(leaf, subleaf)[register] >> bit & 1
        if listed and (not row.xcr0 or state_enabled(row.xcr0)):
            found.add(name)
    return Cpu("x86_64", table.usable(frozenset(found)).union(table.baseline), source=_SOURCE)


def _on_windows(arch: str) -> Cpu:
    if arch != "x86_64":
        return Cpu(arch, source=f"unknown, since Windows on {arch} is not probed")
    try:
        import ctypes

        present = vars(ctypes)["windll"].kernel32.IsProcessorFeaturePresent
        return from_cpuid(
            archspec_cpuid(),
            lambda state: state in _WINDOWS_STATE and present(_WINDOWS_STATE[state]),
        )
    except (ImportError, KeyError, OSError, SystemError) as error:
        return Cpu(arch, source=f"unknown, since CPUID failed ({error})")


def archspec_cpuid() -> Cpuid:
    from archspec.vendor.cpuid.cpuid import CPUID

    instruction = CPUID()
    return lambda leaf, subleaf: tuple(instruction(leaf, subleaf))
