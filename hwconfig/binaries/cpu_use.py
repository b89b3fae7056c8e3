"""Finds which x86 features a binary uses, and which of them it uses without checking the CPU.

A binary checks the CPU if it runs CPUID, uses __builtin_cpu_supports, or imports a function that
does. The result can travel anywhere, even through Python, so one check is trusted to guard all of
the binary's code.

Some checks guard less:
- An ifunc or target_clones guards only the functions that its resolver leads to.
- The CPUID in a static libstdc++ guards only RDRAND and RDSEED.
- The CPUID in the static CUDA runtime guards nothing.

No check guards:
- what constructors, ifunc resolvers and PyInit_ run before the check (see startup_code.py);
- AVX and AVX2, if nearly all functions were compiled for them;
- anything, if the debug information shows that GCC was given -march=native.

Unless the caller has decoded it already, a file with more than 256 KiB of code is only sampled.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from . import x86_sample
from .elf import DYNAMIC_SYMBOLS, Elf
from .references import References
from .startup_code import StartupCode, Users, asks_cpu, constructors
from .x86 import Usage, read_usage

Functions = Mapping[str, list[str]]  # by the feature that they use; a sample names none

# Limits in bytes of code, for a file that the caller has not decoded.
_DECODED_WHOLE, _TRACED_WHOLE, _SEARCHED_WHOLE = 2**18, 2**20, 2**25
_SAMPLED_CONSTRUCTORS, _CONSTRUCTOR_SIZE = 48, 2048
_STARTUP_BUDGET, _SAMPLED_STARTUP_BUDGET = 2**16, 2**13

# GCC records its options in the debug information, and spells -march=native out like this.
_MARCH_NATIVE = re.compile(rb" -mno-(?:lwp|avx512f) [^\0]* --param[ =]l1-cache-size=")
_LARGEST_DEBUG_TABLE = 2**28
# The static CUDA runtime's one use of CPUID: mov rsi, rbx; cpuid; xchg rbx, rsi.
_CUDART_CPUID = bytes.fromhex("4889de0fa24887f3")
_DEFAULT_CLONE = re.compile(r"\.default(\.\d+)?$")
_CPU_MODEL_SIZE = 16  # of the variable that __builtin_cpu_supports reads


@dataclass(frozen=True)
class CpuUse:
    used: Functions = field(default_factory=dict)
    unchecked: Functions = field(default_factory=dict)  # no check in this file is in their way
    on_load: Functions = field(default_factory=dict)  # the unchecked ones that loading it runs
    asks: bool = False  # its own code asks the CPU, and so may choose other files' code too
    native: bool = False  # some of it is known to be compiled with -march=native
    is_module: bool = False
    opens_libraries: bool = False  # it calls dlopen
    complete: bool = True  # every function was decoded


def read_cpu_use(elf: Elf, usage: Usage | None = None) -> CpuUse:
    """Reads an x86-64 file. A large one is sampled, unless `usage` covers all its functions."""
    references = References(elf)
    size = references.code_size
    if usage is None and size <= (_DECODED_WHOLE if references.index else _SEARCHED_WHOLE):
        usage = read_usage(elf)
    inits = references.init_functions()

    sample = x86_sample.even_sample(references) if not usage or "avx" in usage.functions else {}
    users: Users = {}
    in_constructors: x86_sample.Sample = {}
    if not usage:
        _add_users(users, sample)
        sampled = _thinned(references, constructors(references))
        in_constructors = x86_sample.features_at(references, sampled, _CONSTRUCTOR_SIZE)
        _add_users(users, in_constructors)
        _add_users(users, x86_sample.features_at(references, inits, _CONSTRUCTOR_SIZE))
    if not (usage or users or size <= _SEARCHED_WHOLE):
        return CpuUse(is_module=bool(inits), complete=False)
    questions = _Questions(references, usage)
    if not usage and size <= _SEARCHED_WHOLE and not (questions.asks and users):
        _add_users(users, x86_sample.vector_functions(references))
    names: dict[int, str] = {}
    if usage:
        for feature, addresses in usage.addresses.items():
            users[feature] = set(addresses)
            names.update(zip(addresses, usage.functions[feature], strict=True))

    on_load: Users = {}
    exposed: Users = {}
    if users or (questions.asks and not usage):
        on_load, exposed = _startup_users(references, inits, usage, in_constructors)
        for feature in x86_sample.compiled_throughout(references, sample):
            exposed[feature] = users.get(feature, set())
    always = _always_run(inits, names, usage) if usage else set()
    native = bool(users or questions.asks) and _was_built_for_native(elf)
    asks = questions.asks and not native
    unchecked = {}
    for feature in users.keys() | exposed.keys():
        functions = users.setdefault(feature, set())
        functions |= exposed.get(feature, set())
        unchecked[feature] = exposed.get(feature, set()) | (functions & always)
        if not asks:
            unchecked[feature] |= questions.unguarded(feature, functions)

    def named(found: Users) -> Functions:
        return {
            feature: [names.get(at) or hex(at) for at in sorted(functions) if usage]
            for feature, functions in found.items()
            if functions
        }

    return CpuUse(
        used=named(users),
        unchecked=named(unchecked),
        on_load=named(on_load),
        asks=asks,
        native=native,
        is_module=bool(inits),
        opens_libraries="dlopen" in references.imports.values(),
        complete=usage is not None,
    )


def _always_run(inits: list[int], names: dict[int, str], usage: Usage) -> set[int]:
    """A module's init function, and what target_clones falls back to, must run on any CPU."""
    fallbacks = {at for at, name in names.items() if _DEFAULT_CLONE.search(name)}
    return fallbacks | set(inits).difference(usage.cpuid)


