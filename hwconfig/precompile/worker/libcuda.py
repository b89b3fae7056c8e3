"""A stand-in for libcuda.so.1, which can be linked to and which describes the target's GPU."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
from pathlib import Path

import triton
from triton.runtime.build import _build

from ..messages import WorkerError
from .gpu import StandInGpu

_FACT_OF_ATTRIBUTE = {
    16: "sm_count",
    38: "l2_cache_bytes",
    97: "shared_memory_per_block_optin",
    150: "oversized_shared_memory_per_block",
}

_ANSWERS = """
#include <stdio.h>
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = %(version)d, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? 101 : 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = %(memory)d, 0; }
int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "%%s", "%(name)s"), 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) { %(cases)s }
    return 1;
}
"""


def install_libcuda(folder: Path, gpu: StandInGpu) -> None:
    """For code that asks the driver itself, as hwconfig's own packages do, or is linked to it."""
    major, minor = gpu.capability
    attributes = {10: gpu.warp_size, 75: major, 76: minor}
    for attribute, fact in _FACT_OF_ATTRIBUTE.items():
        attributes[attribute] = gpu.peek(fact)
    cases = [f"case {key}: return *value = {value:d}, 0;" for key, value in attributes.items()]
    answers = _ANSWERS % {
        "version": gpu.peek("cuda_driver"),
        "memory": gpu.peek("memory"),
        "name": "".join(f"\\{byte:03o}" for byte in gpu.peek("name").encode(errors="replace")),
        "cases": " ".join(cases),
    }
    ctypes.CDLL(str(build_libcuda(folder, answers)))
    # An adaptive package must not keep this answer.
    os.environ["HWCONFIG_CACHE_DIR"] = str(folder)


def build_libcuda(folder: Path, answers: str = "") -> Path:
    """Builds the stand-in. Any driver function that `answers` does not define reports no device.

    Every function must be defined, because a linker drops a library that defines nothing it needs.
    """
    header = Path(triton.__file__).parent / "backends/nvidia/include/cuda.h"
    name_pattern = re.compile(r"\bcu[A-Z]\w+")
    names = set(name_pattern.findall(header.read_text(encoding="utf-8")))
    lines = [answers, "int no_device(void) { return 100; }"]
    for name in sorted(names - set(name_pattern.findall(answers))):
        lines.append(f'int {name}(void) __attribute__((alias("no_device")));')
    source = folder / "libcuda.c"
    source.write_text("\n".join(lines), encoding="utf-8")
    try:
        built = _build(
            "libcuda", str(source), str(folder), [], [], [], ["-Wl,-soname,libcuda.so.1"]
        )
    except subprocess.CalledProcessError as error:
        raise WorkerError(f"a stand-in for the CUDA driver did not compile: {error}") from None
    return Path(built).rename(folder / "libcuda.so.1")
