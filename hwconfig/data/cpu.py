"""CPU archs, their features and their variants. Feature names are Linux's."""

from __future__ import annotations

from .cpu_rows import CpuArch, Feature

# fmt: off
_X86_64 = CpuArch(
    name="x86_64",
    aliases=("amd64", "x64"),
    elf=62,
    triplet="x86_64-linux-gnu",
    march="x86-64",
    baseline=("mmx", "sse", "sse2"),
    others=(
        "3dnowprefetch", "cldemote", "erms", "fsrm", "hle", "hypervisor", "lahf_lm", "rdtscp",
        "xsaves",
    ),
    needs={
        "avx512_4fmaps": "avx512f", "avx512_4vnniw": "avx512f", "avx512_vp2intersect": "avx512f",
        "avx512er": "avx512f", "avx512pf": "avx512f", "avx_vnni_int16": "avx2",
        "amx_complex": "amx_tile",
        "xsavec": "xsave", "xsaveopt": "xsave", "xsaves": "xsave",
    },
    features={
        "pni": Feature(flag="sse3", cpuid=(1, 0, 2, 0), decoder=("SSE3",)),
        "ssse3": Feature(flag="ssse3", implies=("pni",), cpuid=(1, 0, 2, 9), decoder=("SSSE3",)),
        "sse4_1": Feature(flag="sse4.1", implies=("ssse3",), cpuid=(1, 0, 2, 19), decoder=("SSE4_1",)),
        "popcnt": Feature(flag="popcnt", cpuid=(1, 0, 2, 23), decoder=("POPCNT",)),
        "sse4_2": Feature(flag="sse4.2", implies=("sse4_1", "popcnt"), cpuid=(1, 0, 2, 20), decoder=("SSE4_2",)),
        "sse4a": Feature(flag="sse4a", implies=("pni",), cpuid=(0x80000001, 0, 2, 6), decoder=("SSE4A",)),
        "cx16": Feature(flag="cx16", cpuid=(1, 0, 2, 13), decoder=("CMPXCHG16B",)),
        "abm": Feature(flag="lzcnt", cpuid=(0x80000001, 0, 2, 5), decoder=("LZCNT",)),
        "bmi1": Feature(flag="bmi", cpuid=(7, 0, 1, 3), decoder=("BMI1",)),
        "bmi2": Feature(flag="bmi2", cpuid=(7, 0, 1, 8), decoder=("BMI2",)),
        "movbe": Feature(flag="movbe", cpuid=(1, 0, 2, 22), decoder=("MOVBE",)),
        "adx": Feature(flag="adx", cpuid=(7, 0, 1, 19), decoder=("ADX",)),
        "aes": Feature(flag="aes", cpuid=(1, 0, 2, 25), decoder=("AES",)),
        "pclmulqdq": Feature(flag="pclmul", cpuid=(1, 0, 2, 1), decoder=("PCLMULQDQ",)),
        "sha_ni": Feature(flag="sha", cpuid=(7, 0, 1, 29), decoder=("SHA",)),
        "gfni": Feature(flag="gfni", cpuid=(7, 0, 2, 8), decoder=("GFNI",), asm="gf2p8mulb %xmm0, %xmm0"),
        "xsave": Feature(flag="xsave", cpuid=(1, 0, 2, 26), decoder=("XSAVE",)),
        "avx": Feature(flag="avx", implies=("sse4_2", "xsave"), cpuid=(1, 0, 2, 28), xcr0=0x6, decoder=("AVX",)),
        "f16c": Feature(flag="f16c", implies=("avx",), cpuid=(1, 0, 2, 29), decoder=("F16C",)),
        "fma": Feature(flag="fma", implies=("avx",), cpuid=(1, 0, 2, 12), decoder=("FMA",)),
        "fma4": Feature(flag="fma4", implies=("avx", "sse4a"), cpuid=(0x80000001, 0, 2, 16), decoder=("FMA4",)),
        "xop": Feature(flag="xop", implies=("fma4",), cpuid=(0x80000001, 0, 2, 11), decoder=("XOP",)),
        "avx2": Feature(flag="avx2", implies=("avx",), cpuid=(7, 0, 1, 5), decoder=("AVX2",)),
        "vaes": Feature(flag="vaes", implies=("avx2", "aes"), cpuid=(7, 0, 2, 9), decoder=("VAES",), asm="vaesenc %ymm0, %ymm0, %ymm0"),
        "vpclmulqdq": Feature(flag="vpclmulqdq", implies=("avx", "pclmulqdq"), cpuid=(7, 0, 2, 10), decoder=("VPCLMULQDQ",), asm="vpclmulqdq $0, %ymm0, %ymm0, %ymm0"),
        "avx_vnni": Feature(flag="avxvnni", implies=("avx2",), cpuid=(7, 1, 0, 4), decoder=("AVX_VNNI",), asm="{vex} vpdpbusd %ymm0, %ymm0, %ymm0"),
        "avx_ifma": Feature(flag="avxifma", implies=("avx2",), cpuid=(7, 1, 0, 23), unlisted=True, decoder=("AVX_IFMA",), asm="{vex} vpmadd52luq %ymm0, %ymm0, %ymm0"),
        "avx_vnni_int8": Feature(flag="avxvnniint8", implies=("avx2",), cpuid=(7, 1, 3, 4), unlisted=True, decoder=("AVX_VNNI_INT8",), asm="vpdpbssd %ymm0, %ymm0, %ymm0"),
        "avx_ne_convert": Feature(flag="avxneconvert", implies=("avx2",), cpuid=(7, 1, 3, 5), unlisted=True, decoder=("AVX_NE_CONVERT",), asm="vcvtneebf162ps (%rax), %ymm0"),
        "avx512f": Feature(flag="avx512f", implies=("avx2", "fma", "f16c"), cpuid=(7, 0, 1, 16), xcr0=0xe6, decoder=("AVX512F",), asm="vpxord %zmm0, %zmm0, %zmm0"),
        "avx512cd": Feature(flag="avx512cd", implies=("avx512f",), cpuid=(7, 0, 1, 28), decoder=("AVX512CD",)),
        "avx512bw": Feature(flag="avx512bw", implies=("avx512f",), cpuid=(7, 0, 1, 30), decoder=("AVX512BW",)),
        "avx512dq": Feature(flag="avx512dq", implies=("avx512f",), cpuid=(7, 0, 1, 17), decoder=("AVX512DQ",)),
        "avx512vl": Feature(flag="avx512vl", implies=("avx512f",), cpuid=(7, 0, 1, 31), decoder=("AVX512VL",)),
        "avx512ifma": Feature(flag="avx512ifma", implies=("avx512f",), cpuid=(7, 0, 1, 21), decoder=("AVX512_IFMA",)),
        "avx512_vnni": Feature(flag="avx512vnni", implies=("avx512f",), cpuid=(7, 0, 2, 11), decoder=("AVX512_VNNI",), asm="vpdpbusd %zmm0, %zmm0, %zmm0"),
        "avx512vbmi": Feature(flag="avx512vbmi", implies=("avx512bw",), cpuid=(7, 0, 2, 1), decoder=("AVX512_VBMI",), asm="vpermb %zmm0, %zmm0, %zmm0"),
        "avx512_vbmi2": Feature(flag="avx512vbmi2", implies=("avx512bw",), cpuid=(7, 0, 2, 6), decoder=("AVX512_VBMI2",), asm="vpexpandb %zmm0, %zmm0"),
        "avx512_bitalg": Feature(flag="avx512bitalg", implies=("avx512bw",), cpuid=(7, 0, 2, 12), decoder=("AVX512_BITALG",), asm="vpopcntb %zmm0, %zmm0"),
        "avx512_vpopcntdq": Feature(flag="avx512vpopcntdq", implies=("avx512f",), cpuid=(7, 0, 2, 14), decoder=("AVX512_VPOPCNTDQ",), asm="vpopcntd %zmm0, %zmm0"),
        "avx512_bf16": Feature(flag="avx512bf16", implies=("avx512bw",), cpuid=(7, 1, 0, 5), decoder=("AVX512_BF16",), asm="vdpbf16ps %zmm0, %zmm0, %zmm0"),
        "avx512_fp16": Feature(flag="avx512fp16", implies=("avx512bw", "avx512dq", "avx512vl"), cpuid=(7, 0, 3, 23), decoder=("AVX512_FP16",), asm="vaddph %zmm0, %zmm0, %zmm0"),
        "amx_tile": Feature(flag="amx-tile", implies=("xsave",), cpuid=(7, 0, 3, 24), xcr0=0x60000, permit=True, decoder=("AMX_TILE",), asm="tilerelease"),
        "amx_int8": Feature(flag="amx-int8", implies=("amx_tile",), cpuid=(7, 0, 3, 25), decoder=("AMX_INT8",), asm="tdpbssd %tmm2, %tmm1, %tmm0"),
        "amx_bf16": Feature(flag="amx-bf16", implies=("amx_tile",), cpuid=(7, 0, 3, 22), decoder=("AMX_BF16",), asm="tdpbf16ps %tmm2, %tmm1, %tmm0"),
        "amx_fp16": Feature(flag="amx-fp16", implies=("amx_tile",), cpuid=(7, 1, 0, 21), unlisted=True, decoder=("AMX_FP16",), asm="tdpfp16ps %tmm2, %tmm1, %tmm0"),
    },
    other_checks={
        "avx512er": Feature(cpuid=(7, 0, 1, 27), xcr0=0xe6, decoder=("AVX512ER",)),
        "avx512pf": Feature(cpuid=(7, 0, 1, 26), xcr0=0xe6, decoder=("AVX512PF",)),
        "avx512_4fmaps": Feature(cpuid=(7, 0, 3, 3), xcr0=0xe6, decoder=("AVX512_4FMAPS",)),
        "avx512_4vnniw": Feature(cpuid=(7, 0, 3, 2), xcr0=0xe6, decoder=("AVX512_4VNNIW",)),
        "avx512_vp2intersect": Feature(cpuid=(7, 0, 3, 8), xcr0=0xe6, decoder=("AVX512_VP2INTERSECT",)),
        "clflushopt": Feature(cpuid=(7, 0, 1, 23), decoder=("CLFLUSHOPT",)),
        "clwb": Feature(cpuid=(7, 0, 1, 24), decoder=("CLWB",)),
        "movdir64b": Feature(cpuid=(7, 0, 2, 28), decoder=("MOVDIR64B",)),
        "movdiri": Feature(cpuid=(7, 0, 2, 27), decoder=("MOVDIRI",)),
        "rdrand": Feature(cpuid=(1, 0, 2, 30), decoder=("RDRAND",)),
        "rdseed": Feature(cpuid=(7, 0, 1, 18), decoder=("RDSEED",)),
        "rtm": Feature(cpuid=(7, 0, 1, 11), decoder=("RTM",)),
        "serialize": Feature(cpuid=(7, 0, 3, 14), decoder=("SERIALIZE",)),
        "tbm": Feature(cpuid=(0x80000001, 0, 2, 21), decoder=("TBM",)),
        "waitpkg": Feature(cpuid=(7, 0, 2, 5), decoder=("WAITPKG",)),
        "fsgsbase": Feature(cpuid=(7, 0, 1, 0), decoder=("FSGSBASE",)),
        "xsaveopt": Feature(cpuid=(0xd, 1, 0, 0), decoder=("XSAVEOPT",)),
        "xsavec": Feature(cpuid=(0xd, 1, 0, 1), decoder=("XSAVEC",)),
        "rdpid": Feature(cpuid=(7, 0, 2, 22), decoder=("RDPID",)),
        "pku": Feature(cpuid=(7, 0, 2, 4), decoder=("PKU",)),
        "tsxldtrk": Feature(cpuid=(7, 0, 3, 16), decoder=("TSXLDTRK",)),
        "clzero": Feature(cpuid=(0x80000008, 0, 1, 0), decoder=("CLZERO",)),
        "rdpru": Feature(cpuid=(0x80000008, 0, 1, 4), decoder=("RDPRU",)),
        "mwaitx": Feature(cpuid=(0x80000001, 0, 2, 29), decoder=("MONITORX",)),
        "3dnow": Feature(cpuid=(0x80000001, 0, 3, 31), decoder=("D3NOW",)),
        "3dnowext": Feature(cpuid=(0x80000001, 0, 3, 30), decoder=("D3NOWEXT",)),
        "cmpccxadd": Feature(cpuid=(7, 1, 0, 7), unlisted=True, decoder=("CMPCCXADD",)),
        "rao_int": Feature(cpuid=(7, 1, 0, 3), unlisted=True, decoder=("RAO_INT",)),
        "sha512": Feature(cpuid=(7, 1, 0, 0), xcr0=0x6, unlisted=True, decoder=("SHA512",)),
        "sm3": Feature(cpuid=(7, 1, 0, 1), xcr0=0x6, unlisted=True, decoder=("SM3",)),
        "sm4": Feature(cpuid=(7, 1, 0, 2), xcr0=0x6, unlisted=True, decoder=("SM4",)),
        "avx_vnni_int16": Feature(cpuid=(7, 1, 3, 10), xcr0=0x6, unlisted=True, decoder=("AVX_VNNI_INT16",)),
        "amx_complex": Feature(cpuid=(7, 1, 3, 8), xcr0=0x60000, permit=True, unlisted=True, decoder=("AMX_COMPLEX",)),
    },
    ladder={
        "avx2": ("avx2", "fma", "f16c"),
        "avx512_base": ("avx512f", "avx512bw", "avx512dq", "avx512vl"),
        "avx512_vnni": ("avx512_vnni",),
        "avx512_vbmi": ("avx512vbmi",),
        "avx512_bf16": ("avx512_bf16",),
        "amx": ("amx_tile", "amx_int8", "amx_bf16"),
    },
    msvc={
        "/arch:AVX512": ("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl", "bmi1", "bmi2", "abm"),
        "/arch:AVX2": ("avx2", "fma", "f16c", "bmi1", "bmi2", "abm"),
        "/arch:AVX": ("avx",),
    },
)

