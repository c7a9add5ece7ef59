"""Minimise ‖x‖₁ subject to Ax = y by the method of multipliers.

On smooth columns the solution's entries fall off geometrically, so the LASSO path has ever more
pieces as the penalty nears zero, and no last one. Adding the last residual back to y reaches the
solution at penalties that are still far above rounding error (Yin, Osher, Goldfarb and Darbon,
2008, who call it Bregman iteration).
"""

import numpy as np

from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import blend, inner, length
from fastsolve.solvers.pursuit.certificate import EXACT, Candidate, Task, assess, find_residual
from fastsolve.solvers.pursuit.lasso import MULTIPLIERS, lasso_problem, penalty_range, solve_lasso

# These were tuned on the benchmark workloads.
_FIRST_SHARE = 1e-4  # the first penalty, as a share of the one that zeroes every column
_SHRINK = 0.1  # of the penalty, in each round


@jit("allocating")
def method_of_multipliers(task: Task, best: Candidate) -> tuple[Candidate, int]:
    """Improve on `best` if possible; also return the iterations taken."""
    effort = task.effort
    design = task.problem.design
    n = task.y.size
    effort.counts[0]["methods"] |= MULTIPLIERS
    alpha_min, alpha_max = penalty_range(task.problem, task.y)
    alpha = _FIRST_SHARE * alpha_max
    shift = np.zeros(n)  # n·alpha times the multipliers
    target = np.empty(n)
    residual = np.empty(n)
    x = np.empty(0)
    lower = 0.0
    n_iter = 0
    while alpha >= alpha_min and best.error > EXACT and n_iter < effort.max_iter:
        blend(1.0, task.y, 1.0, shift, target)
        shifted = lasso_problem(design, target)
        lasso = solve_lasso(shifted, effort, np.full(1, alpha), x, 0.0, design.n_columns)
        if stop_requested(effort.stop):
            break
        n_iter += lasso.n_iter
        x = lasso.coef

        # Where Ax = y, the LASSO's objective is ‖target − y‖²/2n + alpha·‖x‖₁.
        blend(1.0, target, -1.0, task.y, shift)  # the shift as it was rounded
        lower = max(lower, (lasso.lower - inner(shift, shift) / (2 * n)) / alpha)
        find_residual(task, x, residual)
        found = assess(task, x, length(residual), lower)
        if found.error < best.error:
            best = found
            effort.counts[0]["finisher"] = MULTIPLIERS

        blend(_SHRINK, shift, _SHRINK, residual, shift)
        alpha *= _SHRINK
    return best, n_iter
