"""Decides by constants, with no probe at run time."""

from . import _hwconfig as hw

BLOCK_SIZE = 256 if hw.WIDE_VECTORS else 64


def describe() -> str:
    gpus = ", ".join(hw.GPU_ARCHS) or hw.WHY.get("HAS_GPU", hw.GPU_VENDOR)
    return f"{hw.CPU_ARCH} ({hw.CPU_VARIANT}), blocks of {BLOCK_SIZE}; GPU: {gpus}"