_AARCH64 = CpuArch(
    name="aarch64",
    aliases=("arm64",),
    elf=183,
    triplet="aarch64-linux-gnu",
    march="armv8-a",
    baseline=("fp", "asimd"),
    others=(
        "afp", "bti", "cpuid", "dcpodp", "dcpop", "dgh", "dit", "ecv", "evtstrm", "fcma", "flagm",
        "flagm2", "frint", "ilrcpc", "jscvt", "paca", "pacg", "rng", "sb", "sm3", "sm4", "sme",
        "sme2", "ssbs", "sveaes", "svebf16", "svebitperm", "svei8mm", "svepmull", "svesha3",
        "svesm4", "uscat", "wfxt",
    ),
    needs={
        "svebf16": "sve", "svei8mm": "sve", "svef32mm": "sve", "svef64mm": "sve",
        "sveaes": "sve2", "svebitperm": "sve2", "svepmull": "sve2", "svesha3": "sve2",
        "svesm4": "sve2", "sve2p1": "sve2", "sme2": "sme",
    },
    features={
        "crc32": Feature(flag="crc", hwcap=(1, 7), sysctl="hw.optional.armv8_crc32"),
        "atomics": Feature(flag="lse", hwcap=(1, 8), sysctl="hw.optional.arm.FEAT_LSE"),
        "pmull": Feature(hwcap=(1, 4), sysctl="hw.optional.arm.FEAT_PMULL"),
        "aes": Feature(flag="aes", implies=("pmull",), hwcap=(1, 3), sysctl="hw.optional.arm.FEAT_AES"),
        "sha1": Feature(hwcap=(1, 5), sysctl="hw.optional.arm.FEAT_SHA1"),
        "sha2": Feature(flag="sha2", implies=("sha1",), hwcap=(1, 6), sysctl="hw.optional.arm.FEAT_SHA256"),
        "asimdrdm": Feature(base="armv8.1-a", implies=("atomics", "crc32"), hwcap=(1, 12), sysctl="hw.optional.arm.FEAT_RDM"),
        "fphp": Feature(hwcap=(1, 9), sysctl="hw.optional.arm.FEAT_FP16"),
        "asimdhp": Feature(flag="fp16", base="armv8.2-a", implies=("fphp", "asimdrdm"), hwcap=(1, 10), sysctl="hw.optional.arm.FEAT_FP16", asm="fadd v0.8h, v0.8h, v0.8h"),
        "asimddp": Feature(flag="dotprod", base="armv8.2-a", implies=("asimdrdm",), hwcap=(1, 20), sysctl="hw.optional.arm.FEAT_DotProd", asm="sdot v0.4s, v0.16b, v0.16b"),
        "asimdfhm": Feature(flag="fp16fml", implies=("asimdhp",), hwcap=(1, 23), sysctl="hw.optional.arm.FEAT_FHM", asm="fmlal v0.2s, v0.2h, v0.2h"),
        "lrcpc": Feature(flag="rcpc", base="armv8.2-a", implies=("asimdrdm",), hwcap=(1, 15), sysctl="hw.optional.arm.FEAT_LRCPC"),
        "sha512": Feature(hwcap=(1, 21), sysctl="hw.optional.arm.FEAT_SHA512"),
        "sha3": Feature(flag="sha3", base="armv8.2-a", implies=("sha2", "sha512", "asimdrdm"), hwcap=(1, 17), sysctl="hw.optional.arm.FEAT_SHA3"),
        "i8mm": Feature(flag="i8mm", base="armv8.2-a", implies=("asimdrdm",), hwcap=(2, 13), sysctl="hw.optional.arm.FEAT_I8MM", asm="smmla v0.4s, v0.16b, v0.16b"),
        "bf16": Feature(flag="bf16", base="armv8.2-a", implies=("asimdrdm",), hwcap=(2, 14), sysctl="hw.optional.arm.FEAT_BF16", asm="bfdot v0.4s, v0.8h, v0.8h"),
        "sve": Feature(flag="sve", implies=("asimdhp",), hwcap=(1, 22), asm="ptrue p0.b"),
        "sve2": Feature(flag="sve2", implies=("sve",), hwcap=(2, 1), asm="sqabs z0.b, p0/m, z0.b"),
    },
    ladder={
        "dotprod": ("asimddp", "asimdhp", "fphp"),
        "i8mm": ("i8mm",),
        "sve": ("sve",),
        "sve2": ("sve2",),
    },
)

