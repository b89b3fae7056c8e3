"""The CPU's raw features, on Linux, macOS and Windows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...data.cpu import cpu_arch
from ...runtime.process import run
from ...target.cpuinfo import NameCpu, parse_cpuinfo
from ...target.model import Cpu
from .cpuid import Cpuid, windows_cpuid

_SOURCE = "probed"
_DARWIN_NAMES = {"sse3": "pni", "avx1_0": "avx", "lzcnt": "abm", "sha": "sha_ni"}


def probe_cpu(
    system: str, arch: str, environ: Mapping[str, str], name_cpu: NameCpu | None = None
) -> Cpu:
    if system == "Darwin":
        return from_sysctl(run(["/usr/sbin/sysctl", "-a"], environ).out, arch, name_cpu)
    if system == "Windows":
        return _on_windows(arch)
    return from_cpuinfo(Path("/"), arch, name_cpu)


def from_cpuinfo(
    root: Path, arch: str, name_cpu: NameCpu | None = None, trust_file: bool = False
) -> Cpu:
    """Unless `trust_file`, a file that describes another arch than `arch` is discarded."""
    try:
        text = (root / "proc/cpuinfo").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return _unknown(arch, "/proc/cpuinfo cannot be read")
    cpu = parse_cpuinfo(text, _SOURCE, name_cpu)
    if cpu is None:
        return _unknown(arch, "/proc/cpuinfo lists no features")
    if trust_file or cpu.arch == arch:
        return cpu
    if cpu_arch(cpu.arch).elf == cpu_arch(arch).elf:  # another byte order or Arm generation
        return Cpu(arch, cpu.features, source=_SOURCE)
    # An emulator such as qemu-user shows the host's file.
    return _unknown(arch, f"/proc/cpuinfo describes {cpu.arch}, not {arch}")


def from_sysctl(text: str, arch: str, name_cpu: NameCpu | None = None) -> Cpu:
    values = {}
    for line in text.splitlines():
        key, _, value = line.partition(":")
        values[key] = value.strip()
    table = cpu_arch(arch)
    features = {name for name, row in table.features.items() if values.get(row.sysctl) == "1"}
    for key in ("features", "leaf7_features", "extfeatures"):
        for word in values.get(f"machdep.cpu.{key}", "").lower().replace(".", "_").split():
            name = table.spelling(_DARWIN_NAMES.get(word, word))
            if name:
                features.add(name)
    if not features:
        return _unknown(arch, "sysctl lists no features")
    found = table.consistent(frozenset(features).union(table.baseline))
    cpu = Cpu(arch, found, source=_SOURCE)
    if name_cpu is None:
        return cpu
    return replace(cpu, name=name_cpu(arch, found, values.get("machdep.cpu.vendor", ""), ""))


def from_cpuid(cpuid: Cpuid, xcr0: int) -> Cpu:
    """Asks for every feature that a rule can name. `xcr0` is the state that the OS has enabled."""
    table = cpu_arch("x86_64")
    found = set(table.baseline)
    for name, row in {**table.features, **table.other_checks, **table.probed}.items():
        leaf, subleaf, register, bit = row.cpuid
        last_leaf = cpuid(leaf & 0x80000000, 0)[0]
        if leaf > last_leaf or (subleaf and subleaf > cpuid(leaf, 0)[0]):
            continue
        if row.xcr0 & ~xcr0:
            continue
        if cpuid(leaf, subleaf)[register] >> bit & 1:
            found.add(name)
    return Cpu("x86_64", frozenset(found), source=_SOURCE)


def _on_windows(arch: str) -> Cpu:
    if arch != "x86_64":
        return _unknown(arch, f"Windows on {arch} is not probed")
    try:
        with windows_cpuid() as (cpuid, xcr0):
            return from_cpuid(cpuid, xcr0)
    except (ImportError, OSError) as error:
        return _unknown(arch, f"CPUID cannot be run ({error})")


def _unknown(arch: str, why: str) -> Cpu:
    return Cpu(arch, source=f"unknown, since {why}")
