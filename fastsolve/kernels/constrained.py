"""Basis pursuit and the L1-ball form, as points on the LASSO path.

The path is piecewise linear. Two solutions on one piece give all of it, and with that the penalty
at which the constraint holds with equality. A certificate then says whether it was the right piece.
Once the support nearly fills the rows, the simplex method finishes basis pursuit sooner.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.kernels.design import Design
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lasso.path import solve_path
from fastsolve.kernels.lasso.problem import CORRELATION, INVERSE_NORM, Problem
from fastsolve.kernels.lasso.solutions import N_ITER, Solutions, expand
from fastsolve.kernels.linear import adjoint, forward
from fastsolve.kernels.simplex import MOST_ROWS, solve_simplex
from fastsolve.kernels.stop import stop_requested
from fastsolve.kernels.vectors import blend, inner, magnitudes, zeros

RESIDUAL_BOUND, L1_BOUND = range(2)

_ROUNDING = 1e-14
_EXACT = 1e-10  # a gap this small counts as an exact finish
_MOST_PIECES = 60
_CROWDED = 0.92  # a support with this share of the rows is likely to fill them
_WIDEST = 0.43  # a pair this far apart is solved in turn, rather than both in each round


class Constraint(NamedTuple):
    kind: int
    level: float  # sigma, or the radius
    tol: float


class Candidate(NamedTuple):
    """The point of one piece that meets the constraint, or comes nearest."""

    coef: Floats
    alpha: float
    objective: float
    gap: float
    residual: float
    error: float  # the tolerance that it meets, in optimality and in feasibility
    hopeless: bool  # it breaks the constraint, and no x has a smaller residual


@jit("step")
def _residual(design: Design, y: Floats, x: Floats, out: Floats) -> None:
    forward(design, x, 1, out)
    blend(1.0, y, -1.0, out, out)


@jit("step")
def _largest_force(problem: Problem, gradient: Floats, noise: float) -> float:
    """The greatest |gradient|, less the rounding error of a product with a vector this long."""
    top, scale = 0.0, noise * math.sqrt(problem.design.n_rows)
    for j in range(gradient.size):
        if problem.table[INVERSE_NORM, j] > 0.0:
            top = max(top, abs(gradient[j]) - scale / problem.table[INVERSE_NORM, j])
    return top


@jit("step")
def _penalty_for_residual(start: Floats, slope: Floats, sigma: float) -> float:
    """The greater root of ‖start + alpha·slope‖ = sigma, or 0."""
    square, cross = inner(slope, slope), inner(start, slope)
    shift = cross / square
    room = (sigma * sigma - inner(start, start)) / square + shift * shift
    return max(math.sqrt(room) - shift, 0.0) if room > 0.0 and square > 0.0 and sigma > 0.0 else 0.0


@jit("allocating")
def _judge(
    problem: Problem,
    y: Floats,
    constraint: Constraint,
    x: Floats,
    alpha: float,
    rows: Floats,
    gradient: Floats,
) -> Candidate:
    """Certify `x`. The first of `rows` is the residual's slope along the piece."""
    residual, level, scale = rows[1], constraint.level, math.sqrt(inner(y, y))
    _residual(problem.design, y, x, residual)
    adjoint(problem.design, residual, 1, gradient)
    size, norm = magnitudes(x)[0], math.sqrt(inner(residual, residual))
    force = _largest_force(problem, gradient, _ROUNDING * scale)
    flat = _largest_force(problem, gradient, _ROUNDING * scale + _EXACT * norm) == 0.0
    if constraint.kind == L1_BOUND:
        gap = min(max(2.0 * (level * force * (not flat) - inner(gradient, x)), 0.0), norm * norm)
        floor = _ROUNDING * scale * (norm + 1e4 * _ROUNDING * scale)
        error = max(gap - floor, 0.0) / (norm * norm + 1e-300)
        return Candidate(x, alpha, norm * norm, gap, norm, error, False)
    lower = 0.0
    for k in range(1 - flat, -1, -1):  # near sigma = 0 the residual is only rounding error
        dual = rows[k]
        if k == 0:
            adjoint(problem.design, dual, 1, gradient)
        reward = inner(dual, y) - level * math.sqrt(inner(dual, dual))
        if magnitudes(gradient)[1] > 0.0:
            lower = max(lower, reward / magnitudes(gradient)[1])
    gap, excess = max(size - lower, 0.0), max(norm - max(level, _ROUNDING * scale), 0.0) / scale
    excess += level > 0.0 and excess > 0.0  # only an equality has a tolerance
    error = max(gap / (size + 1e-300), excess)
    return Candidate(x, alpha, size, gap, norm, error, flat and excess > constraint.tol)


@jit("step")
def _drop_below(problem: Problem, noise: float, x: Floats) -> None:
    """Zero the coefficients that add less than `noise` to the length of Ax."""
    for j in range(x.size):
        if abs(x[j]) < noise / math.sqrt(problem.design.n_rows) * problem.table[INVERSE_NORM, j]:
            x[j] = 0.0


@jit("allocating")
def _vertex(
    problem: Problem, y: Floats, constraint: Constraint, coef: Floats, max_iter: int, stop: StopFlag
) -> tuple[Candidate, int]:
    """Basis pursuit by the simplex method, from the LASSO solution `coef`; and its pivots."""
    p, rows = coef.size, zeros(2 * y.size)[: 2 * y.size].reshape((2, y.size))
    ranks, x = zeros(p), zeros(p)[:p]
    _residual(problem.design, y, coef, rows[1])
    adjoint(problem.design, rows[1], 1, ranks[:p])
    for j in range(p):
        ranks[j] = abs(ranks[j]) * (2.0 if coef[j] != 0.0 else 1.0) + 1e-300
    pivots = solve_simplex(problem.design, y, ranks, x, rows[0], max_iter, stop)
    _drop_below(problem, 100.0 * _ROUNDING * math.sqrt(inner(y, y)), x)
    return _judge(problem, y, constraint, x, 0.0, rows, ranks[:p]), pivots


