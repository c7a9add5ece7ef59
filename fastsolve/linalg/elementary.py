"""The exponential and the logistic loss, eight values at a time."""

import math

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import Lanes, low_bits_as_exponent, polynomial, splat, where_positive

_LOWEST = -230.0  # exp stops falling at about 1e-100, so that products of a few never underflow
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding this leaves a biased exponent in the last bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2.0 / k for k in range(33, 0, -2))


@jit("inline")
def exp_negative(x: Lanes) -> Lanes:
    """exp(x) for x ≤ 0."""
    x = max(x, _LOWEST)
    rounded = x * (1.0 / math.log(2.0)) + _ROUNDER
    power = rounded - _ROUNDER
    rest = x - power * _LN2_HIGH - power * _LN2_LOW
    return polynomial(_EXP_SERIES, rest) * low_bits_as_exponent(rounded)


@jit("inline")
def _log1p(x: Lanes) -> Lanes:
    """log(1 + x) = 2·atanh(x/(2 + x)), for x from 0 to 1."""
    ratio = x / (2.0 + x)
    return polynomial(_ATANH_SERIES, ratio * ratio) * ratio


@jit("inline")
def log_loss(margin: Lanes) -> tuple[Lanes, Lanes]:
    """log(1 + exp(−margin)), and the probability given to the wrong label."""
    odds = exp_negative(0.0 - abs(margin))
    wrong = where_positive(margin, odds, splat(1.0)) / (1.0 + odds)
    return _log1p(odds) + max(0.0 - margin, 0.0), wrong
