"""The text of /proc/cpuinfo, as the kernel writes it on any arch."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..data.cpu import cpu_arch
from .model import Cpu

#: From an arch, its features, and the vendor and model that the machine gives, to the CPU's name.
NameCpu = Callable[[str, frozenset[str], str, str], str | None]

#: Each label in lower case, with its value on each core.
Fields = dict[str, list[str]]

_NAME = re.compile("[a-z0-9_]+")  # of a feature or an arch


def parse_cpuinfo(text: str, source: str, name_cpu: NameCpu | None = None) -> Cpu | None:
    fields: Fields = {}
    for line in text.split("\n"):
        label, colon, value = line.partition(":")
        if colon:
            fields.setdefault(label.strip().lower(), []).append(value.strip())
    return cpu_from_fields(fields, source, name_cpu)


def cpu_from_fields(fields: Fields, source: str, name_cpu: NameCpu | None) -> Cpu | None:
    """The CPU that the fields describe, with the features that every core has."""
    cores = _feature_lists(fields)
    features: frozenset[str] = frozenset()
    if cores:
        features = frozenset.intersection(*cores)
    arch = _arch(fields, features)
    if arch is None or (not cores and cpu_arch(arch).features):
        return None
    features = cpu_arch(arch).consistent(features)
    name = None
    if name_cpu:
        vendor = _first(fields, "vendor_id", "vendor id")
        model = _first(fields, "uarch", "cpu part", "cpu", "model name")
        name = name_cpu(arch, features, vendor, model)
    return Cpu(arch, features, name, source)


def _first(fields: Fields, *labels: str) -> str:
    for label in labels:
        if label in fields:
            return fields[label][0]
    return ""


def _feature_lists(fields: Fields) -> list[frozenset[str]]:
    lists = []
    for line in {*fields.get("flags", ()), *fields.get("features", ())}:
        words = line.lower().split()
        lists.append(frozenset(word for word in words if _NAME.fullmatch(word)))
    for isa in set(fields.get("isa", ())):
        match = re.fullmatch(r"rv64([a-z]+)((?:_[a-z0-9]+)*)", isa.lower())
        if match:
            letters, extensions = match.groups()
            lists.append(frozenset([*letters, *extensions.split("_")[1:]]))
    if any("altivec supported" in model for model in fields.get("cpu", ())):
        lists.append(frozenset({"altivec"}))
    return lists


def _arch(fields: Fields, features: frozenset[str]) -> str | None:
    def has(label: str, pattern: str) -> bool:
        return any(re.search(pattern, value, re.IGNORECASE) for value in fields.get(label, ()))

    stated = _first(fields, "architecture").lower()
    if _NAME.fullmatch(stated):
        return cpu_arch(stated).name
    if "asimd" in features:
        return "aarch64"
    if features & {"sse2", "lm", "cx8"}:
        if features & {"lm", "sse4_1", "avx"}:
            return "x86_64"
        return "i686"
    if features & {"vfp", "thumb"}:
        if has("model name", "v6l") or has("processor", "v6l"):
            return "armv6l"
        return "armv7l"
    # The file does not give the byte order; from POWER8 on, Linux runs little-endian.
    if has("cpu", r"^POWER[4-7]\b"):
        return "ppc64"
    if has("cpu", "^POWER"):
        return "ppc64le"
    if has("vendor_id", "S390"):
        return "s390x"
    if has("isa", "^rv64"):
        return "riscv64"
    if has("isa", "loongarch64"):
        return "loongarch64"
    return None
