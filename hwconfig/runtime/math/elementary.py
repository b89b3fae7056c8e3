"""Triton fallbacks for powers, logarithms, and the circular and hyperbolic functions."""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import triton
import triton.language as tl

from .arithmetic import _fallback_rint
from .numbers import _bits, _is_odd, _like, _number, _real, _with_sign_of


@triton.jit
def _fallback_exp(x: tl.tensor) -> tl.tensor:
    return tl.exp(_real(x))


@triton.jit
def _fallback_exp2(x: tl.tensor) -> tl.tensor:
    return tl.math.exp2(_real(x))


@triton.jit
def _fallback_log(x: tl.tensor) -> tl.tensor:
    return tl.log(_real(x))


@triton.jit
def _fallback_log2(x: tl.tensor) -> tl.tensor:
    return tl.math.log2(_real(x))


@triton.jit
def _fallback_log1p(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    # The second factor undoes the rounding of 1 + x.
    rounded = 1 + x
    corrected = tl.log(rounded) * (x / (rounded - 1))
    return tl.where((rounded == 1) | (x == float("inf")), x, corrected)


@triton.jit
def _fallback_pow(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    base = _like(x, y)
    power = _like(y, x)
    size = tl.math.exp2(power * tl.math.log2(tl.abs(base)))
    size = tl.where(
        (power == 0) | ((tl.abs(base) == 1) & (power == power)) | (base == 1), 1.0, size
    )
    whole = tl.math.floor(power) == power
    odd = whole & _is_odd(power)
    result = tl.where(odd, _with_sign_of(size, base), size)
    return tl.where((base < 0) & (base > float("-inf")) & (whole == 0), float("nan"), result)


@triton.jit
def _fallback_sqrt(x: tl.tensor) -> tl.tensor:
    return tl.sqrt(_real(x))


@triton.jit
def _fallback_rsqrt(x: tl.tensor) -> tl.tensor:
    return 1 / tl.sqrt(_real(x))


@triton.jit
def _fallback_sin(x: tl.tensor) -> tl.tensor:
    return tl.sin(_real(x))


@triton.jit
def _fallback_cos(x: tl.tensor) -> tl.tensor:
    return tl.cos(_real(x))


@triton.jit
def _fallback_tan(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return tl.sin(x) / tl.cos(x)


@triton.jit
def _fallback_sinpi(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    # Taking off the nearest whole number is exact, which reducing pi * x would not be.
    whole = _fallback_rint(x)
    sine = tl.sin(_number(3.141592653589793, x) * (x - whole))
    sine = tl.where(_is_odd(whole), sine * -1.0, sine)
    return tl.where(x == whole, x * 0.0, sine)


@triton.jit
def _fallback_atan(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    large = tl.abs(x) > 1
    t = tl.where(large, 1 / tl.abs(x), tl.abs(x))
    # Halving the angle twice leaves t below 0.2, where twelve terms reach float64's precision.
    t = t / (1 + tl.sqrt(1 + t * t))
    t = t / (1 + tl.sqrt(1 + t * t))
    series = tl.zeros_like(t)
    for k in tl.static_range(12):
        series = _number(1.0 / (23 - 2 * k), x) - t * t * series
    angle = 4 * t * series
    return _with_sign_of(tl.where(large, _number(1.5707963267948966, x) - angle, angle), x)


@triton.jit
def _fallback_atan2(y: tl.tensor, x: tl.tensor) -> tl.tensor:
    a = _like(y, x)
    b = _like(x, y)
    # 0/0 and inf/inf have an angle, though they have no quotient.
    ratio = tl.where(tl.abs(a) == tl.abs(b), tl.where(a == 0, 0.0, 1.0), tl.abs(a) / tl.abs(b))
    angle = _fallback_atan(ratio)
    return _with_sign_of(tl.where(_bits(b) < 0, _number(3.141592653589793, a) - angle, angle), a)


@triton.jit
def _fallback_acos(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return 2 * _fallback_atan2(tl.sqrt(1 - x), tl.sqrt(1 + x))


@triton.jit
def _fallback_asin(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return _fallback_atan2(x, tl.sqrt((1 - x) * (1 + x)))


@triton.jit
def _fallback_tanh(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    # Near zero, 1 - 2 / (e^2x + 1) cancels, so Lambert's continued fraction serves there.
    fraction = tl.full(x.shape, 21, x.dtype)
    for k in tl.static_range(10):
        fraction = (19 - 2 * k) + x * x / fraction
    far = 1 - 2 / (tl.exp(2 * tl.abs(x)) + 1)
    return tl.where(tl.abs(x) < 1, x / fraction, _with_sign_of(far, x))


@triton.jit
def _fallback_fast_tanh(x: tl.tensor) -> tl.tensor:
    return _fallback_tanh(x)
