"""Preconditioned nonlinear conjugate gradients (Polak and Ribière, 1969) on

    ½‖observed(target − ABᵀ)‖² + alpha/2·(‖A‖² + ‖B‖²) + ridge/2·‖ABᵀ‖².

Over A and B wide enough, that has the minimum of the nuclear-norm problem (Srebro, Rennie and
Jaakkola, 2005). Along a line it is a quartic, so each line search is exact and loses no digits to
differences of objectives.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, load_first, splat, store, store_first, total
from fastsolve.linalg.lapack import multiply, multiply_by_transpose
from fastsolve.linalg.vectors import blend, inner
from fastsolve.solvers.completion.pattern import Pattern, sample, times, transposed_times

_BISECTIONS = 20  # which find a step's length to six digits


class Descent(NamedTuple):
    """The first five arrays hold A above B, in rows of whole lanes. The next three hold entries."""

    factors: Floats
    curvature: Floats  # the Hessian's diagonal, less alpha
    downhill: Floats  # the negative gradient of all but the alpha term; used up by each step
    last_downhill: Floats  # the whole objective's negative gradient, where the last step started
    direction: Floats
    residual: Floats
    linear: Floats  # A step t along the direction changes the fit by t·linear + t²·quadratic.
    quadratic: Floats
    left_grams: Floats  # room for `_ridge_terms`: three Gram matrices, each as a row
    right_grams: Floats
    ridge: float


@jit("step")
def _minimise_quartic(rate: float, second: float, third: float, fourth: float) -> float:
    """A t > 0 where the derivative −rate + second·t + third·t² + fourth·t³ turns positive."""
    low = 0.0
    high = min(rate / second, 1.0) if second > 0.0 else 1.0
    while ((fourth * high + third) * high + second) * high < rate and high < 1e30:
        low = high
        high *= 2.0
    for _ in range(_BISECTIONS):
        t = 0.5 * (low + high)
        if ((fourth * t + third) * t + second) * t < rate:
            low = t
        else:
            high = t
    return high


@jit("step")
def _update_direction(work: Descent, alpha: float, last_square: float) -> tuple[float, float]:
    """Return the gradient's preconditioned square, and the rate of descent along the direction."""
    square = overlap = splat(0.0)
    for i in range(0, work.factors.size, LANES):
        downhill = load(work.downhill, i) - alpha * load(work.factors, i)
        preconditioned = downhill / (load(work.curvature, i) + (alpha + 1e-300))
        square += downhill * preconditioned
        overlap += load(work.last_downhill, i) * preconditioned
        store(work.last_downhill, i, downhill)
        store(work.downhill, i, preconditioned)
    beta = max(total(square - overlap) / last_square, 0.0) if last_square > 0.0 else 0.0
    blend(1.0, work.downhill, beta, work.direction, work.direction)
    return total(square), inner(work.last_downhill, work.direction)


@jit("step")
def _subtract_ridge_gradient(
    work: Descent, factor: Floats, other: Floats, width: int, downhill: Floats
) -> None:
    """downhill −= ridge·factor·otherᵀother."""
    gram = work.left_grams[0]
    multiply(other, True, width, other.size // width, width, other, gram)
    blend(-work.ridge, gram, 0.0, gram, gram)
    multiply_by_transpose(factor, gram, factor.size // width, width, width, 1.0, downhill)


@jit("step")
def _fill_grams(factor: Floats, direction: Floats, width: int, grams: Floats) -> None:
    """FᵀF, FᵀD and DᵀD, for a factor F and its direction D."""
    rows = factor.size // width
    multiply(factor, True, width, rows, width, factor, grams[0])
    multiply(factor, True, width, rows, width, direction, grams[1])
    multiply(direction, True, width, rows, width, direction, grams[2])


@jit("step")
def _ridge_terms(work: Descent, split: int, width: int) -> tuple[float, float, float]:
    """The ridge's share of the sums in `_line_search`, as traces of products of Gram matrices.

    With D and E for the directions of A and B, `ad` is AᵀD, and so on.
    """
    aa, ad, dd = work.left_grams[0], work.left_grams[1], work.left_grams[2]
    bb, be, ee = work.right_grams[0], work.right_grams[1], work.right_grams[2]
    _fill_grams(work.factors[:split], work.direction[:split], width, work.left_grams)
    _fill_grams(work.factors[split:], work.direction[split:], width, work.right_grams)
    crossed = 0.0
    for k in range(width * width):
        mirrored = k % width * width + k // width
        crossed += ad[k] * (be[k] + be[mirrored])
    second = inner(dd, bb) + inner(aa, ee) + 2.0 * crossed
    third = inner(dd, be) + inner(ad, ee)
    return work.ridge * second, work.ridge * third, work.ridge * inner(dd, ee)


@jit("step")
def _line_search(
    work: Descent, alpha: float, rate: float, ridge_terms: tuple[float, float, float]
) -> float:
    """Return the best length for the step, and update the residual for it."""
    second = third = fourth = splat(0.0)
    size = work.residual.size
    for e in range(0, size, LANES):
        linear = load_first(work.linear, e, size - e)
        quadratic = load_first(work.quadratic, e, size - e)
        second += linear * linear - 2.0 * load_first(work.residual, e, size - e) * quadratic
        third += linear * quadratic
        fourth += quadratic * quadratic
    ridge_second, ridge_third, ridge_fourth = ridge_terms
    curvature = total(second) + ridge_second + alpha * inner(work.direction, work.direction)
    t = _minimise_quartic(
        rate, curvature, 3.0 * (total(third) + ridge_third), 2.0 * (total(fourth) + ridge_fourth)
    )
    for e in range(0, size, LANES):
        change = load_first(work.linear, e, size - e) + t * load_first(work.quadratic, e, size - e)
        store_first(work.residual, e, size - e, load_first(work.residual, e, size - e) - t * change)
    return t


@jit("entry")
def descend(
    pattern: Pattern, work: Descent, alpha: float, square: float, enough: float, count: int
) -> tuple[float, int]:
    """Take up to `count` steps, until the gradient's preconditioned square is down to `enough`.

    Return that square and the steps taken. Pass the square back to go on. To start afresh, pass 0
    and supply `work.downhill`.
    """
    width = work.factors.size // (pattern.n_rows + pattern.n_columns)
    split = width * pattern.n_rows
    left = work.factors[:split]
    right = work.factors[split:]
    left_direction = work.direction[:split]
    right_direction = work.direction[split:]
    for step in range(count):
        if square > 0.0:
            times(pattern, work.residual, right, work.downhill[:split])
            transposed_times(pattern, work.residual, left, work.downhill[split:])
            if work.ridge:
                _subtract_ridge_gradient(work, left, right, width, work.downhill[:split])
                _subtract_ridge_gradient(work, right, left, width, work.downhill[split:])
        square, rate = _update_direction(work, alpha, square)
        if not 0.0 < rate < math.inf:
            return 0.0, step + 1
        sample(pattern, left_direction, right, 0.0, work.linear)
        sample(pattern, left, right_direction, 1.0, work.linear)
        sample(pattern, left_direction, right_direction, 0.0, work.quadratic)
        ridge_terms = _ridge_terms(work, split, width) if work.ridge else (0.0, 0.0, 0.0)
        length = _line_search(work, alpha, rate, ridge_terms)
        blend(1.0, work.factors, length, work.direction, work.factors)
        if square <= enough:
            return square, step + 1
    return square, count
