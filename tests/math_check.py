"""Holds a generated _hwmath against float64. The tests run this where torch and Triton are.

python math_check.py cpu|cuda      prints each function's worst error, in units of its bound
python math_check.py compile       compiles each function for the GPU that the second argument names
"""

import json
import math
import sys

import triton
import triton.language as tl
from demo import _hwmath

INF, NAN = math.inf, math.nan
SIZES = [
    0.0,
    1e-30,
    1e-8,
    1e-3,
    0.1,
    0.5,
    0.75,
    0.999,
    1.0,
    1.5,
    2.0,
    2.5,
    3.0,
    7.25,
    20.0,
    80.0,
    8388607.5,
    1e30,
    INF,
]
VALUES = [*SIZES, *(-size for size in SIZES), NAN]
BINARY = {"atan2", "div_rn", "div_rz", "fmod", "pow", "xpu_trunc_div"}
EXACT = {
    "div_rn",
    "div_rz",
    "finitef",
    "fmod",
    "isfinited",
    "isinf",
    "isnan",
    "rint",
    "trunc",
    "xpu_trunc_div",
}
GELU = {"fast_gelu", "gelu_none", "gelu_tanh", "silu"}


@triton.jit
def apply(x, y, out, count, F: tl.constexpr, TWO: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    a = tl.load(x + at, mask=at < count, other=1)
    b = tl.load(y + at, mask=at < count, other=1)
    if TWO:
        tl.store(out + at, F(a, b), mask=at < count)
    else:
        tl.store(out + at, F(a), mask=at < count)


def types_of(name):
    only = {"xpu_trunc_div": ["int32"], "finitef": ["float32"], "isfinited": ["float64"]}
    return only.get(name, ["float32", "float64"])


def toward_zero(x, y):
    from fractions import Fraction

    import torch

    nearest = x / y
    over = [
        math.isfinite(a)
        and math.isfinite(b)
        and b != 0
        and (math.isinf(q) or abs(Fraction(q)) > abs(Fraction(a) / Fraction(b)))
        for a, b, q in zip(x.tolist(), y.tolist(), nearest.tolist(), strict=True)
    ]
    return torch.where(
        torch.tensor(over), torch.nextafter(nearest, torch.zeros_like(x)), nearest
    ).double()


def reference(name, x, y):
    import numpy
    import torch

    if name == "div_rz":
        return toward_zero(x, y)
    a, b = x.double(), y.double()
    special = {
        "div_rn": lambda: a / b,
        "xpu_trunc_div": lambda: (a / b).trunc(),
        "fmod": lambda: torch.from_numpy(numpy.fmod(a.numpy(), b.numpy())),
        "gelu_none": lambda: 0.5 * a * torch.erfc(-a / math.sqrt(2)),
        "gelu_tanh": lambda: torch.nn.functional.gelu(a, approximate="tanh"),
        "silu": lambda: a * a.sigmoid(),
    }
    aliases = {
        "fast_gelu": "gelu_none",
        "rint": "round",
        "finitef": "isfinite",
        "isfinited": "isfinite",
    }
    name = aliases.get(name, name.removeprefix("fast_"))
    if name in special:
        return special[name]()
    return getattr(torch, name)(*([a, b] if name in BINARY else [a])).double()


def worst_error(name, kind, device):
    import torch

    dtype = getattr(torch, kind)
    generator = torch.Generator().manual_seed(0)
    values = [-7, -2, -1, 1, 2, 7, 100] if kind == "int32" else VALUES
    pairs = torch.cartesian_prod(*[torch.tensor(values, dtype=dtype)] * 2)
    if kind != "int32":
        pairs = torch.cat([pairs, torch.randn(500, 2, generator=generator, dtype=dtype) * 3])
    x, y = pairs.T.contiguous()
    out = torch.empty_like(x, device=device)
    apply[(triton.cdiv(len(x), 512),)](
        x.to(device), y.to(device), out, len(x), getattr(_hwmath, name), name in BINARY
    )
    found, wanted = out.cpu().double(), reference(name, x, y).to(dtype).double()
    relative = 0 if name in EXACT else 2e-5 if kind == "float32" else 1e-13
    bound = relative * (wanted.abs() + (name in GELU) * 0.05) + 2e-38
    error = ((found - wanted).abs() / bound).nan_to_num(INF, INF)
    error[(found == wanted) | (found.isnan() & wanted.isnan())] = 0
    at = error.argmax()
    return error[at].item(), [each[at].item() for each in (x, y, found, wanted)]


def round_fma_once():
    """The interpreter's fma rounds twice. A GPU's does not, and two fallbacks count on that."""
    import ctypes

    import numpy
    from triton.runtime import interpreter

    libm = ctypes.CDLL("libm.so.6")
    for function, kind in ((libm.fmaf, ctypes.c_float), (libm.fma, ctypes.c_double)):
        function.restype, function.argtypes = kind, [kind] * 3

    def create_fma(self, x, y, z):
        exact = numpy.vectorize(libm.fmaf if z.data.itemsize == 4 else libm.fma, [z.data.dtype])
        return interpreter.TensorHandle(exact(x.data, y.data, z.data), z.dtype.scalar)

    interpreter.InterpreterBuilder.create_fma = create_fma


def compile_for(name, kind, target):
    from triton.backends.compiler import GPUTarget

    pointer = "*" + kind.replace("float", "fp").replace("int", "i")
    signature = {
        "x": pointer,
        "y": pointer,
        "out": pointer,
        "count": "i32",
        "F": "constexpr",
        "TWO": "constexpr",
    }
    source = triton.compiler.ASTSource(
        apply, signature, {"F": getattr(_hwmath, name), "TWO": name in BINARY}
    )
    gpu, binary = (
        (GPUTarget("hip", target, 64), "hsaco")
        if "gfx" in target
        else (GPUTarget("cuda", int(target[3:]), 32), "cubin")
    )
    return len(triton.compile(source, target=gpu).asm[binary])


if __name__ == "__main__":
    mode, *rest = sys.argv[1:]
    results = {}
    if mode == "cpu":
        round_fma_once()
    for name in _hwmath.__all__[1:]:
        for kind in types_of(name)[: 1 if mode == "compile" else 2]:
            results[f"{name} {kind}"] = (
                compile_for(name, kind, *rest)
                if mode == "compile"
                else worst_error(name, kind, mode)
            )
    print(json.dumps(results))