# These have their features recorded, and build only `baseline`.
_OTHERS = (
    CpuArch(name="ppc64le", aliases=("ppc64el", "powerpc64le"), elf=21, triplet="powerpc64le-linux-gnu", others=("altivec",)),
    CpuArch(name="ppc64", elf=21, triplet="powerpc64-linux-gnu", others=("altivec",)),
    CpuArch(name="s390x", elf=22, triplet="s390x-linux-gnu", others=("dfp", "nnpa", "vx", "vxd", "vxe", "vxe2")),
    CpuArch(name="riscv64", elf=243, triplet="riscv64-linux-gnu", others=("v", "zba", "zbb", "zbc", "zbs", "zfh", "zvfh")),
    CpuArch(name="loongarch64", elf=258, triplet="loongarch64-linux-gnu", others=("lasx", "lsx")),
    CpuArch(name="armv7l", aliases=("armhf", "armv8l"), elf=40, triplet="arm-linux-gnueabihf", others=("neon", "vfp", "vfpv3", "vfpv4")),
    CpuArch(name="armv6l", elf=40, triplet="arm-linux-gnueabihf", others=("vfp",)),
    CpuArch(name="i686", aliases=("i386", "i586", "x86"), elf=3, triplet="i686-linux-gnu"),
)
# fmt: on

CPU_ARCHS = {arch.name: arch for arch in (_X86_64, _AARCH64, *_OTHERS)}


def cpu_arch(name: str) -> CpuArch:
    """The table for an arch, by any of its names; an empty one for an arch that we do not know."""
    name = name.lower()
    for arch in CPU_ARCHS.values():
        if name == arch.name or name in arch.aliases:
            return arch
    return CpuArch(name)
