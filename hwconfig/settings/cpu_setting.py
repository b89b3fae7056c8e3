"""Parsing HWCONFIG_CPU: a name, a variant or a saved cpuinfo, then +feature and -feature."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..data.cpu import CPU_ARCHS, cpu_arch
from ..data.cpu_models import OTHER_NAMES
from ..errors import quoted, suggest
from ..target.model import Cpu
from ..target.variants import Variant, all_variants, ladder
from ..text import plain, read_text, squeeze, unquote, words
from .cpu_names import cpu_names, find_name, named_cpu
from .saved_cpuinfo import parse_saved_cpuinfo
from .variables import Setting, Settings

_SOURCE = "HWCONFIG_CPU"


def split_edits(setting: Setting, settings: Settings) -> tuple[str, tuple[str, ...]]:
    """`haswell,-fma` as `haswell` and its edits. The first stays as typed: it may be a path."""
    value = unquote(setting.value)
    if settings.find(value):
        return value, ()
    comma = re.search(r"[,;\uff0c\uff1b\u3001]\s*(?=[^\w\s]|$)", value)
    if not comma:
        return value, ()
    return value[: comma.start()], tuple(word.lower() for word in words(value[comma.end() :]))


def parse_cpu(
    base: str, setting: Setting, settings: Settings, custom: Mapping[str, Variant], host: str
) -> tuple[Cpu, str | None]:
    """The CPU that a name, a variant or a file stands for; and the variant, if it was one."""
    wanted = squeeze(plain(base))
    for arch in (host, *CPU_ARCHS):
        for name, variant in ladder(arch, custom).items():
            if squeeze(name) == wanted:
                features = variant.features.union(cpu_arch(arch).baseline)
                return Cpu(arch, features, None, _SOURCE), name
    if model := find_name(wanted):
        return named_cpu(model, _SOURCE), None
    path = settings.find(base)
    if path is None:
        # A near miss in the digits is another generation: zen7 is no misspelling of zen4.
        names = ["native", *all_variants(custom)]
        for name in (*cpu_names(), *OTHER_NAMES):
            if re.findall("[0-9]", name) == re.findall("[0-9]", wanted):
                names.append(name)
        hint = suggest(plain(base), names, cutoff=0.75)
        raise setting.error(
            f"{quoted(base)} is not a CPU name, a variant or a file that exists",
            hint,
            "`hwconfig targets` lists the names.",
        )
    text = read_text(path, f"the cpuinfo {setting}", errors="replace")
    cpu = None
    if not text.lstrip().startswith("{"):
        cpu = parse_saved_cpuinfo(text, _SOURCE)
    if cpu is None:
        raise setting.error(
            "the file lists no CPU features",
            "Save one with `cat /proc/cpuinfo > FILE` or `LC_ALL=C lscpu > FILE`;",
            "a profile goes in HWCONFIG_TARGET.",
        )
    return cpu, None