@jit("allocating")
def _candidate(
    problem: Problem, y: Floats, constraint: Constraint, alphas: Floats, pair: Solutions
) -> Candidate:
    n, p, width = y.size, problem.design.n_columns, alphas[0] - alphas[1]
    coefs, rows = zeros(2 * p)[: 2 * p].reshape((2, p)), np.empty((2, n))
    for k in range(2):
        expand(pair, k, coefs[k])
        _residual(problem.design, y, coefs[k], rows[k])
    x, scale = coefs[1], math.sqrt(inner(y, y))
    size = magnitudes(x)[0]
    growth = size - magnitudes(coefs[0])[0]
    blend(1.0, coefs[0], -1.0, x, coefs[0])
    blend(1.0, rows[0], -1.0, rows[1], rows[0])
    last = alphas[1] / width  # from here on, penalties are in units of the pair's width
    if constraint.kind == L1_BOUND:
        place = max(last - (constraint.level - size) / growth, 0.0) if growth > 0.0 else 0.0
    else:
        blend(1.0, rows[1], -last, rows[0], rows[1])
        place = _penalty_for_residual(
            rows[1], rows[0], max(constraint.level - _ROUNDING * scale, 0.0)
        )
    blend(1.0, x, place - last, coefs[0], x)
    if place == 0.0:
        _drop_below(problem, _ROUNDING * scale, x)  # these were proportional to the penalty
    if constraint.kind == L1_BOUND and magnitudes(x)[0] > constraint.level:
        blend(constraint.level / magnitudes(x)[0], x, 0.0, x, x)
    return _judge(problem, y, constraint, x, place * width, rows, coefs[0])


@jit("step")
def _penalty_range(problem: Problem, y: Floats) -> tuple[float, float]:
    """The penalty that is lost in rounding for every column, and the one that zeroes them all."""
    top, shortest = 0.0, math.inf
    for j in range(problem.design.n_columns):
        if problem.table[INVERSE_NORM, j] > 0.0:
            norm = 1.0 / problem.table[INVERSE_NORM, j]
            top, shortest = max(top, abs(problem.table[CORRELATION, j]) * norm), min(shortest, norm)
    if top == 0.0:
        return 1.0, 1.0
    return min(_ROUNDING * shortest * math.sqrt(inner(y, y) / y.size), 1e-3 * top), top


@jit("entry")
def solve_constrained(
    problem: Problem, y: Floats, constraint: Constraint, max_iter: int, stop: StopFlag
) -> tuple[Candidate, int]:
    """The best candidate, and the engine's iterations. `problem` is a LASSO with no intercept."""
    scale, alphas, bounded = math.sqrt(inner(y, y)), np.empty(2), constraint.kind == L1_BOUND
    objective, zero = scale * scale if bounded else 0.0, np.zeros(problem.design.n_columns)
    best = Candidate(zero, 0.0, objective, 0.0, scale, 0.0, False)
    if scale == 0.0 or (constraint.level == 0.0 if bounded else constraint.level >= scale):
        return best, 0
    best = Candidate(zero, 0.0, objective, 0.0, scale, math.inf, False)
    floor, high = _penalty_range(problem, y)
    alpha = high * (0.2 if bounded else max(0.5 * constraint.level / scale, 2e-3))
    may_pivot = constraint.level == 0.0 and y.size < min(zero.size, MOST_ROWS)
    most = int(_CROWDED * y.size) if may_pivot else zero.size
    low, spread, init, iterations, passes = 0.0, 1.0 + _WIDEST, zero[:0], 0, 0
    for _ in range(_MOST_PIECES):
        alphas[0], alphas[1] = alpha * spread, alpha / spread
        pair = solve_path(Problem(*problem[:-1], most), alphas, init, 1e-12, max_iter, stop)
        if stop_requested(stop):
            break
        spent = int(pair.report[0, N_ITER] + pair.report[1, N_ITER])
        iterations, reached = iterations + spent, np.zeros(zero.size)
        expand(pair, 1, reached)
        if pair.starts[2] - pair.starts[1] > most:
            found, pivots = _vertex(problem, y, constraint, reached, max_iter, stop)
            most, iterations = zero.size, iterations + pivots
            if found.error <= min(constraint.tol, 1e-8):
                return found, iterations
            continue
        found = _candidate(problem, y, constraint, alphas, pair)
        hopeless = found.hopeless
        best = found if best.error == math.inf or found.error <= best.error or hopeless else best
        # A vertex is as exact as it gets, and so is a point that a further piece did not better.
        passes += (best.error <= constraint.tol) * (
            4 if found.error > best.error or (found.alpha == 0.0 and found.error < 1e-8) else 1
        )
        if (
            hopeless
            or best.error <= min(constraint.tol, _EXACT)
            or passes > 3
            or spent >= max_iter
            or alpha <= floor
        ):
            break
        low, high = (alphas[0], high) if found.alpha > alphas[0] else (low, high)
        high = alphas[1] if found.alpha < alphas[1] else high
        ahead = max(found.alpha, (0.1 if bounded else 0.01) * alpha, floor)
        if not low <= ahead <= high:
            ahead = math.sqrt(max(low, floor) * high)
        # The next pair is about as wide as its centre is uncertain.
        spread, alpha = 1.0 + min(_WIDEST, max(0.1 * abs(math.log(ahead / alpha)), 1e-7)), ahead
        init = reached
    return best, iterations
