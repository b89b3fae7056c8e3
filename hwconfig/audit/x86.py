"""The x86 extensions that a binary really uses, found by decoding its functions."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter

from ..data import cpu_arch
from .eh_frame import function_ranges
from .elf import Elf, Section

_PIECE = 2**24
_RELOCATABLE = 1
# iced-x86's names for features that have no row in cpu.toml, though Linux lists them.
UNFLAGGED = {
    "AVX512ER": "avx512er",
    "AVX512PF": "avx512pf",
    "AVX512_4FMAPS": "avx512_4fmaps",
    "AVX512_4VNNIW": "avx512_4vnniw",
    "AVX512_VP2INTERSECT": "avx512_vp2intersect",
    "CLFLUSHOPT": "clflushopt",
    "CLWB": "clwb",
    "MOVDIR64B": "movdir64b",
    "MOVDIRI": "movdiri",
    "RDRAND": "rdrand",
    "RDSEED": "rdseed",
    "RTM": "rtm",
    "SERIALIZE": "serialize",
    "TBM": "tbm",
    "WAITPKG": "waitpkg",
}


@dataclass
class Usage:
    functions: dict[str, list[str]] = field(default_factory=dict)  # by the feature that they use
    asks_cpu: bool = False  # it runs CPUID, and so may choose its code at run time
    undecoded: int = 0  # functions that hold bytes which are no instruction
    outside: int = 0  # bytes of code sections that belong to no known function


def available() -> bool:
    return importlib.util.find_spec("iced_x86") is not None


@cache
def _features_by_decoder() -> dict[int, str]:
    from iced_x86 import CpuidFeature

    rows = cpu_arch("x86_64").features
    names = {decoder: name for name, row in rows.items() for decoder in row.decoder} | UNFLAGGED
    return {getattr(CpuidFeature, decoder): name for decoder, name in names.items()}


@cache
def _features_of(code: int) -> frozenset[str]:
    from iced_x86 import Instruction, Mnemonic

    instruction = Instruction()
    instruction.code = code  # type: ignore[assignment]
    # Compilers emit TZCNT for the baseline, since an older CPU runs it as BSF. XGETBV is how code
    # asks what it may use.
    if instruction.mnemonic in (Mnemonic.TZCNT, Mnemonic.XGETBV):
        return frozenset()
    known = _features_by_decoder()
    return frozenset(known[each] for each in instruction.cpuid_features() if each in known)


def read_usage(elf: Elf, progress: Callable[[int], None] = lambda _: None) -> Usage:
    """`progress` is told how many more bytes are done."""
    from iced_x86 import Code, Decoder

    usage, code_of = Usage(), attrgetter("code")
    harmless: set[int] = set()
    symbols = list(elf.functions())
    frames = [] if elf.kind == _RELOCATABLE else list(function_ranges(elf))
    for index, section in enumerate(elf.sections):
        if not section.is_code:
            continue
        names = {address: name for owner, address, _, name in symbols if owner == index}
        sized = [(address, size) for owner, address, size, _ in symbols if owner == index]
        covered = 0
        for address, size in _functions(section, frames, sized):
            data = elf.read(section.offset + address - section.address, size)
            codes = set(map(code_of, Decoder(64, data))) - harmless
            covered += size
            progress(size)
            if Code.INVALID in codes:  # data among the code: what follows it would be phantoms
                usage.undecoded += 1
                ordered = list(map(code_of, Decoder(64, data)))
                codes = set(ordered[: ordered.index(Code.INVALID)])
            usage.asks_cpu |= Code.CPUID in codes
            harmless.update(code for code in codes if not _features_of(code))
            for feature in frozenset().union(*map(_features_of, codes)):
                usage.functions.setdefault(feature, []).append(names.get(address, hex(address)))
        usage.outside += section.size - covered
    return usage


def _functions(
    section: Section, frames: list[tuple[int, int]], symbols: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Ranges that do not overlap. With nothing to go by, the whole section is one."""
    end = section.address + section.size
    inside = sorted(
        {
            (start, size)
            for start, size in [*frames, *symbols]
            if section.address <= start < end and size > 0
        }
    )
    done = section.address
    for start, size in inside or [(section.address, section.size)]:
        stop = min(start + size, end)
        for at in range(max(start, done), stop, _PIECE):
            yield at, min(_PIECE, stop - at)
        done = max(done, stop)
