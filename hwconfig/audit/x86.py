"""The x86 extensions that a binary really uses, found by decoding its functions."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any

from ..data.cpu import cpu_arch
from ..probe.resources import cores
from .eh_frame import function_ranges
from .elf import Elf, Section

_Range = tuple[int, int]  # an address and a size
_Batch = tuple[int, bytes, list[_Range]]  # an address, the bytes from there, and the functions

_PIECE, _BATCH = 2**24, 2**18
_DATA, _CPUID = "holds data", "runs CPUID"
_RELOCATABLE = 1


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

    table = cpu_arch("x86_64")
    names = {decoder: name for name, row in table.features.items() for decoder in row.decoder}
    names.update({decoder: name for name, decoder in table.decoded.items()})
    return {getattr(CpuidFeature, decoder): name for decoder, name in names.items()}


@cache
def _marks(code: int) -> frozenset[str]:
    """The features that an instruction needs, or one of our two other marks."""
    from iced_x86 import Code, Instruction, Mnemonic

    if code in (Code.INVALID, Code.CPUID):
        return frozenset([_DATA if code == Code.INVALID else _CPUID])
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
    usage, names = Usage(), dict[tuple[int, int], str]()
    sized: defaultdict[int, list[_Range]] = defaultdict(list)
    for index, address, size, name in elf.functions():
        names[index, address] = name
        sized[index].append((address, size))
    frames = [] if elf.kind == _RELOCATABLE else sorted(function_ranges(elf))
    sections = {index: each for index, each in enumerate(elf.sections) if each.is_code}
    usage.outside = sum(section.size for section in sections.values())
    batches = (
        (index, batch)
        for index, section in sections.items()
        for batch in _batches(elf, section, _functions(section, frames, sized[index]))
    )
    with _mapper(usage.outside) as mapped:
        for index, size, found in mapped(_decode, batches):
            progress(size)
            usage.outside -= size
            for address, marks in found:
                usage.undecoded += _DATA in marks
                usage.asks_cpu |= _CPUID in marks
                for feature in marks - {_DATA, _CPUID}:
                    name = names.get((index, address), hex(address))
                    usage.functions.setdefault(feature, []).append(name)
    return usage


@contextlib.contextmanager
def _mapper(size: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, over all cores where there is enough to decode. The decoder holds the GIL."""
    workers = min(cores(), size // 2**20, 16)
    if workers < 2 or sys.platform != "linux":
        yield map
        return
    import multiprocessing

    _features_by_decoder()  # loaded once, here, for all of them
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        yield pool.imap


def _batches(elf: Elf, section: Section, functions: Iterator[_Range]) -> Iterator[_Batch]:
    """Neighbouring functions, read in one piece."""
    for _, group in itertools.groupby(functions, key=lambda function: function[0] // _BATCH):
        ranges = list(group)
        start, stop = ranges[0][0], sum(ranges[-1])
        yield start, elf.read(section.offset + start - section.address, stop - start), ranges


_harmless: set[int] = set()  # the instructions seen so far that need nothing


def _decode(job: tuple[int, _Batch]) -> tuple[int, int, list[tuple[int, frozenset[str]]]]:
    """The section's index, the bytes decoded, and each function that is marked by something."""
    from iced_x86 import Code, Decoder

    index, (start, data, ranges) = job
    found, code_of = [], attrgetter("code")
    for address, size in ranges:
        body = data[address - start : address - start + size]
        codes = set(map(code_of, Decoder(64, body))) - _harmless
        if Code.INVALID in codes:  # data among the code: what follows it would be phantoms
            ordered = list(map(code_of, Decoder(64, body)))
            codes = set(ordered[: ordered.index(Code.INVALID) + 1])
        if codes:
            _harmless.update(code for code in codes if not _marks(code))
            found.append((address, frozenset().union(*map(_marks, codes))))
    return index, sum(size for _, size in ranges), found


def _functions(section: Section, frames: list[_Range], symbols: list[_Range]) -> Iterator[_Range]:
    """Ranges that do not overlap. With nothing to go by, the whole section is one."""
    end = section.address + section.size
    own = frames[bisect_left(frames, (section.address, 0)) : bisect_left(frames, (end, 0))]
    known = (each for each in [*own, *symbols] if each[1] > 0)
    inside = sorted(each for each in known if section.address <= each[0] < end)
    done = section.address
    for start, size in inside or [(section.address, section.size)]:
        stop = min(start + size, end)
        while (done := max(start, done)) < stop:
            yield done, (piece := min(_PIECE, stop - done))
            done += piece
