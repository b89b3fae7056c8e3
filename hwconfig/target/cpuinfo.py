"""A Cpu from the text of /proc/cpuinfo."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..data.cpu import cpu_arch
from ..runtime.cpu import Fields, cpuinfo_fields, described_arch, listed_features
from .model import Cpu

#: From an arch, its features, and the vendor and model that the machine gives, to the CPU's name.
NameCpu = Callable[[str, frozenset[str], str, str], str | None]

_NAME = re.compile("[a-z0-9_]+")


def parse_cpuinfo(text: str, source: str, name_cpu: NameCpu | None = None) -> Cpu | None:
    return cpu_from_fields(cpuinfo_fields(text), source, name_cpu)


def cpu_from_fields(fields: Fields, source: str, name_cpu: NameCpu | None) -> Cpu | None:
    """The CPU that the fields describe, with the features that every core has."""
    listed = listed_features(fields)
    features = listed or frozenset()
    arch = described_arch(fields, features)
    stated = _first(fields, "architecture").lower()  # lscpu gives it
    if _NAME.fullmatch(stated):
        arch = cpu_arch(stated).name
    if arch is None or (listed is None and cpu_arch(arch).features):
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
