"""Preconditioned conjugate gradients on

    ½‖observed(target − ABᵀ)‖² + alpha/2·(‖A‖² + ‖B‖²) + ridge/2·‖ABᵀ‖².

Over A and B wide enough, that has the minimum of the nuclear-norm problem. Along a line it is a
quartic, so each line search is exact and loses no digits to differences of objectives.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, load_first, splat, store, store_first, total
from fastsolve.linalg.lapack import multiply, multiply_by_transpose
from fastsolve.linalg.vectors import blend, inner
from fastsolve.solvers.completion.pattern import Pattern, sample, times, transposed_times


class Descent(NamedTuple):
    """Arrays over the factors hold A above B."""

    factors: Floats
    curvature: Floats  # the Hessian's diagonal, less alpha
    pull: Floats  # minus the loss's gradient, at the factors
    slope: Floats  # minus the objective's, one step back
    direction: Floats
    residual: Floats
    linear: Floats  # scratch entries: how the fit changes along the direction
    quadratic: Floats
    grams: Floats  # scratch: FᵀF, FᵀD and DᵀD, for each factor F and its direction D
    ridge: float


@jit("step")
def _least_of_quartic(rate: float, second: float, third: float, fourth: float) -> float:
    """A t > 0 where the derivative −rate + second·t + third·t² + fourth·t³ turns positive."""
    low, high = 0.0, min(rate / second, 1.0) if second > 0.0 else 1.0
    while ((fourth * high + third) * high + second) * high < rate and high < 1e30:
        low, high = high, 2.0 * high
    for _ in range(20):
        t = 0.5 * (low + high)
        low, high = (t, high) if ((fourth * t + third) * t + second) * t < rate else (low, t)
    return high


@jit("step")
def _turn(work: Descent, alpha: float, energy: float) -> tuple[float, float]:
    """Choose the direction, by Polak and Ribière's rule; return the new energy and descent rate."""
    now = overlap = splat(0.0)
    for i in range(0, work.factors.size, LANES):
        slope = load(work.pull, i) - alpha * load(work.factors, i)
        scaled = slope / (load(work.curvature, i) + (alpha + 1e-300))
        now, overlap = now + slope * scaled, overlap + load(work.slope, i) * scaled
        store(work.slope, i, slope)
        store(work.pull, i, scaled)
    kept = max(total(now - overlap) / energy, 0.0) if energy > 0.0 else 0.0
    blend(1.0, work.pull, kept, work.direction, work.direction)
    return total(now), inner(work.slope, work.direction)


@jit("step")
def _add_ridge_pull(
    factor: Floats, other: Floats, ridge: float, gram: Floats, pull: Floats
) -> None:
    """pull −= ridge·factor·otherᵀother."""
    width = int(math.sqrt(gram.size))
    multiply(other, True, width, other.size // width, width, other, gram)
    blend(-ridge, gram, 0.0, gram, gram)
    multiply_by_transpose(factor, gram, factor.size // width, width, width, 1.0, pull)


@jit("step")
def _ridge_terms(work: Descent, split: int, width: int) -> tuple[float, float, float]:
    """The ridge's share of the sums in `_line_search`, as traces of products of Gram matrices."""
    for side, (start, stop) in enumerate(((0, split), (split, work.factors.size))):
        factor, way, rows = (
            work.factors[start:stop],
            work.direction[start:stop],
            (stop - start) // width,
        )
        multiply(factor, True, width, rows, width, factor, work.grams[3 * side])
        multiply(factor, True, width, rows, width, way, work.grams[3 * side + 1])
        multiply(way, True, width, rows, width, way, work.grams[3 * side + 2])
    g, crossed = work.grams, 0.0
    for k in range(width * width):
        crossed += g[1, k] * (g[4, k] + g[4, k % width * width + k // width])
    second = inner(g[2], g[3]) + inner(g[0], g[5]) + 2.0 * crossed
    third = inner(g[2], g[4]) + inner(g[1], g[5])
    return work.ridge * second, work.ridge * third, work.ridge * inner(g[2], g[5])


@jit("step")
def _line_search(
    work: Descent, alpha: float, rate: float, extra: tuple[float, float, float]
) -> float:
    second = third = fourth = splat(0.0)
    size = work.residual.size
    for e in range(0, size, LANES):
        linear, quadratic = (
            load_first(work.linear, e, size - e),
            load_first(work.quadratic, e, size - e),
        )
        second += linear * linear - 2.0 * load_first(work.residual, e, size - e) * quadratic
        third, fourth = third + linear * quadratic, fourth + quadratic * quadratic
    bend = total(second) + extra[0] + alpha * inner(work.direction, work.direction)
    t = _least_of_quartic(
        rate, bend, 3.0 * (total(third) + extra[1]), 2.0 * (total(fourth) + extra[2])
    )
    for e in range(0, size, LANES):
        change = load_first(work.linear, e, size - e) + t * load_first(work.quadratic, e, size - e)
        store_first(work.residual, e, size - e, load_first(work.residual, e, size - e) - t * change)
    return t


@jit("entry")
def descend(
    pattern: Pattern, work: Descent, alpha: float, energy: float, enough: float, count: int
) -> tuple[float, int]:
    """Take up to `count` steps, until the squared scaled slope is down to `enough`.

    Return that energy and the steps taken. Pass the energy back to go on, or 0 to start afresh.
    """
    width = work.factors.size // (pattern.n_rows + pattern.n_columns)
    split = width * pattern.n_rows
    left, right = work.factors[:split], work.factors[split:]
    left_way, right_way = work.direction[:split], work.direction[split:]
    for step in range(count):
        if energy > 0.0:
            times(pattern, work.residual, right, work.pull[:split])
            transposed_times(pattern, work.residual, left, work.pull[split:])
            if work.ridge:
                _add_ridge_pull(left, right, work.ridge, work.grams[0], work.pull[:split])
                _add_ridge_pull(right, left, work.ridge, work.grams[0], work.pull[split:])
        energy, rate = _turn(work, alpha, energy)
        if not 0.0 < rate < math.inf:
            return 0.0, step + 1
        sample(pattern, left_way, right, 0.0, work.linear)
        sample(pattern, left, right_way, 1.0, work.linear)
        sample(pattern, left_way, right_way, 0.0, work.quadratic)
        extra = _ridge_terms(work, split, width) if work.ridge else (0.0, 0.0, 0.0)
        blend(
            1.0, work.factors, _line_search(work, alpha, rate, extra), work.direction, work.factors
        )
        if energy <= enough:
            return energy, step + 1
    return energy, count
