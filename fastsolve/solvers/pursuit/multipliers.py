"""Basis pursuit by the method of multipliers (Yin, Osher, Goldfarb and Darbon, 2008).

On smooth columns the solution's entries fall off geometrically, so the LASSO path has ever more
pieces as the penalty nears zero, and no last one. Adding the last residual back to y reaches the
solution at penalties that are still far above rounding error.
"""

import numpy as np

from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import blend, inner, length
from fastsolve.solvers.pursuit.certificate import (
    EXACT,
    MULTIPLIER_ROUNDS,
    Candidate,
    Task,
    find_residual,
    scored,
)
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import plain_model, prepare
from fastsolve.solvers.regression.engine.solutions import GAP, N_ITER, OBJECTIVE, expand

_SHRINK = 0.1  # of the penalty, in each round


@jit("allocating")
def method_of_multipliers(
    task: Task, best: Candidate, alpha: float, floor: float
) -> tuple[Candidate, int]:
    """Improve on `best` with penalties from `alpha` down to `floor`; count the iterations."""
    design, y = task.problem.design, task.y
    target, residual = np.empty(y.size), np.zeros(y.size)
    x, lower, iterations = best.coef[:0], 0.0, 0
    while alpha >= floor and best.error > EXACT and iterations < task.max_iter:
        blend(1.0, y, _SHRINK, residual, target)
        shifted = prepare(design, target, y[:0], plain_model())[0]
        solved = solve_path(shifted, np.full(1, alpha), x, 0.0, task.max_iter, task.stop)
        if stop_requested(task.stop):
            break
        iterations += int(solved.report[0, N_ITER])
        x = np.zeros(design.n_columns)
        expand(solved, 0, x)
        # Where Ax = y, the LASSO's objective is ‖target − y‖²/2n + alpha·‖x‖₁.
        blend(1.0, target, -1.0, y, residual)
        optimum = solved.report[0, OBJECTIVE] - solved.report[0, GAP]
        lower = max(lower, (optimum - inner(residual, residual) / (2 * y.size)) / alpha)
        find_residual(design, target, x, residual)
        find_residual(design, y, x, target)
        found = scored(task, x, 0.0, length(target), lower)
        if found.error < best.error:
            best = found
        alpha *= _SHRINK
        task.counts[MULTIPLIER_ROUNDS] += 1
    return best, iterations
