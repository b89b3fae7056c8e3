"""Which x86 extensions a binary cannot do without, and whether it chooses among the others.

An environment holds gigabytes of code, which would take minutes to decode. So of a large file this
reads its start-up code, an even sample, and the places whose bytes look like AVX or CPUID.
"""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..data.cpu import cpu_arch
from .eh_frame import FunctionIndex
from .elf import DYNAMIC_SYMBOLS, INIT_ARRAY, Elf, Section
from .linking import read_ifuncs, read_symbols, symbols_in
from .x86 import Usage, decode, read_usage
from .x86_features import uses_legacy_sse

_DECODED_WHOLE = 2**18  # bytes of code
_SEARCHED_WHOLE = 2**25
_SAMPLES, _SAMPLE_SIZE = 160, 768
_FEWEST_TO_JUDGE = 40  # functions in a sample
_MOST_STARTUP_FUNCTIONS, _STARTUP_SIZE = 48, 2048
_CHUNK, _LARGEST_FUNCTION = 2**20, 2**16

_CPUID = re.compile(b"\x0f\xa2")
# How EVEX and three-byte VEX instructions usually begin, and VZEROUPPER.
_VECTOR_HINTS = [
    re.compile(each) for each in (b"\x62[\xf1-\xf3\xf5\xf6]", b"\xc4[\xe1-\xe3]", b"\xc5\xf8\x77")
]
_HINTS_PER_CHUNK = 12

# CUDA's static runtime holds a wrapper of this size around CPUID, which chooses no code.
_CUDART_CPUID_SIZE = 22
_CPU_QUERY = re.compile(r"cpu_?(capab|info|flags|feat|model|supports|has)|HardwareSupport", re.I)
_X86_64_V3 = frozenset({"avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe"})


class Survey(NamedTuple):
    features: frozenset[str]  # those that were seen
    required: frozenset[str]  # those of them that no run-time choice can avoid
    dispatches: bool  # it asks what the CPU has
    complete: bool  # every function was decoded


def survey(elf: Elf, usage: Usage | None = None) -> Survey:
    """For an x86-64 file. `usage` is for a caller that has decoded all of it already."""
    code = _Code(elf)
    sample = code.sample()
    counts = Counter[str]()
    for features in sample.values():
        counts.update(features)
    seen = set(counts)
    required = _startup_features(elf, code)
    if "avx" in required or _has_avx_throughout(sample, counts["avx"]):
        required |= _built_with_avx(counts)
    seen |= required

    is_small = code.size <= _DECODED_WHOLE or (not code.index and code.size <= _SEARCHED_WHOLE)
    if usage is None and is_small:
        usage = read_usage(elf)
    dispatches = False
    if usage:
        seen = set(usage.functions)
        dispatches = usage.cpu_model or (usage.asks_cpu and (not code.index or code.runs_cpuid()))
    elif seen or code.size <= _SEARCHED_WHOLE:
        dispatches = code.runs_cpuid()
        if not dispatches and code.size <= _SEARCHED_WHOLE:
            seen |= code.hinted_features()
    if seen and not dispatches:
        imports = read_symbols(elf).undefined
        dispatches = any(map(_CPU_QUERY.search, imports)) or bool(read_ifuncs(elf))
    return Survey(
        features=frozenset(seen),
        required=frozenset(required & seen),
        dispatches=dispatches,
        complete=usage is not None,
    )


def _features_in(body: bytes) -> frozenset[str]:
    decoded = decode(body)
    if decoded is None or decoded.holds_data:
        return frozenset()
    return decoded.features


