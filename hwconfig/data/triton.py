"""The parts of Triton's API that constants depend on, its AMD archs, and its math functions."""

from __future__ import annotations

from typing import NamedTuple


class TritonApi(NamedTuple):
    """It is present when its module, below `triton`, has all of the names."""

    module: str
    names: tuple[str, ...]


class AmdSupport(NamedTuple):
    """The releases of Triton that compile for some of AMD's archs."""

    archs: str
    since: tuple[int, int] | None  # None: no release does
    dropped: tuple[int, int] | None = None


# fmt: off
#: From compiling a kernel with each release from 3.1 to 3.9. All of those accept the other archs
#: in AMD_ARCHS. Triton keeps the list in its C++ code, so it cannot be read from the files.
TRITON_AMD_SUPPORT = (
    AmdSupport("gfx803 gfx900 gfx902 gfx904 gfx909 gfx90c", since=None),
    AmdSupport("gfx1010 gfx1011 gfx1012 gfx1013", since=(3, 0), dropped=(3, 9)),
    AmdSupport("gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", since=(3, 0), dropped=(3, 9)),
    AmdSupport("gfx950 gfx1152 gfx1153", since=(3, 2)),
    AmdSupport("gfx1250", since=(3, 6)),
    AmdSupport("gfx906 gfx1170 gfx1171 gfx1172 gfx1251", since=(3, 8)),
    AmdSupport("gfx1154", since=(3, 9)),
)

TRITON_APIS = {
    "experimental_descriptor": TritonApi(module="tools.experimental_descriptor", names=("create_1d_tma_descriptor", "create_2d_tma_descriptor")),
    "tensor_descriptor": TritonApi(module="tools.tensor_descriptor", names=("TensorDescriptor",)),
    "make_tensor_descriptor": TritonApi(module="language", names=("make_tensor_descriptor",)),
    "experimental_tensormap": TritonApi(module="language.extra.cuda", names=("experimental_device_tensormap_create1d", "experimental_device_tensormap_create2d")),
}

#: What `math = true` lists. It does not grow: `from ._hwmath import *` would take names over.
MATH_FUNCTIONS = (
    "acos", "atan", "atan2", "div_rn", "div_rz", "erf", "exp", "exp2", "fast_erf", "fast_gelu",
    "fast_tanh", "finitef", "fmod", "gelu_none", "gelu_tanh", "isfinited", "isinf", "isnan", "log",
    "pow", "rint", "rsqrt", "silu", "tan", "tanh", "trunc", "xpu_trunc_div",
)

#: The functions that have a fallback in runtime/math/fallbacks.py.
MATH_FALLBACKS = (
    *MATH_FUNCTIONS,
    "asin", "cos", "erfc", "erfcx", "erfinv", "fast_dividef", "floor", "j0", "j1", "lgamma",
    "log1p", "log2", "nearbyint", "nextafter", "sin", "sinpi", "sqrt", "y0",
)

#: The rest of NVIDIA's and AMD's libdevice. They serve to catch typing errors; others are allowed.
OTHER_LIBDEVICE_NAMES = (
    "abs", "acosh", "add_rd", "add_rn", "add_ru", "add_rz", "asinh", "atanh", "brev", "byte_perm",
    "cbrt", "ceil", "clz", "copysign", "cosh", "cospi", "cyl_bessel_i0", "cyl_bessel_i1", "div_rd",
    "div_ru", "double2float_rd", "double2float_rn", "double2float_ru", "double2float_rz",
    "double2hiint", "double2int_rd", "double2int_rn", "double2int_ru", "double2int_rz",
    "double2ll_rd", "double2ll_rn", "double2ll_ru", "double2ll_rz", "double2loint",
    "double2uint_rd", "double2uint_rn", "double2uint_ru", "double2uint_rz", "double2ull_rd",
    "double2ull_rn", "double2ull_ru", "double2ull_rz", "double_as_longlong", "erfcinv", "exp10",
    "expm1", "fast_cosf", "fast_exp10f", "fast_expf", "fast_log10f", "fast_log2f", "fast_logf",
    "fast_powf", "fast_sinf", "fast_tanf", "fast_tanhf", "fdim", "ffs", "float2int_rd",
    "float2int_rn", "float2int_ru", "float2int_rz", "float2ll_rd", "float2ll_rn", "float2ll_ru",
    "float2ll_rz", "float2uint_rd", "float2uint_rn", "float2uint_ru", "float2uint_rz",
    "float2ull_rd", "float2ull_rn", "float2ull_ru", "float2ull_rz", "float_as_int", "float_as_uint",
    "fma", "fma_rd", "fma_rn", "fma_ru", "fma_rz", "hadd", "hiloint2double", "hypot", "ilogb",
    "int2double_rn", "int2float_rd", "int2float_rn", "int2float_ru", "int2float_rz", "int_as_float",
    "jn", "ldexp", "ll2double_rd", "ll2double_rn", "ll2double_ru", "ll2double_rz", "ll2float_rd",
    "ll2float_rn", "ll2float_ru", "ll2float_rz", "llrint", "llround", "log10", "logb",
    "longlong_as_double", "mul24", "mul_rd", "mul_rn", "mul_ru", "mul_rz", "mulhi", "norm3d",
    "norm4d", "normcdf", "normcdfinv", "popc", "rcbrt", "rcp64h", "rcp_rd", "rcp_rn", "rcp_ru",
    "rcp_rz", "remainder", "rhadd", "rhypot", "rnorm3d", "rnorm4d", "round", "rsqrt_rn", "sad",
    "saturatef", "scalbn", "signbit", "sinh", "sqrt_rd", "sqrt_rn", "sqrt_ru", "sqrt_rz", "sub_rd",
    "sub_rn", "sub_ru", "sub_rz", "tgamma", "uint2double_rn", "uint2float_rd", "uint2float_rn",
    "uint2float_ru", "uint2float_rz", "uint_as_float", "ull2double_rd", "ull2double_rn",
    "ull2double_ru", "ull2double_rz", "ull2float_rd", "ull2float_rn", "ull2float_ru",
    "ull2float_rz", "y1", "yn",
)
