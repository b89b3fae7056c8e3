"""Every Triton fallback, for _hwmath.py to copy from. hwconfig itself never imports them.

They are built from Triton's core operations, so they run on any back end and in the interpreter.
The `fast_` ones are the accurate functions. On NVIDIA, a float32 result below 2e-38 may become 0.
"""

# ruff: noqa: F401

from .arithmetic import (
    _fallback_div_rn,
    _fallback_div_rz,
    _fallback_fast_dividef,
    _fallback_finitef,
    _fallback_floor,
    _fallback_fmod,
    _fallback_isfinited,
    _fallback_isinf,
    _fallback_isnan,
    _fallback_nearbyint,
    _fallback_nextafter,
    _fallback_rint,
    _fallback_trunc,
    _fallback_xpu_trunc_div,
)
from .elementary import (
    _fallback_acos,
    _fallback_asin,
    _fallback_atan,
    _fallback_atan2,
    _fallback_cos,
    _fallback_exp,
    _fallback_exp2,
    _fallback_fast_tanh,
    _fallback_log,
    _fallback_log1p,
    _fallback_log2,
    _fallback_pow,
    _fallback_rsqrt,
    _fallback_sin,
    _fallback_sinpi,
    _fallback_sqrt,
    _fallback_tan,
    _fallback_tanh,
)
from .library import _MathLibrary
from .special import (
    _fallback_erf,
    _fallback_erfc,
    _fallback_erfcx,
    _fallback_erfinv,
    _fallback_fast_erf,
    _fallback_fast_gelu,
    _fallback_gelu_none,
    _fallback_gelu_tanh,
    _fallback_j0,
    _fallback_j1,
    _fallback_lgamma,
    _fallback_silu,
    _fallback_y0,
)
