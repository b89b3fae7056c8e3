"""The CPU features that each instruction needs, by the names that Linux gives them."""

from __future__ import annotations

from functools import cache

from ..data.cpu import cpu_arch

# The decoder's names for what every x86-64 CPU has. Only its very first models lack the last two.
_BASELINE = (
    "INTEL8086 INTEL186 INTEL286 INTEL386 INTEL486 X64 FPU FPU287 FPU387 CMOV CX8 MMX SSE SSE2 FXSR"
    " CLFSH CPUID MSR RDPMC SEP SYSCALL TSC PAUSE MULTIBYTENOP RDTSCP PREFETCHW"
)
# A CPU that lacks one of these runs its instructions as no-ops.
_HINTS = "CET_IBT MPX CLDEMOTE PREFETCHITI PREFETCHWT1"

# Where Linux's name is not the decoder's in lower case, and the table of CPUs has no row.
_LINUX_NAMES = {
    "D3NOW": "3dnow",
    "D3NOWEXT": "3dnowext",
    "HLE_OR_RTM": "rtm",
    "MONITORX": "mwaitx",
    "CET_SS": "user_shstk",
}


@cache
def _names() -> dict[int, str]:
    """A name for each of the decoder's features that a CPU may lack."""
    from iced_x86 import CpuidFeature

    table = cpu_arch("x86_64")
    renamed = dict(_LINUX_NAMES)
    for name, row in table.features.items():
        renamed.update(dict.fromkeys(row.decoder, name))
    for name, decoder_name in table.decoded.items():
        renamed[decoder_name] = name

    harmless = f"{_BASELINE} {_HINTS}".split()
    names = {}
    for decoder_name, number in vars(CpuidFeature).items():
        if decoder_name.isupper() and decoder_name not in harmless:
            names[number] = renamed.get(decoder_name, decoder_name.lower())
    return names


def all_features() -> frozenset[str]:
    return frozenset(_names().values())


@cache
def features_needed(code: int) -> frozenset[str]:
    """`code` is the decoder's number for one form of an instruction."""
    from iced_x86 import Instruction, Mnemonic

    instruction = Instruction()
    instruction.code = code  # type: ignore[assignment]
    # Compilers emit these for the baseline. An older CPU runs TZCNT as BSF. XGETBV is how code asks
    # what it may use. RDSSP does nothing without a shadow stack, and INCSSP runs only with one.
    if instruction.mnemonic in (
        Mnemonic.TZCNT,
        Mnemonic.XGETBV,
        Mnemonic.RDSSPD,
        Mnemonic.RDSSPQ,
        Mnemonic.INCSSPD,
        Mnemonic.INCSSPQ,
    ):
        return frozenset()
    names = _names()
    return frozenset(names[each] for each in instruction.cpuid_features() if each in names)


def uses_legacy_sse(body: bytes) -> bool:
    """A compiler that may use AVX never emits SSE in its old encoding."""
    from iced_x86 import CpuidFeature, Decoder

    sse = {CpuidFeature.SSE, CpuidFeature.SSE2}
    return any(sse.intersection(each.cpuid_features()) for each in Decoder(64, body))
