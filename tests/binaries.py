"""Small real libraries, with GPU code of any arch in them, and packages that hold them."""

import struct
import sys
import zlib

from support import run, write

EXTENSION = ".cpython-{}{}-x86_64-linux-gnu.so".format(*sys.version_info)
AVX2 = '__attribute__((target("avx2"))) void add(int *a) { __asm__("vpaddd %ymm0, %ymm0, %ymm0"); }'
AVX512 = 'void wide(void) { __asm__("vpxord %zmm0, %zmm0, %zmm0"); }'
ASKS = 'int best(void) { return __builtin_cpu_supports("avx2"); }'


def library(path, source="int plain;", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, "-o", path, stdin=source)
    return path


def section(name, data):
    """C source that puts bytes into a section."""
    text = ",".join(map(str, data))
    return f'__attribute__((section("{name}"), used, aligned(8))) static char code[] = {{{text}}};'


def cuda(*codes, **options):
    """C source that embeds a fatbin."""
    return section(".nv_fatbin", fatbin(*codes, **options))


def fatbin(*codes, ptx=(8, 4), zstd=()):
    """A fatbin's headers, which are all that is read of one. `zstd` lists the code packed so."""
    entries = b""
    for code in codes:
        kind, _, number = code.partition("_")
        major, minor = ptx if kind == "compute" else (1, 7)
        flags = {"a": 0x100000, "f": 0x200000}.get(number[-1], 0)
        flags |= 0x8000 if code in zstd else 0
        kind = {"compute": 1, "sm": 2, "lto": 8}[kind]
        entries += struct.pack(
            "<H2xIQ8xHHI8xQ", kind, 48, 0, minor, major, int(number.rstrip("af")), flags
        )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(*targets):
    data = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(targets))
    for target in targets:
        name = f"hipv4-amdgcn-amd-amdhsa--{target}".encode()
        data += struct.pack("<QQQ", 0, 0, len(name)) + name
    return data


def compressed(data, version, packed=None):
    """`packed` is the data in zstd; by default zlib is used."""
    method = 1 if packed else 0
    packed = packed or zlib.compress(data)
    sizes = {
        1: struct.pack("<I", len(data)),
        2: struct.pack("<II", 24 + len(packed), len(data)),
        3: struct.pack("<QQ", 32 + len(packed), len(data)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


def rocm(*targets):
    return section(".hip_fatbin", compressed(bundle(*targets), version=3))


def install(site, name, files=None):
    """A distribution. Each file is C source, that and gcc's flags, or its text or bytes."""
    files = {f"{name}/__init__.py": "", **(files or {})}
    for path, source in files.items():
        if isinstance(source, bytes):
            (site / path).write_bytes(source)
        elif ".so" not in path:
            write(site, {path: source})
        elif isinstance(source, str):
            library(site / path, source)
        else:
            library(site / path, *source)
    info = f"{name}-1.0.dist-info"
    record = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    write(site, {f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n", f"{info}/RECORD": record})
