"""Basis pursuit and the L1-ball form, as points on the LASSO path.

The path is piecewise linear. Two solutions on one piece give all of it, and with that the penalty
at which the constraint holds with equality. A certificate then says whether it was the right piece.
Once the support nearly fills the rows, the simplex method finishes basis pursuit sooner.
"""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.linear import adjoint
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING
from fastsolve.linalg.vectors import blend, inner, length, magnitudes, zeros
from fastsolve.solvers.pursuit.certificate import (
    EXACT,
    L1_BOUND,
    SIMPLEX_PIVOTS,
    Candidate,
    Task,
    certify,
    column_length,
    find_residual,
)
from fastsolve.solvers.pursuit.simplex import MOST_ROWS, solve_simplex
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import CORRELATION, INVERSE_NORM, Problem
from fastsolve.solvers.regression.engine.solutions import N_ITER, Solutions, expand

_MOST_PIECES = 60
_CROWDED = 0.92  # a support with this share of the rows is likely to fill them
_WIDEST = 0.43  # a pair this far apart is solved in turn, rather than both in each round


@jit("step")
def _penalty_for_residual(start: Floats, slope: Floats, sigma: float) -> float:
    """The greater root of ‖start + alpha·slope‖ = sigma, or 0."""
    square, cross = inner(slope, slope), inner(start, slope)
    shift = cross / square
    room = (sigma * sigma - inner(start, start)) / square + shift * shift
    return max(math.sqrt(room) - shift, 0.0) if room > 0.0 and square > 0.0 and sigma > 0.0 else 0.0


@jit("step")
def _drop_below(problem: Problem, noise: float, x: Floats) -> None:
    """Zero the coefficients that add less than `noise` to the length of Ax."""
    for j in range(x.size):
        if x[j] != 0.0 and abs(x[j]) * column_length(problem, j) < noise:
            x[j] = 0.0


@jit("allocating")
def _vertex(task: Task, coef: Floats) -> tuple[Candidate, int]:
    """Basis pursuit by the simplex method, from the LASSO solution `coef`; and its pivots."""
    design, p = task.problem.design, coef.size
    ranks, x, dual = zeros(p), np.zeros(p), np.empty(task.y.size)
    find_residual(design, task.y, coef, dual)
    adjoint(design, dual, 1, ranks[:p])
    for j in range(p):
        ranks[j] = abs(ranks[j]) * (2.0 if coef[j] != 0.0 else 1.0) + 1e-300
    pivots = solve_simplex(design, task.y, ranks, x, dual, task.max_iter, task.stop)
    _drop_below(task.problem, 100.0 * RESIDUAL_ROUNDING * length(task.y), x)
    return certify(task, x, 0.0, dual), pivots


@jit("allocating")
def _candidate(task: Task, alphas: Floats, pair: Solutions) -> Candidate:
    """The point of the pair's piece that meets the constraint, or comes nearest."""
    problem, y, constraint = task.problem, task.y, task.constraint
    p, width, noise = problem.design.n_columns, alphas[0] - alphas[1], RESIDUAL_ROUNDING * length(y)
    x, way, residual, slope = np.zeros(p), np.zeros(p), np.empty(y.size), np.empty(y.size)
    expand(pair, 0, way)
    expand(pair, 1, x)
    find_residual(problem.design, y, way, slope)
    find_residual(problem.design, y, x, residual)
    size = magnitudes(x)[0]
    growth = size - magnitudes(way)[0]
    blend(1.0, way, -1.0, x, way)
    blend(1.0, slope, -1.0, residual, slope)
    last = alphas[1] / width  # from here on, penalties are in units of the pair's width
    if constraint.kind == L1_BOUND:
        place = max(last - (constraint.level - size) / growth, 0.0) if growth > 0.0 else 0.0
    else:
        blend(1.0, residual, -last, slope, residual)
        place = _penalty_for_residual(residual, slope, max(constraint.level - noise, 0.0))
    blend(1.0, x, place - last, way, x)
    if place == 0.0:
        _drop_below(problem, noise, x)  # these were proportional to the penalty
    if constraint.kind == L1_BOUND and magnitudes(x)[0] > constraint.level:
        blend(constraint.level / magnitudes(x)[0], x, 0.0, x, x)
    return certify(task, x, place * width, slope)


@jit("step")
def penalty_range(problem: Problem, y: Floats) -> tuple[float, float]:
    """The penalty that is lost in rounding for every column, and the one that zeroes them all."""
    top, shortest = 0.0, math.inf
    for j in range(problem.design.n_columns):
        if problem.table[INVERSE_NORM, j] > 0.0:
            norm = 1.0 / problem.table[INVERSE_NORM, j]
            top, shortest = max(top, abs(problem.table[CORRELATION, j]) * norm), min(shortest, norm)
    if top == 0.0:
        return 1.0, 1.0
    return min(RESIDUAL_ROUNDING * shortest * math.sqrt(inner(y, y) / y.size), 1e-3 * top), top


@jit("allocating")
def search_path(task: Task, best: Candidate) -> tuple[Candidate, int, bool]:
    """Return the best candidate, the iterations taken, and whether they ran out."""
    problem, y, constraint, stop = task.problem, task.y, task.constraint, task.stop
    p, bounded, alphas = problem.design.n_columns, constraint.kind == L1_BOUND, np.empty(2)
    floor, high = penalty_range(problem, y)
    alpha = high * (0.2 if bounded else max(0.5 * constraint.level / length(y), 2e-3))
    may_pivot = constraint.level == 0.0 and y.size < min(p, MOST_ROWS)
    most = int(_CROWDED * y.size) if may_pivot else p
    low, spread, init = 0.0, 1.0 + _WIDEST, y[:0]
    iterations = passes = spent = 0
    for piece in range(_MOST_PIECES):
        alphas[0], alphas[1] = alpha * spread, alpha / spread
        pair = solve_path(Problem(*problem[:-1], most), alphas, init, 1e-12, task.max_iter, stop)
        if stop_requested(stop):
            break
        spent = int(pair.report[0, N_ITER] + pair.report[1, N_ITER])
        iterations, reached = iterations + spent, np.zeros(p)
        expand(pair, 1, reached)
        if pair.starts[2] - pair.starts[1] > most:
            found, pivots = _vertex(task, reached)
            most, iterations = p, iterations + pivots
            if found.error <= min(constraint.tol, 1e-8):
                task.counts[SIMPLEX_PIVOTS] += pivots
                return found, iterations, False
            continue
        found = _candidate(task, alphas, pair)
        if piece == 0 or found.error <= best.error or found.hopeless:
            best = found
        # A vertex is as exact as it gets, and so is a point that a further piece did not better.
        passes += (best.error <= constraint.tol) * (
            4 if found.error > best.error or (found.alpha == 0.0 and found.error < 1e-8) else 1
        )
        if (
            found.hopeless
            or best.error <= min(constraint.tol, EXACT)
            or passes > 3
            or spent >= task.max_iter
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
    return best, iterations, spent >= task.max_iter
