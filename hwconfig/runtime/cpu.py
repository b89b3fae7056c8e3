"""The arch of this process, and /proc/cpuinfo as the kernel writes it on any arch."""

from __future__ import annotations

import re
import sys

#: Each label in lower case, with its value on each core.
Fields = dict[str, list[str]]


def process_arch() -> str:
    import platform

    name = platform.machine().lower() or "unknown"
    arch = {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)
    if sys.maxsize < 2**32:  # a 32-bit Python on a 64-bit kernel
        return {"x86_64": "i686", "aarch64": "armv7l"}.get(arch, arch)
    return arch


def cpuinfo_fields(text: str) -> Fields:
    fields: Fields = {}
    for line in text.split("\n"):
        label, colon, value = line.partition(":")
        if colon:
            fields.setdefault(label.strip().lower(), []).append(value.strip())
    return fields


def listed_features(fields: Fields) -> frozenset[str] | None:
    """The features that every core has. None if the file lists none."""
    lists = []
    for line in {*fields.get("flags", ()), *fields.get("features", ())}:
        words = line.lower().split()
        lists.append(frozenset(word for word in words if re.fullmatch("[a-z0-9_]+", word)))
    for isa in set(fields.get("isa", ())):
        match = re.fullmatch(r"rv64([a-z]+)((?:_[a-z0-9]+)*)", isa.lower())
        if match:
            letters, extensions = match.groups()
            lists.append(frozenset([*letters, *extensions.split("_")[1:]]))
    if any("altivec supported" in model for model in fields.get("cpu", ())):
        lists.append(frozenset({"altivec"}))
    return frozenset.intersection(*lists) if lists else None


def described_arch(fields: Fields, features: frozenset[str]) -> str | None:
    """The arch that the file is about. Under an emulator, that is the host's."""

    def has(label: str, pattern: str) -> bool:
        return any(re.search(pattern, value, re.IGNORECASE) for value in fields.get(label, ()))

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
