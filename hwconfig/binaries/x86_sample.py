"""Chooses which functions to decode in a file that is too large to decode whole.

An environment holds gigabytes of code, and decoding all of it would take minutes. This module picks
an even sample, plus the functions whose bytes look like AVX or CPUID. It can therefore miss a rare
instruction.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from .references import References
from .x86 import decode
from .x86_features import uses_legacy_sse

Sample = dict[int, frozenset[str]]  # the features that each function uses

_SAMPLES, _SAMPLE_SIZE = 160, 768
_FEWEST_TO_JUDGE = 40  # functions in a sample
_CHUNK, _LARGEST_FUNCTION = 2**20, 2**16
_CPUID = re.compile(b"\x0f\xa2")
# How EVEX and VEX instructions usually begin. The last has moves, arithmetic and VZEROUPPER.
_VECTOR_HINTS = [
    re.compile(b"\x62[\xf1-\xf3\xf5\xf6]"),
    re.compile(b"\xc4[\xe1-\xe3]"),
    re.compile(b"\xc5[\xf8-\xfe][\x10\x11\x28\x29\x57-\x59\x6f\x77\x7f\xef\xfe]"),
]
_HINTS_PER_CHUNK = 12
_BMI = frozenset({"bmi1", "bmi2", "abm"})
_X86_64_V3 = frozenset({"avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe"})


def features_at(references: References, addresses: Iterable[int], limit: int) -> Sample:
    """Decodes up to `limit` bytes of the function around each address."""
    found = {}
    for start, size in set(filter(None, map(references.index.around, addresses))):
        decoded = decode(references.bytes_at(start, min(size, limit)))
        # An instruction that is cut short looks like data, and what precedes it still counts.
        is_code = decoded and (size > limit or not decoded.holds_data)
        found[start] = decoded.features if decoded and is_code else frozenset()
    return found


def like_avx(references: References, addresses: Iterable[int], limit: int) -> list[int]:
    """The functions whose first `limit` bytes look like AVX. None is decoded."""
    functions = filter(None, map(references.index.around, addresses))
    return [
        start
        for start, size in functions
        if _VECTOR_HINTS[-1].search(references.bytes_at(start, min(size, limit)))
    ]


def even_sample(references: References) -> Sample:
    if references.code_size < _SAMPLES * _SAMPLE_SIZE // 4:
        return {}
    step = max(references.code_size // _SAMPLES, _SAMPLE_SIZE)
    spread = [range(each.address, each.address + each.size, step) for each in references.code]
    return features_at(references, itertools.chain(*spread), _SAMPLE_SIZE)


def vector_functions(references: References) -> Sample:
    starts: set[int] = set()
    for address, chunk in _chunks(references):
        for hint in _VECTOR_HINTS:
            enough = len(starts) + _HINTS_PER_CHUNK
            for match in hint.finditer(chunk):
                if function := references.index.around(address + match.start()):
                    starts.add(function[0])
                if len(starts) == enough:
                    break
    # BMI is encoded like AVX. A compiler flag spreads BMI everywhere, so the even sample finds it.
    # BMI in only a few functions is an optional code path, such as zstd's, which some projects
    # include and never call.
    found = features_at(references, starts, _LARGEST_FUNCTION)
    return {at: each if "avx" in each else each - _BMI for at, each in found.items()}


def cpuid_functions(references: References) -> Iterator[int]:
    """Finds the functions that run CPUID. For assembly with no frame, gives the bytes' address."""
    found = set()
    for address, chunk in _chunks(references):
        for match in _CPUID.finditer(chunk):
            function = references.index.around(address + match.start())
            if function is None:
                yield address + match.start()
            elif function not in found:
                found.add(function)
                decoded = decode(references.bytes_at(function[0], min(function[1], _CHUNK)))
                if decoded and decoded.runs_cpuid:
                    yield function[0]


def compiled_throughout(references: References, sample: Sample) -> set[str]:
    """The features that the whole file was compiled for, judged by an even sample.

    Kernels that are chosen at run time come with ordinary code, and that is full of SSE.
    """
    counts = Counter(itertools.chain(*sample.values()))
    if counts["avx"] < _FEWEST_TO_JUDGE or counts["avx"] * 2 < len(sample):
        return set()
    others = [start for start, features in sample.items() if "avx" not in features]
    with_sse = sum(uses_legacy_sse(references.body(start)[:_SAMPLE_SIZE]) for start in others)
    if with_sse * 10 > counts["avx"]:
        return set()
    # Such a file may still choose AVX-512 at run time, but AVX2 and its peers come by one flag.
    return {"avx", *(name for name in _X86_64_V3 if counts[name] * 12 >= counts["avx"])}


def _chunks(references: References) -> Iterator[tuple[int, bytes]]:
    """Reads from the end, where the linker puts static libraries, which hold most CPUID code."""
    for section in references.code:
        for address in reversed(range(section.address, section.address + section.size, _CHUNK)):
            yield address, references.bytes_at(address, _CHUNK + 2)
