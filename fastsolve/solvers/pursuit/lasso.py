"""All that the constrained forms ask of the LASSO engine, and the count of their work.

The LASSO here has no intercept: it minimises ‖y − Ax‖²/2n + alpha·‖x‖₁.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, load_first, splat, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.balancing import count_above
from fastsolve.linalg.design import Design
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING
from fastsolve.linalg.vectors import inner
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import (
    CORRELATION,
    INVERSE_NORM,
    Problem,
    plain_model,
    prepare,
)
from fastsolve.solvers.regression.engine.solutions import (
    FACTOR_UPDATES,
    GAP,
    N_ITER,
    OBJECTIVE,
    PASSES,
    SWEEPS,
    expand,
)

# Flags for the methods.
LASSO_PATH = 1
SIMPLEX = 2
MULTIPLIERS = 4

COUNTS = np.dtype(
    [
        ("methods", "i8"),  # the flags of all that ran
        ("finisher", "i8"),  # the flag of a method that bettered the path's answer, or 0
        ("passes", "i8"),  # these three are as in `Work`
        ("sweeps", "i8"),
        ("factor_updates", "i8"),
    ]
)

_LEAST_RANGE = 1e-3  # the smallest penalty worth trying is at most this share of the largest


class Effort(NamedTuple):
    """How long a solve may go on, and what it has done so far."""

    max_iter: int  # for each stage
    stop: StopFlag
    counts: Any  # an array with one record of COUNTS


class LassoFit(NamedTuple):
    """The solution at the last of the penalties that were asked for."""

    coef: Floats
    first_coef: Floats  # the solution at the first of them
    n_nonzeros: int
    objective: float
    lower: float  # a certified bound on the optimum
    n_iter: int  # for all the penalties


@jit("allocating")
def lasso_problem(design: Design, y: Floats) -> Problem:
    equal_weights = y[:0]
    return prepare(design, y, equal_weights, plain_model())[0]


@jit("allocating")
def solve_lasso(
    problem: Problem, effort: Effort, alphas: Floats, init: Floats, tol: float, most_nonzeros: int
) -> LassoFit:
    """Solve at decreasing `alphas`, but give up once the support exceeds `most_nonzeros`."""
    limited = Problem(*problem[:-1], most_nonzeros)
    path = solve_path(limited, alphas, init, tol, effort.max_iter, effort.stop)
    counts = effort.counts[0]
    n_iter = 0
    for row in range(alphas.size):
        n_iter += int(path.report[row, N_ITER])
        counts["passes"] += int(path.report[row, PASSES])
        counts["sweeps"] += int(path.report[row, SWEEPS])
        counts["factor_updates"] += int(path.report[row, FACTOR_UPDATES])

    last = alphas.size - 1
    coef = np.zeros(problem.design.n_columns)
    first_coef = np.zeros(problem.design.n_columns)
    if not stop_requested(effort.stop):  # An interrupted path leaves its rows unwritten.
        expand(path, 0, first_coef)
        expand(path, last, coef)
    return LassoFit(
        coef=coef,
        first_coef=first_coef,
        n_nonzeros=path.starts[last + 1] - path.starts[last],
        objective=path.report[last, OBJECTIVE],
        lower=path.report[last, OBJECTIVE] - path.report[last, GAP],
        n_iter=n_iter,
    )


@jit("inline")
def column_length(problem: Problem, j: int) -> float:
    inverse_norm = problem.table[INVERSE_NORM, j]
    return math.sqrt(problem.design.n_rows) / inverse_norm if inverse_norm > 0.0 else 0.0


@jit("inline")
def count_nonzero_columns(problem: Problem) -> int:
    return count_above(problem.table[INVERSE_NORM], 0.0)


@jit("step")
def largest_correlation(problem: Problem, correlations: Floats, noise: float) -> float:
    """‖Aᵀθ‖∞ from `correlations` = Aᵀθ, less what an error of length `noise` in θ could add."""
    p = correlations.size
    scaled_noise = noise * math.sqrt(problem.design.n_rows)
    top = splat(0.0)
    for j in range(0, p, LANES):
        inverse_norm = load(problem.table[INVERSE_NORM], j)
        beyond_noise = abs(load_first(correlations, j, p - j)) - scaled_noise / inverse_norm
        top = where_positive(inverse_norm, max(top, beyond_noise), top)
    return float(largest(top))


@jit("step")
def penalty_range(problem: Problem, y: Floats) -> tuple[float, float]:
    """The penalty that is lost in rounding for every column, and the one that zeroes them all."""
    alpha_max = 0.0
    least_norm = math.inf
    for j in range(problem.design.n_columns):
        if problem.table[INVERSE_NORM, j] > 0.0:
            norm = 1.0 / problem.table[INVERSE_NORM, j]
            alpha_max = max(alpha_max, abs(problem.table[CORRELATION, j]) * norm)
            least_norm = min(least_norm, norm)
    if alpha_max == 0.0:
        return 1.0, 1.0
    rounding = RESIDUAL_ROUNDING * least_norm * math.sqrt(inner(y, y) / y.size)
    return min(rounding, _LEAST_RANGE * alpha_max), alpha_max
