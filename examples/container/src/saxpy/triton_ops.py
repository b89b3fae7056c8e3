"""The same op for float32 tensors that are on the GPU already, such as torch's."""

import triton
import triton.language as tl

_BLOCK = 1024


# Triton would otherwise compile apart for a count of 1, and for a multiple of 16.
@triton.jit(do_not_specialize=["count"])
def _saxpy(a, x, y, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    result = a * tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside)
    tl.store(y + offsets, result, mask=inside)


def saxpy(a, x, y):
    count = x.numel()
    _saxpy[(triton.cdiv(count, _BLOCK),)](float(a), x, y, count, BLOCK=_BLOCK)


def warm(device):
    """For `hwconfig precompile`. This image has no torch; with it, you would call the op itself:

    saxpy(2, torch.empty(8, device=device), torch.empty(8, device=device))
    """
    tensor = triton.MockTensor(tl.float32)
    _saxpy.warmup(2.0, tensor, tensor, 8, BLOCK=_BLOCK, grid=(1,))
