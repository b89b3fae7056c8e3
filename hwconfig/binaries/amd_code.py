"""AMD's offload bundles, plain or compressed, and loose code objects."""

from __future__ import annotations

import re
import struct
import zlib

from ..runtime.gpu.coverage import AMD_GENERIC_TARGETS
from .elf import NO_BITS, Elf
from .gpu_module import GpuModule, Unread, skip_padding
from .pe import Pe

_BUNDLE, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_ZLIB, _ZSTD = 0, 1
_HEADER_SIZES = {1: 20, 2: 24, 3: 32}  # by the version of the compressed format
_ALIGNMENT = 4096
_MAX_INDEX = 2**14  # room for a bundle's list of targets
_FIRST_BLOCK = 2**17 + 2**10  # enough compressed bytes to yield that list
_TARGET = re.compile(r"-(gfx[0-9]{1,2}[0-9a-f]{2}|gfx[0-9-]+-generic)(:|$)")
_XNACK_ON, _XNACK_ABI = 0x300, 2  # bits of e_flags, and the first ABI version to use them so

# The low byte of a code object's e_flags.
# fmt: off
_MACHINES = {
    0x2A: "gfx803", 0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908",
    0x31: "gfx909", 0x32: "gfx90c", 0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3D: "gfx1035",
    0x3E: "gfx1034", 0x3F: "gfx90a", 0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150",
    0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102", 0x48: "gfx1200",
    0x49: "gfx1250", 0x4A: "gfx1151", 0x4C: "gfx942", 0x4E: "gfx1201", 0x4F: "gfx950",
    0x51: "gfx9-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic", 0x54: "gfx11-generic",
    0x55: "gfx1152", 0x58: "gfx1153", 0x59: "gfx12-generic", 0x5A: "gfx1251",
    0x5B: "gfx12-5-generic", 0x5F: "gfx9-4-generic",
}
# fmt: on


def read_code_object(elf: Elf) -> GpuModule:
    module = GpuModule()
    (abi_version,) = elf.unpack("B", 8)
    needs_xnack = abi_version >= _XNACK_ABI and elf.flags & _XNACK_ON == _XNACK_ON
    features = ":xnack+" if needs_xnack else ""
    _add(module, f"-{_MACHINES.get(elf.flags & 0xFF)}{features}")
    return module


def read_bundles(file: Elf | Pe) -> list[GpuModule]:
    modules = []
    for section in file.sections:
        if section.name != ".hip_fatbin":
            continue
        if section.kind == NO_BITS:  # the code was moved out, into files beside the library
            modules.append(GpuModule(unread=[Unread.AMD_UNKNOWN]))
            continue
        at, end = section.offset, section.offset + section.size
        while (at := skip_padding(file, at, end)) < end:
            start = file.read(at, min(_MAX_INDEX, end - at))
            try:
                if start.startswith(_COMPRESSED):
                    module, size = _read_compressed(file, at, end)
                else:
                    module, size = _parse_index(start)
                if at + size > end:
                    raise ValueError
            except (ValueError, struct.error, zlib.error):
                raise file.corrupt(f"the offload bundle at {at} is not valid") from None
            modules.append(module)
            at += size
    return modules


def _parse_index(data: bytes) -> tuple[GpuModule, int]:
    """A bundle's targets and its size, from its first bytes."""
    if not data.startswith(_BUNDLE):
        raise ValueError
    (count,) = struct.unpack_from("<Q", data, len(_BUNDLE))
    module = GpuModule()
    at = bundle_size = len(_BUNDLE) + 8
    for _ in range(count):
        offset, size, length = struct.unpack_from("<QQQ", data, at)
        at += 24 + length
        if at > len(data):
            raise ValueError
        _add(module, data[at - length : at].decode(errors="replace"))
        bundle_size = max(bundle_size, at, offset + size)
    return module, bundle_size


def _add(module: GpuModule, target: str) -> None:
    if target.startswith("host"):
        return
    match = _TARGET.search(target)
    code = []
    if "amdgcnspirv" in target:
        module.unread.append(Unread.SPIRV)
    elif match and match[1] in AMD_GENERIC_TARGETS:
        code = AMD_GENERIC_TARGETS[match[1]].split()
    elif match and not match[1].endswith("generic"):
        code = [match[1]]
    else:
        module.unread.append(Unread.AMD_UNKNOWN)
    module.code += code
    if ":xnack+" in target:
        module.xnack += code


def _read_compressed(file: Elf | Pe, at: int, end: int) -> tuple[GpuModule, int]:
    version, method = file.unpack("<HH", at + len(_COMPRESSED))
    if version not in _HEADER_SIZES or method not in (_ZLIB, _ZSTD):
        return GpuModule(unread=[Unread.AMD_UNKNOWN]), end - at
    if version == 1:
        size = _distance_to_next(file, at, end)
    else:
        (size,) = file.unpack("<I" if version == 2 else "<Q", at + 8)
    header_size = _HEADER_SIZES[version]
    if size <= header_size:
        raise ValueError

    data = file.read(at + header_size, min(size - header_size, _FIRST_BLOCK))
    if method == _ZLIB:
        return _parse_index(zlib.decompressobj().decompress(data, _MAX_INDEX))[0], size
    from .zstd import decompress_start

    index = decompress_start(data, _MAX_INDEX)
    if index is None:
        return GpuModule(unread=[Unread.AMD_COMPRESSED]), size
    return _parse_index(index)[0], size


def _distance_to_next(file: Elf | Pe, at: int, end: int) -> int:
    """The first version of the format stores no size, but each bundle starts on a new page."""
    for following in range(at + _ALIGNMENT, end - len(_BUNDLE), _ALIGNMENT):
        if file.read(following, len(_BUNDLE)).startswith((_COMPRESSED, _BUNDLE)):
            return following - at
    return end - at
