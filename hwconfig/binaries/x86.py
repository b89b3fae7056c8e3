"""The x86 extensions that a binary really uses, found by decoding its functions."""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import signal
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

from .eh_frame import function_ranges
from .elf import RELOCATABLE, Elf, Section
from .linking import FunctionSymbols
from .x86_features import all_features, features_needed

_Range = tuple[int, int]  # an address and a size

_LARGEST_FUNCTION = 2**24
_BATCH_SIZE = 2**18
_MOST_WORKERS = 16
_CPU_MODEL = ("__cpu_model", "__cpu_features2")  # what __builtin_cpu_supports reads
_code_of = attrgetter("code")


@dataclass
class Usage:
    """A function with no symbol is named by its address."""

    functions: dict[str, list[str]] = field(default_factory=dict)  # by the feature that they use
    addresses: dict[str, list[int]] = field(default_factory=dict)  # where those functions start
    cpuid: dict[int, str] = field(default_factory=dict)  # the functions that run CPUID, by address
    # It is linked with __builtin_cpu_supports. Once stripped, it shows only by that code's CPUID.
    cpu_model: bool = False
    undecoded: int = 0  # functions that hold bytes which are no instruction
    outside: int = 0  # bytes of code sections that belong to no known function


class Decoded(NamedTuple):
    features: frozenset[str]
    runs_cpuid: bool
    holds_data: bool


class _Batch(NamedTuple):
    """Neighbouring functions, read in one piece."""

    section: int
    address: int
    data: bytes
    functions: list[_Range]


def available() -> bool:
    return importlib.util.find_spec("iced_x86") is not None


def read_usage(
    elf: Elf, progress: Callable[[int], None] = lambda _: None, workers: int = 1
) -> Usage:
    """`progress` is told how many more bytes are done.

    More than one worker forks, so only a process with no threads may ask for that.
    """
    symbols = FunctionSymbols(elf)
    usage = Usage(cpu_model=any(map(symbols.mentions, _CPU_MODEL)))
    usage.outside = sum(section.size for section in elf.sections if section.is_code)
    all_features()  # loads the decoder once, for all workers
    with parallel_map(min(workers, usage.outside // 2**20, _MOST_WORKERS)) as mapped:
        for section, size, found in mapped(_decode_batch, _batches(elf, symbols)):
            progress(size)
            usage.outside -= size
            for address, decoded in found:
                name = symbols.name(section, address)
                if decoded.holds_data:
                    usage.undecoded += 1
                if decoded.runs_cpuid:
                    usage.cpuid[address] = name
                for feature in decoded.features:
                    usage.functions.setdefault(feature, []).append(name)
                    usage.addresses.setdefault(feature, []).append(address)
    return usage


_plain_codes: set[int] = set()  # the instructions seen so far that tell us nothing


@cache
def _iced() -> ModuleType:
    """The decoder is optional, and an import statement is slow to run for every function."""
    return importlib.import_module("iced_x86")


def decode(body: bytes) -> Decoded | None:
    """Returns the features that one function needs, or None if it is all baseline code."""
    iced = _iced()
    codes = list(map(_code_of, iced.Decoder(64, body)))
    if _plain_codes.issuperset(codes):
        return None
    holds_data = iced.Code.INVALID in codes
    if holds_data:  # what is decoded after data is not real code
        del codes[codes.index(iced.Code.INVALID) :]
    features: set[str] = set()
    for code in set(codes) - _plain_codes:
        if needed := features_needed(code):
            features.update(needed)
        elif code != iced.Code.CPUID:
            _plain_codes.add(code)
    return Decoded(frozenset(features), iced.Code.CPUID in codes, holds_data)


def _decode_batch(batch: _Batch) -> tuple[int, int, list[tuple[int, Decoded]]]:
    """The section's index, the bytes decoded, and each function that needs something."""
    decoder = _iced().Decoder
    found = []
    for address, size in batch.functions:
        start = address - batch.address
        body = batch.data[start : start + size]
        if _plain_codes.issuperset(map(_code_of, decoder(64, body))):
            continue  # nearly all whole functions end here, with no list made of their codes
        if decoded := decode(body):
            found.append((address, decoded))
    return batch.section, sum(size for _, size in batch.functions), found


def _batches(elf: Elf, symbols: FunctionSymbols) -> Iterator[_Batch]:
    frames = []
    if elf.kind != RELOCATABLE:
        frames = sorted(function_ranges(elf))
    for index, section in enumerate(elf.sections):
        if not section.is_code:
            continue
        functions = _functions(section, frames, symbols.ranges[index])
        for _, group in itertools.groupby(functions, key=lambda each: each[0] // _BATCH_SIZE):
            ranges = list(group)
            start, _ = ranges[0]
            last_address, last_size = ranges[-1]
            stop = last_address + last_size
            data = elf.read(section.offset + start - section.address, stop - start)
            yield _Batch(index, start, data, ranges)


def _functions(section: Section, frames: list[_Range], symbols: list[_Range]) -> Iterator[_Range]:
    """Ranges that do not overlap. With nothing to go by, the whole section is one."""
    end = section.address + section.size
    own_frames = frames[bisect_left(frames, (section.address, 0)) : bisect_left(frames, (end, 0))]
    known = own_frames + symbols
    ranges = [each for each in known if each[1] > 0 and section.address <= each[0] < end]
    if not ranges:
        ranges.append((section.address, section.size))

    done = section.address
    for start, size in sorted(ranges):
        if start + size <= done:
            continue  # most functions have both a frame and a symbol
        done = max(done, start)
        stop = min(start + size, end)
        while done < stop:
            piece = min(_LARGEST_FUNCTION, stop - done)
            yield done, piece
            done += piece


@contextlib.contextmanager
def parallel_map(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A lazy, ordered `map` over processes, since the decoder holds the GIL.

    With more than one worker it forks, so the caller may have no threads.
    """
    pool = None
    if workers > 1 and sys.platform == "linux":
        import multiprocessing

        # A container with no /dev/shm has no semaphores, and so no pool.
        with contextlib.suppress(OSError):
            pool = multiprocessing.get_context("fork").Pool(workers, _leave_interrupts_to_parent)
    if pool is None:
        yield map
        return
    with pool:
        yield pool.imap


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
