"""Triton fallbacks for division, rounding and the kinds of number."""

# mypy: disallow-untyped-decorators=False
# ruff: noqa: SIM108

from __future__ import annotations

import triton
import triton.language as tl

from .numbers import _bits, _is_odd, _like, _real, _with_sign_of


@triton.jit
def _fallback_div_rn(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    a = _like(x, y)
    b = _like(y, x)
    if a.dtype == tl.float64:
        quotient = a / b
    else:
        quotient = tl.math.div_rn(a, b)
    return quotient


@triton.jit
def _fallback_div_rz(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    a = _like(x, y)
    b = _like(y, x)
    nearest = _fallback_div_rn(a, b)
    # The residual is exact. If its sign is not the dividend's, rounding went away from zero.
    residual = tl.math.fma(nearest * -1.0, b, a)
    over = ((residual < 0) & (a > 0)) | ((residual > 0) & (a < 0))
    return tl.where(over, (_bits(nearest) - 1).to(a.dtype, bitcast=True), nearest)


@triton.jit
def _fallback_fast_dividef(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return _like(x, y) / _like(y, x)


@triton.jit
def _fallback_xpu_trunc_div(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    # Unlike Python's, Triton's // on integer tensors rounds toward zero.
    return x // y


@triton.jit
def _fallback_fmod(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    a = _like(x, y)
    size = tl.abs(_like(y, x))
    valid = (tl.abs(a) < float("inf")) & (size > 0)
    left = tl.where(valid, tl.abs(a), 0.0)
    divisor = tl.where(valid & (size < float("inf")), size, 1.0)
    # Long division: each round takes off a quotient small enough to be exact, as is the fma.
    ROUNDS: tl.constexpr = 48 if a.dtype == tl.float64 else 17
    DIGITS: tl.constexpr = 48 if a.dtype == tl.float64 else 19
    for _ in range(ROUNDS):
        gap = tl.math.log2(tl.maximum(left, divisor)) - tl.math.log2(divisor)
        third = tl.math.ceil(tl.maximum(gap - DIGITS, 0.0) / 3)
        if a.dtype == tl.float64:
            scale = ((third.to(tl.int64) + 1023) << 52).to(tl.float64, bitcast=True)
        else:
            scale = ((third.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
        step = divisor * scale * scale * scale
        left = tl.math.fma(tl.math.floor(left / step) * -1.0, step, left)
        left = tl.where(left < 0, left + step, tl.where(left >= step, left - step, left))
    left = tl.where(size == float("inf"), tl.abs(a), tl.abs(left))
    return tl.where(valid, _with_sign_of(left, a), float("nan"))


@triton.jit
def _fallback_floor(x: tl.tensor) -> tl.tensor:
    return tl.math.floor(_real(x))


@triton.jit
def _fallback_trunc(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return _with_sign_of(tl.math.floor(tl.abs(x)), x)


@triton.jit
def _fallback_rint(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    below = tl.math.floor(tl.abs(x))
    part = tl.abs(x) - below
    up = (part > 0.5) | ((part == 0.5) & _is_odd(below))
    return _with_sign_of(tl.where(up, below + 1, below), x)


@triton.jit
def _fallback_nearbyint(x: tl.tensor) -> tl.tensor:
    return _fallback_rint(x)


@triton.jit
def _fallback_nextafter(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    a = _like(x, y)
    b = _like(y, x)
    # Neighbouring numbers of one sign have neighbouring bits.
    outward = (b > a) == (a > 0)
    bits = _bits(a) + tl.where(outward, 1, -1)
    smallest = _bits(_with_sign_of(tl.zeros_like(b), b)) + 1
    moved = tl.where(a == 0, smallest, bits).to(a.dtype, bitcast=True)
    return tl.where((a != a) | (b != b), a + b, tl.where(a == b, b, moved))


@triton.jit
def _fallback_finitef(x: tl.tensor) -> tl.tensor:
    return tl.abs(_real(x)) < float("inf")


@triton.jit
def _fallback_isfinited(x: tl.tensor) -> tl.tensor:
    return _fallback_finitef(x)


@triton.jit
def _fallback_isinf(x: tl.tensor) -> tl.tensor:
    return tl.abs(_real(x)) == float("inf")


@triton.jit
def _fallback_isnan(x: tl.tensor) -> tl.tensor:
    return x != x
