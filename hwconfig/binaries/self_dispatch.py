"""Which of a binary's functions run only after the binary itself has asked the CPU.

Where it asks, its answer may travel anywhere, even through Python. So asking counts for all of its
code, unless the question is a runtime library's own, or something shows that flags leaked.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from .elf import INIT_ARRAY, Elf
from .linking import read_symbols
from .references import References
from .x86 import Usage

# Other libraries' ways to ask: libgcc's, glibc's, torch's, cpuinfo's and cpu_features'.
_ASKING_SYMBOLS = re.compile(
    r"^(__cpu_model|__x86_get_cpu|_rtld_global_ro|cpuinfo_|GetX86Info)|get_cpu_capability"
)
# GCC records its options in the debug information, and spells -march=native out like this.
_MARCH_NATIVE = re.compile(rb" -mno-(?:lwp|avx512f) [^\0]* --param[ =]l1-cache-size=")
# The static CUDA runtime's one use of CPUID: mov rsi, rbx; cpuid; xchg rbx, rsi.
_CUDART_CPUID = bytes.fromhex("4889de0fa24887f3")
_CPU_MODEL_SIZE = 16  # of the variable that __builtin_cpu_supports reads
_LARGEST_DEBUG_TABLE = 2**28


@dataclass(frozen=True)
class SelfDispatch:
    asks: bool = False  # its own code asks the CPU
    guarded: frozenset[int] = frozenset()  # functions that are safe even if it does not
    exposed: frozenset[int] = frozenset()  # functions that are unsafe even if it does
    constructors: frozenset[int] = frozenset()  # loading runs these, and they use AVX unasked
    native: bool = False  # some of it is known to be compiled with -march=native


def read_self_dispatch(elf: Elf, usage: Usage) -> SelfDispatch:
    references = References(elf)
    guarded = references.reachable(references.resolvers)
    askers = set(usage.cpuid_functions)
    for function in usage.cpuid_functions:
        if _is_cudart(function, references):
            askers.remove(function)
        elif _is_random_device(function, references):
            askers.remove(function)
            guarded.update(usage.addresses.get("rdrand", ()), usage.addresses.get("rdseed", ()))

    asks = any(map(_ASKING_SYMBOLS.search, read_symbols(elf).undefined))
    if askers - guarded or (references.resolvers and _answer_escapes(references, askers, guarded)):
        asks = True
    exposed = set()
    for address, name in references.names.items():
        # Importing runs the first. The second is what target_clones falls back to.
        if name.startswith("PyInit_") or re.search(r"\.default(\.\d+)?$", name):
            exposed.add(address)
    # A compiler gives all of a function one instruction set. Other features may be in assembly.
    with_avx = set(usage.addresses.get("avx", ())) - set(usage.cpuid_functions)
    return SelfDispatch(
        asks=asks,
        guarded=frozenset(guarded),
        exposed=frozenset(exposed),
        constructors=frozenset(_constructors(elf, references) & with_avx),
        native=_was_built_for_native(elf),
    )


def _constructors(elf: Elf, references: References) -> set[int]:
    found = set()
    for section in elf.of_kind(INIT_ARRAY):
        for index, (stored,) in enumerate(elf.rows(section, "Q")):
            found.add(references.pointers.get(section.address + 8 * index, stored))
    return found


def _is_cudart(function: int, references: References) -> bool:
    name = references.names.get(function)
    if name:
        return name.startswith("libcudart_static")
    body = references.body(function)
    return len(body) < 64 and _CUDART_CPUID in body


def _is_random_device(function: int, references: References) -> bool:
    """A static libstdc++ asks for RDRAND and RDSEED, in a function that also parses their names."""
    if "random_device" in references.names.get(function, ""):
        return True
    # Only libstdc++ spells it so; the instruction and its CPUID flag are called rdrand.
    return any(references.bytes_at(each, 6) == b"rdrnd\0" for each in references.targets(function))


def _answer_escapes(references: References, askers: set[int], guarded: set[int]) -> bool:
    """Whether more than the ifuncs' own functions may depend on what their resolvers learn."""
    for function in guarded:
        if references.targets(function) & references.pointers.keys():
            return True  # it reads a table of pointers, which may lead anywhere
    answers: set[int] = set()
    for resolver in references.resolvers:
        for variable in filter(references.is_variable, references.targets(resolver)):
            answers.update(range(variable - _CPU_MODEL_SIZE + 1, variable + _CPU_MODEL_SIZE))
    for function in references.sizes.keys() - guarded:
        targets = references.targets(function)
        if targets & answers or targets & askers:
            return True
    return False


def _was_built_for_native(elf: Elf) -> bool:
    """No dispatch can be written for the CPU of whichever machine does the build."""
    for section in elf.named(".debug_str", ".GCC.command.line"):
        if section.size < _LARGEST_DEBUG_TABLE and _MARCH_NATIVE.search(elf.contents(section)):
            return True
    return False
