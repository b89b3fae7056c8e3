"""Holds a generated _hwmath against float64. The tests run this where torch and Triton are.

python math_check.py cpu|cuda NAME...       prints each function's worst error, in units of its bound
python math_check.py compile ARCH NAME...   prints a hash of the code for a kernel that calls them all
python math_check.py libdevice ARCH NAME... the same, for a kernel that calls libdevice itself

With no names, it takes those in __all__.
"""

import hashlib
import importlib
import json
import math
import sys

import triton
import triton.language as tl
from demo import _hwmath

INF, NAN = math.inf, math.nan
# fmt: off
SIZES = [
    0.0, 1e-30, 1e-8, 1e-3, 0.1, 0.5, 0.75, 0.999, 0.9999999, 1.0, 1.5, 2.0, 2.404825557695773, 2.5,
    3.0, 6.25, 7.25, 20.0, 24.9, 25.0, 80.0, 8388607.5, 1e30, INF,
]
VALUES = [*SIZES, *(-size for size in SIZES), NAN]
BINARY = {"atan2", "div_rn", "div_rz", "fast_dividef", "fmod", "nextafter", "pow", "xpu_trunc_div"}
EXACT = {
    "div_rn", "div_rz", "finitef", "floor", "fmod", "isfinited", "isinf", "isnan", "nearbyint",
    "nextafter", "rint", "trunc", "xpu_trunc_div",
}
# Near a root these cancel, so the error is relative to the result's size plus this much.
MARGINS = {
    "fast_gelu": 0.05, "gelu_none": 0.05, "gelu_tanh": 0.05, "silu": 0.05,
    "j0": 0.2, "j1": 0.2, "y0": 0.2, "lgamma": 1.0,
}
# fmt: on


@triton.jit
def apply(x, y, out, count, F: tl.constexpr, TWO: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + at, mask=at < count, other=1)
    b = tl.load(y + at, mask=at < count, other=1)
    if TWO:
        tl.store(out + at, F(a, b), mask=at < count)
    else:
        tl.store(out + at, F(a), mask=at < count)


def types_of(name):
    only = {
        "xpu_trunc_div": ["int32"],
        "finitef": ["float32"],
        "fast_dividef": ["float32"],
        "isfinited": ["float64"],
    }
    return only.get(name, ["float32", "float64"])


def toward_zero(x, y):
    from fractions import Fraction

    import torch

    def is_over(a, b, quotient):
        if not (math.isfinite(a) and math.isfinite(b)) or b == 0:
            return False
        return math.isinf(quotient) or abs(Fraction(quotient)) > abs(Fraction(a) / Fraction(b))

    nearest = x / y
    over = torch.tensor(list(map(is_over, x.tolist(), y.tolist(), nearest.tolist())))
    return torch.where(over, torch.nextafter(nearest, torch.zeros_like(x)), nearest).double()


def from_libm(name, a):
    """torch's own Bessel functions are good to only seven digits."""
    import ctypes

    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double]
    return a.new_tensor([function(each) for each in a.tolist()])


def reference(name, x, y):
    import numpy
    import torch

    a, b = x.double(), y.double()
    special = {
        "div_rn": lambda: a / b,
        "div_rz": lambda: toward_zero(x, y),
        "erfcx": lambda: torch.special.erfcx(a),
        "xpu_trunc_div": lambda: (a / b).trunc(),
        "fmod": lambda: torch.from_numpy(numpy.fmod(a.numpy(), b.numpy())),
        "gelu_none": lambda: 0.5 * a * torch.erfc(-a / math.sqrt(2)),
        "gelu_tanh": lambda: torch.nn.functional.gelu(a, approximate="tanh"),
        "nextafter": lambda: torch.nextafter(x, y).double(),
        "silu": lambda: a * a.sigmoid(),
        "sinpi": lambda: torch.sin(math.pi * (a - a.round())) * (1 - 2 * (a.round() % 2)),
    }
    aliases = {
        "fast_dividef": "div_rn",
        "fast_gelu": "gelu_none",
        "finitef": "isfinite",
        "isfinited": "isfinite",
        "nearbyint": "round",
        "rint": "round",
    }
    name = aliases.get(name, name.removeprefix("fast_"))
    if name in special:
        return special[name]()
    if name in ("j0", "j1", "y0"):
        return from_libm(name, a)
    if name in BINARY:
        return getattr(torch, name)(a, b)
    return getattr(torch, name)(a).double()


