"""Facts about published packages that their binaries do not show.

Each pattern is a glob for the end of a file's path.
"""

from __future__ import annotations

from fnmatch import fnmatchcase

# These keep their kernels in a form of their own, and compile them at run time.
_COMPILING = (
    "libcufft.so*",
    "libcufftw.so*",
    "libcufftMp.so*",
    "libcufft*-*.so*",  # as auditwheel renames them
    "librocfft*.so*",
    "cufft*.dll",
    "rocfft*.dll",
)

# A package still works if one of these files does not load, or has no code for the GPU.
_OPTIONAL = (
    "flashinfer_cubin/*",  # flashinfer compiles what these two lack
    "flashinfer_jit_cache/*",
    "libcusparseLt*.so*",  # torch links these three, and calls them only on request
    "libnvshmem_host.so*",
    "libtorch_nvshmem.so",
    "torchao/_C_cutlass_*",  # these two hold kernels for one generation; the rest is Python
    "torchao/_C_mxfp8.*",
    "[Pp]ythonwin/*",  # pywin32's editor, which needs MFC
    "PyQt[56]/*",  # each of Qt's many modules links its own system libraries
    "PySide[26]/*",
)


def compiles_at_run_time(path: str) -> bool:
    return _matches(path, _COMPILING)


def is_optional(path: str) -> bool:
    return _matches(path, _OPTIONAL)


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(f"/{path}", f"*/{pattern}") for pattern in patterns)
