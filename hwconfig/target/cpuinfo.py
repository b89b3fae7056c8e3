"""Reading the text of /proc/cpuinfo or of lscpu, from any Linux arch."""

from __future__ import annotations

import re
import unicodedata

from ..data.cpu import cpu_arch
from .cpu_names import nearest_name
from .model import Cpu

_Fields = dict[str, list[str]]


def parse_cpuinfo(text: str, source: str) -> Cpu | None:
    """The CPU that the text describes, with the features that every core has."""
    fields: _Fields = {}
    for key, value in _lines(unicodedata.normalize("NFKC", text)):
        fields.setdefault(key, []).append(value)
    cores = _feature_lists(fields)
    features = frozenset.intersection(*cores) if cores else frozenset()
    arch = _arch(fields, features)
    if arch is None or (not cores and cpu_arch(arch).features):
        return None

    def first(*keys: str) -> str:
        return next((fields[key][0] for key in keys if key in fields), "")

    name = nearest_name(
        arch,
        features,
        vendor=first("vendor_id", "vendor id"),
        model=first("uarch", "cpu part", "cpu", "model name"),
    )
    return Cpu(arch, features, name, source)


def _lines(text: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    continues = False
    for line in text.split("\n"):
        key, colon, value = line.partition(":")
        if colon:
            pairs.append((" ".join(key.lower().split()), value.strip()))
            continues = pairs[-1][0] in ("flags", "features")
        elif continues and re.fullmatch(r"[a-z0-9_\s]*[a-z0-9][a-z0-9_\s]*", line[:400]):
            # lscpu wraps its flags at the terminal's edge, and older ones even within a word.
            name, start = pairs[-1]
            pairs[-1] = (name, _rejoin(start, line.strip()))
        else:
            continues = False
    return pairs


def _rejoin(start: str, rest: str) -> str:
    known = cpu_arch("x86_64").known | cpu_arch("aarch64").known
    last, following = start.rpartition(" ")[2], rest.partition(" ")[0]
    split_word = last + following in known and not (last in known and following in known)
    return start + rest if split_word else f"{start} {rest}"


def _feature_lists(fields: _Fields) -> list[frozenset[str]]:
    lines = {*fields.get("flags", ()), *fields.get("features", ())}
    lists = [
        frozenset(word for word in line.lower().split() if re.fullmatch(r"[a-z0-9_]+", word))
        for line in lines
    ]
    for isa in fields.get("isa", ()):
        if match := re.fullmatch(r"rv64([a-z]+)((?:_[a-z0-9]+)*)", isa.lower()):
            lists.append(frozenset([*match[1], *match[2].split("_")[1:]]))
    for model in fields.get("cpu", ()):
        if "altivec supported" in model:
            lists.append(frozenset({"altivec"}))
    return lists


def _arch(fields: _Fields, features: frozenset[str]) -> str | None:
    def has(key: str, pattern: str) -> bool:
        return any(re.search(pattern, value, re.IGNORECASE) for value in fields.get(key, ()))

    if has("architecture", r"^[a-z0-9_]+$"):
        return cpu_arch(fields["architecture"][0]).name
    if "asimd" in features:
        return "aarch64"
    if features & {"sse2", "lm", "cx8"}:
        return "x86_64" if features & {"lm", "sse4_1", "avx"} else "i686"
    if features & {"vfp", "thumb"}:
        return "armv6l" if has("model name", "v6l") or has("processor", "v6l") else "armv7l"
    if has("cpu", "^POWER"):
        # The file does not give the byte order; from POWER8 on, Linux runs little-endian.
        return "ppc64" if has("cpu", r"^POWER[4-7]\b") else "ppc64le"
    marks = {"s390x": ("vendor_id", "S390"), "riscv64": ("isa", "^rv64")}
    marks["loongarch64"] = ("isa", "loongarch64")
    return next((arch for arch, mark in marks.items() if has(*mark)), None)
