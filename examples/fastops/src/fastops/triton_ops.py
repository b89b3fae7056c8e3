import triton
import triton.language as tl

from ._hwmath import rsqrt


@triton.jit
def _rmsnorm(x, weight, out, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    offsets = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(x + offsets, mask=inside, other=0.0).to(tl.float32)
    scale = rsqrt(tl.sum(row * row) / width + eps)
    gain = tl.load(weight + columns, mask=inside).to(tl.float32)
    tl.store(out + offsets, row * scale * gain, mask=inside)


def rmsnorm(x, weight, eps=1e-6):
    x, width = x.contiguous(), x.shape[-1]
    out = x.new_empty(x.shape)
    if x.numel():
        block = triton.next_power_of_2(width)
        _rmsnorm[(x.numel() // width,)](x, weight.contiguous(), out, width, eps, BLOCK=block)
    return out
