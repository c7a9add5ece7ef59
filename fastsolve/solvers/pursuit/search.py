"""Find a constrained form's solution as a point on the LASSO path.

The path is piecewise linear (Osborne, Presnell and Turlach, 2000). The solutions at a pair of
penalties on one piece give all of that piece, and with it the penalty at which the constraint holds
with equality. A certificate says whether it was the right piece. If not, the next pair is centred
on that penalty. Once the support nearly fills the rows, the simplex method finishes sooner.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, TINY
from fastsolve.linalg.vectors import blend, inner, length, magnitudes, zeros
from fastsolve.solvers.pursuit.certificate import (
    EXACT,
    L1_BOUND,
    Candidate,
    Task,
    certify,
    find_correlations,
    find_residual,
)
from fastsolve.solvers.pursuit.lasso import (
    LASSO_PATH,
    SIMPLEX,
    LassoFit,
    Problem,
    column_length,
    penalty_range,
    solve_lasso,
)
from fastsolve.solvers.pursuit.simplex import MOST_ROWS, solve_simplex

# These were tuned on the benchmark workloads.
_MOST_PIECES = 60
_MOST_CERTIFIED_PIECES = 4  # pieces that meet `tol`, after which the hunt for an exact one ends
_CROWDED = 0.92  # a support with this share of the rows is likely to fill them
_SUPPORT_BONUS = 2.0  # by which a column in the support is preferred for the first simplex basis
# The first centre, as a share of the penalty that zeroes every column.
_FIRST_SHARE_IN_BALL = 0.2
_FIRST_SHARE_PER_SIGMA = 0.5  # times sigma/‖y‖
_LEAST_FIRST_SHARE = 2e-3
# A centre is at least this share of the one before.
_DEEPEST_STEP_IN_BALL = 0.1
_DEEPEST_STEP = 0.01
# A pair lies a factor of 1 + width to either side of its centre.
_WIDEST = 0.43  # a pair this far apart is solved in turn, rather than both in each round
_NARROWEST = 1e-7
_WIDTH_PER_MOVE = 0.1  # times the logarithm of the centre's last move

_PAIR_TOL = 1e-12  # a pair is extrapolated from, so it is solved almost exactly
_VERTEX_TOL = 1e-8  # a vertex with a smaller error is as exact as rounding allows
_VERTEX_ROUNDING = 100.0 * RESIDUAL_ROUNDING  # of a solve with the basis, relative to ‖y‖


class _Bracket(NamedTuple):
    """The wanted penalty lies from `low` to `high`. The next pair is centre·spread^±1."""

    low: float
    high: float
    centre: float
    spread: float


@jit("step")
def _first_bracket(task: Task, alpha_max: float) -> _Bracket:
    share = _FIRST_SHARE_IN_BALL
    if task.constraint.kind != L1_BOUND:
        share = _FIRST_SHARE_PER_SIGMA * task.constraint.level / length(task.y)
        share = max(share, _LEAST_FIRST_SHARE)
    return _Bracket(low=0.0, high=alpha_max, centre=alpha_max * share, spread=1.0 + _WIDEST)


@jit("step")
def _next_bracket(task: Task, last: _Bracket, estimate: float, alpha_min: float) -> _Bracket:
    """Centre on `estimate`, the penalty that the last pair pointed to, or else bisect."""
    larger = last.centre * last.spread
    smaller = last.centre / last.spread
    low = larger if estimate > larger else last.low
    high = smaller if estimate < smaller else last.high
    deepest = _DEEPEST_STEP_IN_BALL if task.constraint.kind == L1_BOUND else _DEEPEST_STEP
    centre = max(estimate, deepest * last.centre, alpha_min)
    if not low <= centre <= high:
        centre = math.sqrt(max(low, alpha_min) * high)
    # The next pair is about as wide as its centre is uncertain.
    width = _WIDTH_PER_MOVE * abs(math.log(centre / last.centre))
    return _Bracket(low, high, centre, spread=1.0 + min(_WIDEST, max(width, _NARROWEST)))


@jit("step")
def _penalty_for_misfit(start: Floats, slope: Floats, sigma: float) -> float:
    """The greater root of ‖start + alpha·slope‖ = sigma, or 0."""
    square = inner(slope, slope)
    shift = inner(start, slope) / square
    discriminant = (sigma * sigma - inner(start, start)) / square + shift * shift
    if discriminant > 0.0 and square > 0.0 and sigma > 0.0:
        return max(math.sqrt(discriminant) - shift, 0.0)
    return 0.0


@jit("step")
def _drop_below(problem: Problem, noise: float, x: Floats) -> None:
    """Zero the coefficients that add less than `noise` to the length of Ax."""
    for j in range(x.size):
        if x[j] != 0.0 and abs(x[j]) * column_length(problem, j) < noise:
            x[j] = 0.0


@jit("allocating")
def _best_on_piece(task: Task, alphas: Floats, pair: LassoFit) -> tuple[Candidate, float]:
    """The point of the pair's piece that comes nearest to the constraint, and its penalty."""
    level = task.constraint.level
    noise = RESIDUAL_ROUNDING * length(task.y)
    residual = np.empty(task.y.size)
    slope = np.empty(task.y.size)  # of the residual, as the penalty grows
    find_residual(task, pair.coef, residual)
    find_residual(task, pair.first_coef, slope)
    blend(1.0, slope, -1.0, residual, slope)

    # Penalties are in units of the pair's width, so that the slopes are plain differences.
    width = alphas[0] - alphas[1]
    smaller = alphas[1] / width
    if task.constraint.kind == L1_BOUND:
        l1_norm = magnitudes(pair.coef)[0]
        growth = l1_norm - magnitudes(pair.first_coef)[0]
        wanted = max(smaller - (level - l1_norm) / growth, 0.0) if growth > 0.0 else 0.0
    else:
        blend(1.0, residual, -smaller, slope, residual)  # as it would be at a penalty of 0
        wanted = _penalty_for_misfit(residual, slope, max(level - noise, 0.0))

    x = np.empty(pair.coef.size)
    blend(1.0, pair.first_coef, -1.0, pair.coef, x)
    blend(1.0, pair.coef, wanted - smaller, x, x)
    if wanted == 0.0:
        _drop_below(task.problem, noise, x)  # These were proportional to the penalty.
    if task.constraint.kind == L1_BOUND and magnitudes(x)[0] > level:
        blend(level / magnitudes(x)[0], x, 0.0, x, x)
    alpha = wanted * width
    return certify(task, x, alpha, slope), alpha


