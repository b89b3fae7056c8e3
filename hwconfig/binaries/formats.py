"""Chooses a file's reader by its first four bytes, and describes files that have no reader."""

from __future__ import annotations

from typing import BinaryIO

from ..runtime.fit.elf import ELF_MAGIC
from ..target.module_needs import FileNeeds
from .cuda_code import FATBIN_MAGIC, Fatbin
from .elf import Elf
from .pe import PE_MAGIC, Pe

# 64-bit and 32-bit files, and then universal ones. A Java class starts as the third does.
MACH_O_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FORMATS = {
    **dict.fromkeys(MACH_O_MAGICS, "a Mach-O file for macOS"),
    b"\0asm": "WebAssembly",
    **dict.fromkeys((b"__CL", b"CCOB"), "a loose offload bundle"),
    b"!<ar": "a static library",
}


def has_reader(start: bytes) -> bool:
    return start in (ELF_MAGIC, FATBIN_MAGIC) or (start.startswith(PE_MAGIC) and len(start) == 4)


def open_binary(file: BinaryIO, label: str) -> Elf | Pe:
    """`label` is what messages call the file."""
    file.seek(0)
    start = file.read(4)
    if start.startswith(PE_MAGIC):
        return Pe(file, label)
    if start == FATBIN_MAGIC:
        return Fatbin(file, label)
    return Elf(file, label)


def is_for_system(start: bytes, platform: str) -> bool:
    """Whether a file has the format that a system loads. `platform` is as in sys.platform."""
    magics = {"win32": (PE_MAGIC,), "darwin": MACH_O_MAGICS}
    return start.startswith(magics.get(platform, ELF_MAGIC))


def format_name(start: bytes) -> str | None:
    """For a format that has no reader, what such a file is called."""
    return _FORMATS.get(start)


def without_reader(name: str, start: bytes) -> FileNeeds:
    """A file counts as damaged only if it holds text or zeros, or is cut very short."""
    if known := format_name(start):
        reason = f"it is {known}, which cannot be read"
    elif len(start) < 4 or not any(start) or all(32 <= byte < 127 for byte in start):
        return FileNeeds(name, unreadable="it is not an ELF file or a DLL")
    else:
        reason = "it is not an ELF file or a DLL, and its format cannot be read"
    return FileNeeds(name, unreadable=reason, other_format=True)
