"""Zstandard through the system's libzstd: this code ships in packages, with no dependencies."""

from __future__ import annotations

import ctypes
from functools import cache

_MAX_WINDOW_PARAMETER, _LARGEST_WINDOW_LOG = 100, 31


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("used", ctypes.c_size_t))


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libzstd.so.1")
        library.ZSTD_createDCtx.restype = ctypes.c_void_p
        library.ZSTD_DCtx_setParameter.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_int)
    except (OSError, AttributeError):
        return None
    return library


def decompress_start(data: bytes, size: int) -> bytes | None:
    """Up to `size` bytes from the start of a frame, as far as it is valid. None with no libzstd."""
    library = _library()
    if library is None:
        return None
    room = ctypes.create_string_buffer(size)
    output = _Buffer(ctypes.addressof(room), size, 0)
    source = _Buffer(ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p), len(data), 0)
    context = ctypes.c_void_p(library.ZSTD_createDCtx())
    try:
        library.ZSTD_DCtx_setParameter(context, _MAX_WINDOW_PARAMETER, _LARGEST_WINDOW_LOG)
        library.ZSTD_decompressStream(context, ctypes.byref(output), ctypes.byref(source))
    finally:
        library.ZSTD_freeDCtx(context)
    return ctypes.string_at(room, output.used)
