"""CPU features spelled as compiler flags, and flags read back as features."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from ..data.cpu_rows import CpuArch

# x86-64 instruction sets that gcc or clang has a flag for. Whole families are named, so that their
# next members are covered too.
_X86_FEATURE_FLAG = re.compile(
    r"-m(avx(?!256-split)[\w.-]*|amx-[\w-]+|apx[\w=,-]+|evex512|egpr|sse5|sse2avx|3dnowa?|xsave\w+"
    r"|sha512|sm3|sm4|crc32|tbm|lwp|sahf|prfchw|prefetch(i|wt1)|rdrnd|rdseed|rdpid|rdpru|fsgsbase"
    r"|rtm|hle|tsxldtrk|clflushopt|clwb|clzero|cldemote|movdir(i|64b)|movrs|enqcmd|serialize"
    r"|waitpkg|mwaitx?|pku|ptwrite|uintr|hreset|(wide)?kl|cmpccxadd|raoint|usermsr)"
)


def gnu_flags(table: CpuArch, features: Iterable[str], tune: str | None = None) -> tuple[str, ...]:
    """Flags for gcc and clang. The explicit -march also undoes a compiler's own richer default."""
    if not table.march:
        return ()
    rows = [table.features[name] for name in table.ordered(features)]
    flags = [row.flag for row in rows if row.flag]
    tuning = []
    if tune:
        tuning.append(f"-mtune={tune}")
    if table.name == "x86_64":
        return (f"-march={table.march}", *(f"-m{flag}" for flag in flags), *tuning)
    base = max((row.base for row in rows if row.base), default=table.march)
    return ("+".join([f"-march={base}", *flags]), *tuning)


def msvc_flags(table: CpuArch, features: frozenset[str], exact: bool) -> tuple[str, frozenset[str]]:
    """MSVC's switch, and all that it may emit. Unless `exact`, that may be more than `features`."""
    for switch, emitted in table.msvc.items():
        needs = table.closure(emitted)
        if needs <= features or (not exact and emitted[0] in features):
            return switch, needs
    return "", frozenset()


def oversteps(flag: str, table: CpuArch, features: Collection[str]) -> bool:
    """Whether someone else's flag could turn on what the loader will not check for."""
    name, _, value = flag.partition("=")
    if value == "native" and name in ("-march", "-mcpu", "-mtune", "-arch", "--offload-arch"):
        return True
    if table.march and (name in ("-march", "-mcpu") or flag in table.msvc):
        return True
    feature = _feature_of(flag, table)
    return feature in table.features and feature not in features


def is_unlisted_feature(flag: str, table: CpuArch) -> bool:
    """Whether a flag turns on an instruction set that no loader can check for."""
    if table.name != "x86_64" or _feature_of(flag, table) in table.features:
        return False
    return _X86_FEATURE_FLAG.fullmatch(flag) is not None


def cpu_flag_pattern(table: CpuArch) -> str:
    """A regular expression for every flag of gcc or clang that turns instructions on."""
    patterns = [r"-m(?:arch|cpu)=[\w.+-]+", "-mtune=native"]
    if table.name == "x86_64":
        flags = [f"-m{row.flag}" for row in table.features.values() if row.flag]
        patterns += [*map(re.escape, [*flags, "-msse4"]), _X86_FEATURE_FLAG.pattern]
    return "|".join(patterns)


def _feature_of(flag: str, table: CpuArch) -> str | None:
    if table.name != "x86_64" or not flag.startswith("-m"):
        return None
    if flag == "-msse4":
        return "sse4_2"
    return table.spelling(flag[2:])
