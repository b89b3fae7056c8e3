"""Triton fallbacks for activations, and the error, gamma and Bessel functions."""

# mypy: disallow-untyped-decorators=False

from __future__ import annotations

import triton
import triton.language as tl

from .elementary import _fallback_sinpi
from .numbers import _number, _real, _with_sign_of


@triton.jit
def _fallback_erf(x: tl.tensor) -> tl.tensor:
    return tl.math.erf(_real(x))


@triton.jit
def _fallback_fast_erf(x: tl.tensor) -> tl.tensor:
    return _fallback_erf(x)


@triton.jit
def _fallback_gelu_none(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return 0.5 * x * (1 + tl.math.erf(x * _number(0.7071067811865476, x)))


@triton.jit
def _fallback_fast_gelu(x: tl.tensor) -> tl.tensor:
    return _fallback_gelu_none(x)


@triton.jit
def _fallback_gelu_tanh(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    # (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel for negative x.
    twice = _number(1.5957691216057308, x) * (x + _number(0.044715, x) * x * x * x)
    return x / (1 + tl.exp(0 - twice))


@triton.jit
def _fallback_silu(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    return x / (1 + tl.exp(0 - x))


@triton.jit
def _scaled_erfc(size: tl.tensor) -> tl.tensor:
    """exp(x^2) erfc(x) for x >= 0: the midpoint rule on its integral, in steps of a half."""
    total = tl.zeros_like(size)
    for k in tl.static_range(13):
        square = _number((2 * k + 1) * (2 * k + 1) / 16, size)
        total += tl.exp(0 - square) / (square / size + size)
    # Up to 2 pi, the integrand's poles add a term.
    turn = _number(12.566370614359172, size) * size
    poles = 2 * tl.exp(size * size - turn) / (1 + tl.exp(0 - turn))
    return total * _number(0.3183098861837907, size) + tl.where(size < 6.28, poles, 0.0)


@triton.jit
def _fallback_erfcx(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    scaled = _scaled_erfc(tl.abs(x))
    return tl.where(x < 0, 2 * tl.exp(x * x) - scaled, scaled)


@triton.jit
def _fallback_erfc(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    tail = tl.exp(0 - x * x) * _scaled_erfc(tl.abs(x))
    return tl.where(x < 0, 2 - tail, tail)


@triton.jit
def _fallback_erfinv(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    size = tl.abs(x)
    slope = _number(0.886226925452758, x)  # at zero: half the root of pi
    # Newton's method: on erf near zero, and on the logarithm of erfc where erf is flat.
    near = slope * size
    far = slope * tl.sqrt(0 - tl.log((1 - size) * (1 + size)))
    for _ in range(4):
        near -= (tl.math.erf(near) - size) * slope * tl.exp(near * near)
        scaled = _scaled_erfc(far)
        far += (tl.log(scaled / (1 - size)) - far * far) * slope * scaled
    root = tl.where(size < 0.5, near, tl.where(size == 1, float("inf"), far))
    return _with_sign_of(root, x)


@triton.jit
def _fallback_lgamma(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    size = tl.abs(x)
    # Stirling's series serves from 8 on, and gamma(z + 1) = z gamma(z) leads there.
    z = size
    product = tl.full(x.shape, 1, x.dtype)
    for _ in tl.static_range(8):
        product = tl.where(z < 8, product * z, product)
        z = tl.where(z < 8, z + 1, z)
    w = 1 / (z * z)
    series = _number(-691 / 360360, x) + w * _number(1 / 156, x)
    series = _number(-1 / 1680, x) + w * (_number(1 / 1188, x) + w * series)
    series = _number(-1 / 360, x) + w * (_number(1 / 1260, x) + w * series)
    series = (_number(1 / 12, x) + w * series) / z
    result = (z - 0.5) * (tl.log(z) - 1) - tl.log(product) + _number(0.4189385332046727, x) + series
    # Euler's reflection: gamma(-x) gamma(x) = -pi / (x sin(pi x)).
    sine = tl.abs(_fallback_sinpi(size)) * _number(0.3183098861837907, x)
    result = tl.where(x < 0, 0 - tl.log(sine) - tl.log(size) - result, result)
    result = tl.where((x == 1) | (x == 2), 0.0, result)
    return tl.where(size == float("inf"), size, result)


@triton.jit
def _bessel_near(x: tl.tensor) -> tuple[tl.tensor, ...]:
    """J0, J1 and Y0 for x from 0 to 25, from the ratios J(n) / J(n - 1), downward from n = 64."""
    order = _number(64, x)
    sign = _number(1, x)
    ratio = tl.zeros_like(x)
    evens = tl.zeros_like(x)  # the sum of J(2k) / J0
    neumann = tl.zeros_like(x)  # the sum of (-1)^k J(2k) / (k J0)
    for _ in range(32):
        upper = _bessel_ratio(x, order, ratio)
        ratio = _bessel_ratio(x, order - 1, upper)
        evens = upper * ratio * (1 + evens)
        neumann = upper * ratio * (2 * sign / order + neumann)
        order -= 2
        sign *= -1.0
    j0 = 1 / (1 + 2 * evens)
    logarithm = tl.log(x) - _number(0.11593151565841245, x)  # log(x / 2) + Euler's constant
    return j0, j0 * ratio, _number(0.6366197723675814, x) * j0 * (logarithm - 2 * neumann)


@triton.jit
def _bessel_ratio(x: tl.tensor, order: tl.tensor, above: tl.tensor) -> tl.tensor:
    divisor = 2 * order - x * above
    # At a root of J(n - 1), any tiny divisor will do: it cancels in the next ratio.
    return x / tl.where(divisor == 0, 1e-18, divisor)


@triton.jit
def _bessel_far(x: tl.tensor, ORDER: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Hankel's expansion, for x from 25 on: J0 and Y0 for order 0, and -Y1 and J1 for order 1."""
    term = tl.full(x.shape, 1, x.dtype)
    p = term
    q = tl.zeros_like(x)
    for k in tl.static_range(1, 17, 2):
        term *= _number((4 * ORDER - (2 * k - 1) * (2 * k - 1)) / (8 * k), x) / x
        q += term
        term *= _number(((2 * k + 1) * (2 * k + 1) - 4 * ORDER) / (8 * k + 8), x) / x
        p += term
    plus = tl.sin(x) + tl.cos(x)
    minus = tl.sin(x) - tl.cos(x)
    scale = _number(0.5641895835477563, x) / tl.sqrt(x)
    first = tl.where(x == float("inf"), 0.0, scale * (p * plus - q * minus))
    second = tl.where(x == float("inf"), 0.0, scale * (p * minus + q * plus))
    return first, second


@triton.jit
def _fallback_j0(x: tl.tensor) -> tl.tensor:
    size = tl.abs(_real(x))
    near, _j1, _y0 = _bessel_near(size)
    far, _far_y0 = _bessel_far(size, 0)
    return tl.where(size < 25, near, far)


@triton.jit
def _fallback_j1(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    size = tl.abs(x)
    _j0, near, _y0 = _bessel_near(size)
    _far_y1, far = _bessel_far(size, 1)
    return _with_sign_of(tl.where(size < 25, near, far), x)


@triton.jit
def _fallback_y0(x: tl.tensor) -> tl.tensor:
    x = _real(x)
    _j0, _j1, near = _bessel_near(x)
    _far_j0, far = _bessel_far(x, 0)
    return tl.where(x < 25, near, far)