def arguments(name, dtype):
    import torch

    if dtype == torch.int32:
        values = torch.tensor([-7, -2, -1, 1, 2, 7, 100], dtype=dtype)
        return torch.cartesian_prod(values, values).T.contiguous()
    values = torch.tensor(VALUES, dtype=dtype)
    pairs = torch.stack([values, values], dim=1)
    if name in BINARY:
        pairs = torch.cartesian_prod(values, values)
    random = torch.randn(500, 2, generator=torch.Generator().manual_seed(0), dtype=dtype)
    return torch.cat([pairs, random * 3, random * 0.4]).T.contiguous()


def worst_error(name, kind, device):
    import torch

    dtype = getattr(torch, kind)
    x, y = arguments(name, dtype)
    out = torch.empty_like(x, device=device)
    block = 4096 if device == "cpu" else 128  # the interpreter is slow for each block
    launch = apply[(triton.cdiv(len(x), block),)]
    function = getattr(_hwmath, name)
    launch(x.to(device), y.to(device), out, len(x), function, name in BINARY, block)
    found, wanted = out.cpu().double(), reference(name, x, y).to(dtype).double()
    relative = 2e-5 if kind == "float32" else 1e-13
    if name in EXACT:
        relative = 0
    bound = relative * (wanted.abs() + MARGINS.get(name, 0)) + 2e-38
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


def kernel_calling(module, names):
    """One kernel for all the functions, since each compilation is slow. It lies in ./kernel.py."""
    lines = [
        "import triton, triton.language as tl",
        f"import {module} as library",
        "@triton.jit",
        "def kernel(float32, float64, int32):",
        "    at = tl.arange(0, 64)",
    ]
    for number, name in enumerate(names):
        place = f"{types_of(name)[0]} + at + {64 * number}"
        loads = [f"tl.load({place})", f"tl.load({place} + 64)"]
        if name not in BINARY:
            loads.pop()
        lines.append(f"    tl.store({place}, library.{name}({', '.join(loads)}))")
    with open("kernel.py", "w") as file:
        file.write("\n".join(lines) + "\n")
    sys.path.insert(0, ".")
    sys.dont_write_bytecode = True
    return importlib.import_module("kernel").kernel


def compiled_code(kernel, arch):
    from triton.backends.compiler import GPUTarget

    source = triton.compiler.ASTSource(
        kernel, {"float32": "*fp32", "float64": "*fp64", "int32": "*i32"}
    )
    if arch.startswith("gfx"):
        return triton.compile(source, target=GPUTarget("hip", arch, 64)).asm["amdgcn"]
    return triton.compile(source, target=GPUTarget("cuda", int(arch[3:]), 32)).asm["ptx"]


def main(mode, *names):
    if mode in ("compile", "libdevice"):
        arch, *names = names
        module = "demo._hwmath"
        if mode == "libdevice":
            module = f"triton.language.extra.{'hip' if 'gfx' in arch else 'cuda'}.libdevice"
        code = compiled_code(kernel_calling(module, names or _hwmath.__all__[1:]), arch)
        return {"sha256": hashlib.sha256(code.encode()).hexdigest(), "lines": code.count("\n")}
    if mode == "cpu":
        round_fma_once()
    results = {}
    for name in names or _hwmath.__all__[1:]:
        for kind in types_of(name):
            results[f"{name} {kind}"] = worst_error(name, kind, mode)
    return results


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
