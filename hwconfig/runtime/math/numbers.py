"""What the Triton fallbacks share: precision, constants, bits and signs."""

# mypy: disallow-untyped-decorators=False
# ruff: noqa: SIM108

from __future__ import annotations

import triton
import triton.language as tl


@triton.jit
def _real(x: tl.tensor) -> tl.tensor:
    """Fallbacks compute in float64 for float64 arguments, and otherwise in float32."""
    return x * tl.full([], 1, tl.float32)


@triton.jit
def _like(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """x, in the shape and the precision that it has together with y."""
    both = _real(x) + _real(y)
    return _real(x).to(both.dtype) * tl.full(both.shape, 1, both.dtype)


@triton.jit
def _number(value: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """A constant in x's precision. Some versions of Triton round a bare literal to float32."""
    return tl.full([], value, x.dtype)


@triton.jit
def _bits(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.float64:
        bits = x.to(tl.int64, bitcast=True)
    else:
        bits = x.to(tl.int32, bitcast=True)
    return bits


@triton.jit
def _with_sign_of(size: tl.tensor, x: tl.tensor) -> tl.tensor:
    """Multiplying keeps the sign of a zero, which subtracting from zero would lose."""
    return size * tl.where(_bits(x) < 0, -1.0, 1.0)


@triton.jit
def _is_odd(whole: tl.tensor) -> tl.tensor:
    return tl.math.floor(whole * 0.5) != whole * 0.5
