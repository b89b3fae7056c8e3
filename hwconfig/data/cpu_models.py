"""Corrections to archspec's table of CPU models, going by gcc, clang and real machines."""

from __future__ import annotations

from typing import NamedTuple


class CpuModel(NamedTuple):
    base: str  # a model of archspec's, which also gives the tuning
    features: str = ""  # those that it has beyond that model
    recognised: bool = False  # a probed CPU that has these features beyond `base` is this model


_ARMV8_1 = "crc32 atomics asimdrdm"
_ARMV8_4 = f"{_ARMV8_1} lrcpc asimddp"
_GOLDMONT = "movbe rdrand rdseed sha_ni xsave xsavec xsaveopt clflushopt fsgsbase 3dnowprefetch"
_AVX_2024 = "avx_ifma avx_ne_convert avx_vnni_int8"
_AVX_2025 = "avx_vnni_int16 cmpccxadd sha512 sm3 sm4"

#: Features that archspec leaves out of a model. The maker's later models have them too. pku and
#: xsaves stay out, since it is the kernel that turns them on.
OMITTED_FEATURES = {
    "nocona": "cx16",
    "sandybridge": "xsaveopt",
    "ivybridge": "fsgsbase",
    "broadwell": "3dnowprefetch",
    "sapphirerapids": "avx_vnni avx512_fp16 tsxldtrk",
    "k10": "popcnt 3dnowprefetch",
    "bulldozer": "3dnowprefetch",
    "steamroller": "xsaveopt",
    "excavator": "rdrand mwaitx",
    "zen": "adx sha_ni rdrand 3dnowprefetch mwaitx",
    "zen2": "rdpid rdpru",
    "zen6": _AVX_2024,
    "armv8.1a": _ARMV8_1,
    "armv8.2a": _ARMV8_1,
    "armv8.3a": f"{_ARMV8_1} lrcpc",
    "armv8.4a": _ARMV8_4,
    "armv8.5a": _ARMV8_4,
    "armv8.6a": f"{_ARMV8_4} bf16 i8mm",
    "armv9.0a": f"{_ARMV8_4} asimdfhm sve2",
    "armv9.2a": f"{_ARMV8_4} asimdfhm bf16 i8mm sve2",
}

#: Arm's cryptography extensions.
ARM_CRYPTO = "aes pmull sha1 sha2 sha3 sha512 sm3 sm4 sveaes svepmull svesha3 svesm4"

#: The models whose names start so are made both with and without ARM_CRYPTO, although archspec
#: lists it. The Cortex-A72 of a Raspberry Pi 4 has none.
OPTIONAL_CRYPTO = ("cortex_", "neoverse_", "a64fx")

#: Chips that are built from such a model, and that do have the extensions.
CHIPS_WITH_CRYPTO = {
    "graviton2": "neoverse_n1",
    "graviton3": "neoverse_v1",
    "graviton3e": "neoverse_v1",
    "graviton4": "neoverse_v2",
    "altra": "neoverse_n1",
    "grace": "neoverse_v2",
}

#: Models that archspec does not have.
MORE_MODELS = {
    "silvermont": CpuModel("westmere", "movbe rdrand 3dnowprefetch"),
    "goldmont": CpuModel("westmere", _GOLDMONT),
    "tremont": CpuModel("westmere", f"{_GOLDMONT} clwb gfni rdpid"),
    "cooperlake": CpuModel("cascadelake", "avx512_bf16", recognised=True),
    "rocketlake": CpuModel("icelake"),
    "tigerlake": CpuModel("icelake", "avx512_vp2intersect movdiri movdir64b"),
    "raptorlake": CpuModel("alderlake"),
    "meteorlake": CpuModel("alderlake"),
    "lunarlake": CpuModel("arrowlake_s"),
    "pantherlake": CpuModel("arrowlake_s"),
    "sierraforest": CpuModel("arrowlake", "cldemote"),
    "clearwaterforest": CpuModel("arrowlake_s", "cldemote"),
    "emeraldrapids": CpuModel("sapphirerapids"),
    "graniterapids": CpuModel("sapphirerapids", "amx_fp16"),
    "diamondrapids": CpuModel("sapphirerapids", f"amx_fp16 amx_complex {_AVX_2024} {_AVX_2025}"),
    "cortex_a53": CpuModel("aarch64", "crc32"),
    "cortex_a57": CpuModel("cortex_a72"),
    "cortex_a76": CpuModel("neoverse_n1"),
    "cortex_a78": CpuModel("neoverse_n1"),
    "neoverse_v3": CpuModel("neoverse_v3ae"),
}

#: What compilers, makers and clouds call a model.
OTHER_NAMES = {
    "corei7": "nehalem",
    "corei7-avx": "sandybridge",
    "core-avx-i": "ivybridge",
    "core-avx2": "haswell",
    "kabylake": "skylake",
    "coffeelake": "skylake",
    "cometlake": "skylake",
    "skylake-sp": "skylake_avx512",
    "skylake-server": "skylake_avx512",
    "icelake-client": "icelake",
    "icelake-server": "icelake",
    "gracemont": "alderlake",
    "knl": "mic_knl",
    "amdfam10": "k10",
    "barcelona": "k10",
    "bdver1": "bulldozer",
    "bdver2": "piledriver",
    "bdver3": "steamroller",
    "bdver4": "excavator",
    "zen1": "zen",
    "znver1": "zen",
    "znver2": "zen2",
    "znver3": "zen3",
    "znver4": "zen4",
    "znver5": "zen5",
    "znver6": "zen6",
    "naples": "zen",
    "rome": "zen2",
    "milan": "zen3",
    "genoa": "zen4",
    "bergamo": "zen4",
    "turin": "zen5",
    "armv8-a": "aarch64",
    "armv9-a": "armv9.0a",
    "thunderx2t99": "thunderx2",
    "cortex-a78ae": "cortex_a78",
    **CHIPS_WITH_CRYPTO,
    "apple-m1": "m1",
    "apple-m2": "m2",
    "apple-m3": "m3",
    "apple-m4": "m4",
}
