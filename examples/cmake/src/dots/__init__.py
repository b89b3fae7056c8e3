"""A dot product from the best build of a C library that this CPU can run."""

import ctypes

from ._hwruntime import library_path

_library = ctypes.CDLL(library_path("dots.libdots"))
_library.dot.restype = ctypes.c_float

LANES = _library.lanes()


def dot(a, b):
    vector = ctypes.c_float * len(a)
    return _library.dot(vector(*a), vector(*b), ctypes.c_size_t(len(a)))