@jit("allocating")
def _finish_by_simplex(task: Task, coef: Floats) -> tuple[Candidate, int]:
    """Basis pursuit by the simplex method, from the LASSO solution `coef`; and its pivots."""
    effort = task.effort
    residual = np.empty(task.y.size)
    priority = zeros(coef.size)
    find_residual(task, coef, residual)
    find_correlations(task, residual, priority[: coef.size])
    for j in range(coef.size):
        bonus = _SUPPORT_BONUS if coef[j] != 0.0 else 1.0
        priority[j] = bonus * abs(priority[j]) + TINY

    vertex = solve_simplex(task.problem.design, task.y, priority, effort.max_iter, effort.stop)
    counts = effort.counts[0]
    counts["methods"] |= SIMPLEX
    counts["passes"] += vertex.passes
    counts["factor_updates"] += 2 * vertex.pivots  # One column enters, and another leaves.
    _drop_below(task.problem, _VERTEX_ROUNDING * length(task.y), vertex.coef)
    return certify(task, vertex.coef, 0.0, vertex.dual), vertex.pivots


@jit("step")
def _support_for_simplex(task: Task) -> int:
    """The size of support beyond which the simplex method takes over; p if it never does."""
    n = task.y.size
    p = task.problem.design.n_columns
    is_linear_programme = task.constraint.level == 0.0
    return int(_CROWDED * n) if is_linear_programme and n < min(p, MOST_ROWS) else p


@jit("allocating")
def search_path(task: Task, best: Candidate) -> tuple[Candidate, int, bool]:
    """Return the best candidate, the iterations taken, and whether they ran out."""
    effort = task.effort
    tol = task.constraint.tol
    effort.counts[0]["methods"] |= LASSO_PATH
    alpha_min, alpha_max = penalty_range(task.problem, task.y)
    bracket = _first_bracket(task, alpha_max)
    most_nonzeros = _support_for_simplex(task)
    alphas = np.empty(2)
    init = np.empty(0)
    n_iter = n_certified = 0
    ran_out = False
    for piece in range(_MOST_PIECES):
        alphas[0] = bracket.centre * bracket.spread
        alphas[1] = bracket.centre / bracket.spread
        pair = solve_lasso(task.problem, effort, alphas, init, _PAIR_TOL, most_nonzeros)
        if stop_requested(effort.stop):
            break
        n_iter += pair.n_iter
        ran_out = pair.n_iter >= effort.max_iter

        if pair.n_nonzeros > most_nonzeros:
            found, pivots = _finish_by_simplex(task, pair.coef)
            n_iter += pivots
            if found.error <= min(tol, _VERTEX_TOL):
                effort.counts[0]["finisher"] = SIMPLEX
                return found, n_iter, False
            most_nonzeros = pair.coef.size  # Solve this pair again, and stay on the path.
            continue

        found, alpha = _best_on_piece(task, alphas, pair)
        if piece == 0 or found.error <= best.error or found.none_feasible:
            best = found
        if found.none_feasible or ran_out or bracket.centre <= alpha_min:
            break
        if best.error <= tol:
            n_certified += 1
            is_exact = best.error <= EXACT or (alpha == 0.0 and found.error < _VERTEX_TOL)
            if is_exact or found.error > best.error or n_certified == _MOST_CERTIFIED_PIECES:
                break
        bracket = _next_bracket(task, bracket, alpha, alpha_min)
        init = pair.coef
    return best, n_iter, ran_out