def _add_users(users: Users, sample: x86_sample.Sample) -> None:
    for function, features in sample.items():
        for feature in features:
            users.setdefault(feature, set()).add(function)


def _thinned(references: References, functions: list[int]) -> list[int]:
    """Samples a long list of constructors evenly, after picking some that look like AVX."""
    if len(functions) <= _SAMPLED_CONSTRUCTORS:
        return functions
    hinted = x86_sample.like_avx(references, functions, _CONSTRUCTOR_SIZE)
    even = functions[:: len(functions) // _SAMPLED_CONSTRUCTORS + 1]
    return hinted[:_SAMPLED_CONSTRUCTORS] + even


def _startup_users(
    references: References, inits: list[int], usage: Usage | None, sample: x86_sample.Sample
) -> tuple[Users, Users]:
    """Returns the features used unchecked on loading, and those used on loading or importing.

    `sample` is a sample of the constructors. It is used when there is no `usage`.
    """
    loading = constructors(references)
    # There may be thousands of constructors, so those that are seen to use a feature come first.
    if usage:
        suspects = {address for each in usage.addresses.values() for address in each}
    else:
        suspects = {address for address, features in sample.items() if features}
    loading.sort(key=lambda address: address not in suspects)
    loading += sorted(references.resolvers)
    budget = _STARTUP_BUDGET if usage else _SAMPLED_STARTUP_BUDGET
    code = StartupCode(references, [*inits, *loading], budget)
    return code.unchecked(loading), code.unchecked([*loading, *inits])


class _Questions:
    """The places where a binary checks the CPU, and the code that those checks may guard."""

    def __init__(self, references: References, usage: Usage | None) -> None:
        self._references = references
        self._has_random_device = False
        self.asks = self._asks(usage)

    def unguarded(self, feature: str, functions: set[int]) -> set[int]:
        """Returns the functions that neither an ifunc nor a runtime library's check guards."""
        if self._has_random_device and feature in ("rdrand", "rdseed"):
            return set()
        return functions - self._chosen

    @cached_property
    def _chosen(self) -> set[int]:
        """The functions that the resolvers of ifuncs lead to."""
        return self._references.reachable(self._references.resolvers)

    def _asks(self, usage: Usage | None) -> bool:
        references = self._references
        if any(map(asks_cpu, references.imports.values())):
            return True
        can_trace = usage is not None or references.code_size <= _TRACED_WHOLE
        askers = set()
        names = usage.cpuid if usage else {}
        for function in names if usage else x86_sample.cpuid_functions(references):
            name = names.get(function, "")
            if "random_device" in name or self._is_random_device(function):
                self._has_random_device = True
            elif not (name.startswith("libcudart_static") or self._is_cudart(function)):
                if not can_trace or not references.resolvers:
                    return True
                askers.add(function)
        if usage and usage.cpu_model and not references.elf.of_kind(DYNAMIC_SYMBOLS):
            return True  # an object file, which is not yet linked with libgcc
        return bool(askers) and (not askers <= self._chosen or self._answer_escapes(askers))

    def _is_cudart(self, function: int) -> bool:
        body = self._references.body(function)
        return len(body) < 64 and _CUDART_CPUID in body

    def _is_random_device(self, function: int) -> bool:
        """A static libstdc++ asks for RDRAND and RDSEED in the function that parses their names."""
        # Only libstdc++ spells it so; the instruction and its CPUID flag are called rdrand.
        targets = self._references.operands(function)
        return any(self._references.bytes_at(each, 6) == b"rdrnd\0" for each in targets)

    def _answer_escapes(self, askers: set[int]) -> bool:
        """Whether the resolvers' checks may also guard code other than the ifuncs' functions."""
        references = self._references
        for function in self._chosen:
            if any(map(references.pointer_at, references.targets(function))):
                return True  # it reads a table of pointers, which may lead anywhere
        answers = set(askers)
        for resolver in references.resolvers:
            for variable in filter(references.is_variable, references.targets(resolver)):
                answers.update(range(variable - _CPU_MODEL_SIZE + 1, variable + _CPU_MODEL_SIZE))
        others = references.sizes.keys() - self._chosen
        return any(references.targets(function) & answers for function in others)


def _was_built_for_native(elf: Elf) -> bool:
    """Detects -march=native. No run-time check can guard such code, as it varies by builder."""
    for section in elf.named(".debug_str", ".GCC.command.line"):
        if section.size < _LARGEST_DEBUG_TABLE and _MARCH_NATIVE.search(elf.contents(section)):
            return True
    return False
