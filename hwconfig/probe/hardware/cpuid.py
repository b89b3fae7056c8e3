"""Running the CPUID and XGETBV instructions on x86-64 Windows.

Windows has no list of a CPU's features. IsProcessorFeaturePresent knows only a few, and not FMA or
F16C, without which no variant above the baseline can be chosen. So the two functions below are
copied into executable memory, and ctypes calls them. Both only read the CPU's registers.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

#: From a leaf and a subleaf to eax, ebx, ecx and edx.
Cpuid = Callable[[int, int], tuple[int, ...]]

# void cpuid(uint32_t leaf, uint32_t subleaf, uint32_t out[4]), with arguments in ecx, edx and r8
_CPUID = (
    "49 89 d9",  # mov r9, rbx
    "89 c8",  # mov eax, ecx
    "89 d1",  # mov ecx, edx
    "0f a2",  # cpuid
    "41 89 00",  # mov [r8], eax
    "41 89 58 04",  # mov [r8+4], ebx
    "41 89 48 08",  # mov [r8+8], ecx
    "41 89 50 0c",  # mov [r8+12], edx
    "4c 89 cb",  # mov rbx, r9
    "c3",  # ret
)
# uint32_t xcr0(void)
_XCR0 = (
    "31 c9",  # xor ecx, ecx
    "0f 01 d0",  # xgetbv
    "c3",  # ret
)

_OSXSAVE = 1 << 27  # in ecx of leaf 1; without it, XGETBV is an illegal instruction
_MEM_COMMIT_AND_RESERVE, _MEM_RELEASE = 0x3000, 0x8000
_PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x04, 0x20


@contextlib.contextmanager
def windows_cpuid() -> Iterator[tuple[Cpuid, int]]:
    """CPUID, and the register state that Windows has enabled. Raises OSError or ImportError."""
    import ctypes

    word = ctypes.c_uint32
    with _executable(_CPUID) as cpuid_address, _executable(_XCR0) as xcr0_address:
        function = ctypes.CFUNCTYPE(None, word, word, ctypes.POINTER(word))(cpuid_address)

        def cpuid(leaf: int, subleaf: int) -> tuple[int, ...]:
            registers = (word * 4)()
            function(leaf, subleaf, registers)
            return tuple(registers)

        xcr0 = 0
        if cpuid(1, 0)[2] & _OSXSAVE:
            xcr0 = ctypes.CFUNCTYPE(word)(xcr0_address)()
        yield cpuid, xcr0


@contextlib.contextmanager
def _executable(instructions: tuple[str, ...]) -> Iterator[int]:
    """The address of a copy of the code. It is never writable and executable at once."""
    import ctypes

    if sys.platform != "win32" or "AMD64" not in sys.version:
        raise OSError("this is not a Python for x86-64 Windows")
    windows: Any = ctypes
    kernel32 = windows.WinDLL("kernel32", use_last_error=True)
    kernel32.VirtualAlloc.restype = ctypes.c_void_p
    code = bytes.fromhex(" ".join(instructions))
    size = ctypes.c_size_t(len(code))
    address = kernel32.VirtualAlloc(None, size, _MEM_COMMIT_AND_RESERVE, _PAGE_READWRITE)
    if not address:
        raise windows.WinError(windows.get_last_error())
    page, before = ctypes.c_void_p(address), ctypes.c_uint32()
    try:
        ctypes.memmove(page, code, len(code))
        # This fails in a process that may not generate code.
        if not kernel32.VirtualProtect(page, size, _PAGE_EXECUTE_READ, ctypes.byref(before)):
            raise windows.WinError(windows.get_last_error())
        yield address
    finally:
        kernel32.VirtualFree(page, ctypes.c_size_t(0), _MEM_RELEASE)
