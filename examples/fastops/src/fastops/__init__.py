"""Two kernels, and no code that asks what the machine is."""

from . import _cpu, _hwdispatch


def matmul(a, b, m, n, k):
    """The int32 product of int8 matrices a (m x k) and b (n x k, so transposed), as m * n values.

    a and b are contiguous buffers: bytes, array("b") or NumPy arrays.
    """
    return memoryview(_cpu.matmul(a, b, m, n, k)).cast("i")


def __getattr__(name):
    # rmsnorm(x, weight, eps=1e-6), for tensors on _hwconfig.TORCH_DEVICE. torch loads on first use.
    if name != "rmsnorm":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _hwdispatch.rmsnorm)