class _Code:
    """A linked file's code, by address."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections = [each for each in elf.sections if each.is_code]
        self.size = sum(each.size for each in self._sections)
        self.index = FunctionIndex(elf)

    def read(self, address: int, size: int) -> bytes:
        for section in self._sections:
            skipped = address - section.address
            if 0 <= skipped < section.size:
                return self._elf.read(section.offset + skipped, min(size, section.size - skipped))
        return b""

    def function(self, address: int, limit: int) -> bytes:
        """The start of the function that holds an address, up to a whole instruction."""
        found = self.index.around(address)
        if found is None:
            return b""
        start, size = found
        if size <= limit:
            return self.read(start, size)
        return _whole_instructions(self.read(start, limit))

    def sample(self) -> dict[bytes, frozenset[str]]:
        """The features of functions that are spread evenly over the code, by their bytes."""
        step = max(self.size // _SAMPLES, _SAMPLE_SIZE)
        found = {}
        if self.size >= _SAMPLES * _SAMPLE_SIZE // 4:
            for section in self._sections:
                for address in range(section.address, section.address + section.size, step):
                    body = self.function(address, _SAMPLE_SIZE)
                    if body and body not in found:
                        found[body] = _features_in(body)
        return found

    def runs_cpuid(self) -> bool:
        has_cudart = bool(self._elf.named(".nv_fatbin"))
        for address, chunk in self._chunks():
            tried = set()
            for match in _CPUID.finditer(chunk):
                function = self.index.around(address + match.start())
                if function is None:
                    return True  # assembly, which has no frame by which to confirm it
                start, size = function
                if start in tried or (has_cudart and size == _CUDART_CPUID_SIZE):
                    continue
                tried.add(start)
                decoded = decode(self.read(start, min(address + match.end() - start, _CHUNK)))
                if decoded and decoded.runs_cpuid:
                    return True
        return False

    def hinted_features(self) -> set[str]:
        features: set[str] = set()
        tried = set()
        for address, chunk in self._chunks():
            for hint in _VECTOR_HINTS:
                left = _HINTS_PER_CHUNK
                for match in hint.finditer(chunk):
                    function = self.index.around(address + match.start())
                    if function and function not in tried:
                        tried.add(function)
                        features |= _features_in(self.function(function[0], _LARGEST_FUNCTION))
                        left -= 1
                    if not left:
                        break
        return features

    def _chunks(self) -> Iterator[tuple[int, bytes]]:
        """From the end, where the linker puts the static libraries that hold most CPUID."""
        for section in self._sections:
            for address in reversed(range(section.address, section.address + section.size, _CHUNK)):
                yield address, self.read(address, _CHUNK + 2)


def _whole_instructions(body: bytes) -> bytes:
    """An instruction that is cut short would look like data."""
    from iced_x86 import Decoder

    *_, last = Decoder(64, body or b"\x90")
    return body[: last.ip]


def _startup_features(elf: Elf, code: _Code) -> set[str]:
    """Loading runs these functions, and a compiler gives all of a function one instruction set."""
    addresses = _initializers(elf)
    addresses = addresses[:: len(addresses) // _MOST_STARTUP_FUNCTIONS + 1]
    for table in elf.of_kind(DYNAMIC_SYMBOLS):
        for symbol in symbols_in(elf, table, starting="PyInit_"):
            addresses.append(symbol.address)
    features: set[str] = set()
    for address in addresses:
        decoded = decode(code.function(address, _STARTUP_SIZE))
        if decoded and not decoded.runs_cpuid and not decoded.holds_data:
            features |= decoded.features
    # The others come only from assembly, which may be guarded within the function.
    return (features & cpu_arch("x86_64").features.keys()) - {"xsave"}


def _initializers(elf: Elf) -> list[int]:
    addresses = []
    for section in elf.of_kind(INIT_ARRAY):
        stored = [address for (address,) in elf.rows(section, "Q") if address]
        addresses += stored or _relocated(elf, section)
    return addresses


def _relocated(elf: Elf, table: Section) -> list[int]:
    """Some linkers leave a table of addresses empty, and give them only in its relocations."""
    addresses = []
    for section in elf.named(".rela.dyn"):
        data = elf.contents(section)
        at = data.find(struct.pack("<Q", table.address))
        if at >= 0 and at % 24 == 0:
            rows = data[at : at + table.size // 8 * 24]
            for place, _, address in struct.iter_unpack("<QQQ", rows[: len(rows) // 24 * 24]):
                if table.address <= place < table.address + table.size:
                    addresses.append(address)
    return addresses


def _has_avx_throughout(sample: dict[bytes, frozenset[str]], with_avx: int) -> bool:
    """Kernels that are chosen at run time come with ordinary code, and that is full of SSE."""
    if with_avx < _FEWEST_TO_JUDGE or with_avx * 2 < len(sample):
        return False
    with_sse = 0
    for body, features in sample.items():
        if "avx" not in features and uses_legacy_sse(body):
            with_sse += 1
    return with_sse * 10 <= with_avx


def _built_with_avx(counts: Counter[str]) -> set[str]:
    """Such a file may still choose AVX-512 at run time, but AVX2 and its peers come by one flag."""
    features = {"avx"}
    if counts["avx"] >= _FEWEST_TO_JUDGE:
        features.update(name for name in _X86_64_V3 if counts[name] * 12 >= counts["avx"])
    return features
