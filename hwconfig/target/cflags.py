"""CPU features spelled as compiler flags, and flags read back as features."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..data.cpu_rows import CpuArch


def gnu_flags(table: CpuArch, features: Iterable[str], tune: str | None = None) -> tuple[str, ...]:
    """Flags for gcc and clang. The explicit -march also undoes a compiler's own richer default."""
    if not table.march:
        return ()
    rows = [table.features[name] for name in table.ordered(features)]
    flags = [row.flag for row in rows if row.flag]
    tuning = (f"-mtune={tune}",) if tune else ()
    if table.name == "x86_64":
        return (f"-march={table.march}", *(f"-m{flag}" for flag in flags), *tuning)
    base = max((row.base for row in rows if row.base), default=table.march)
    return ("+".join([f"-march={base}", *flags]), *tuning)


def msvc_flags(table: CpuArch, features: frozenset[str], exact: bool) -> tuple[str, frozenset[str]]:
    """MSVC's switch, and all that it may emit. Unless `exact`, that may be more than `features`."""
    for switch, emitted in table.msvc.items():
        needs = table.closure(emitted)
        if needs <= features if exact else emitted[0] in features:
            return switch, needs
    return "", frozenset()


def oversteps(flag: str, table: CpuArch, features: Collection[str]) -> bool:
    """Whether someone else's flag could turn on what the loader will not check for."""
    name, _, value = flag.partition("=")
    if value == "native" and name in ("-march", "-mcpu", "-mtune", "-arch", "--offload-arch"):
        return True
    if table.march and (name in ("-march", "-mcpu") or flag in table.msvc):
        return True
    feature = table.spelling(flag[2:]) if flag.startswith("-m") and table.name == "x86_64" else None
    feature = "sse4_2" if flag == "-msse4" else feature
    return feature in table.features and feature not in features
