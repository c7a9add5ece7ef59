"""Hand a checked logistic regression to the engine, and refuse one that has no optimum."""

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.kernels.lasso.problem import INVERSE_NORM, L1, L2, Problem
from fastsolve.kernels.lasso.solutions import INTERCEPT, Solutions
from fastsolve.kernels.logistic.path import solve_logistic_path
from fastsolve.solvers import smooth_logistic
from fastsolve.solvers.regression import Effort, Regression, coefficients
from fastsolve.solvers.separation import ENORMOUS, SEPARABLE, is_separable


def _separated(data: Regression, problem: Problem, alpha: float, solutions: Solutions) -> bool:
    table = problem.table[:, : data.design.n_columns]
    used = np.flatnonzero(table[INVERSE_NORM])
    free = used[alpha * (table[L1, used] + table[L2, used]) == 0]
    if not free.size:
        return False
    coef = coefficients(solutions, table.shape[1])[[-1]].toarray()[0]
    scores = data.matrix @ coef + solutions.report[-1, INTERCEPT]
    if np.abs(scores).max() < ENORMOUS:
        return False
    rows = np.flatnonzero(data.weights) if data.weights.size else slice(None)
    columns = data.matrix[:, free][rows]
    return is_separable(columns, 2 * data.y[rows], scores[rows], problem.centred, problem.positive)


def solve_logistic(
    data: Regression, problem: Problem, alphas: Floats, effort: Effort, stop: StopFlag
) -> Solutions:
    if alphas.size == 1 and not effort.init.size and smooth_logistic.applies(problem, alphas[0]):
        quick = smooth_logistic.solve(
            data.matrix, data.y, problem, alphas[0], effort.tol, effort.max_iter, stop
        )
        if quick is not None:
            return quick
    solutions, separable = solve_logistic_path(problem, alphas, *effort, stop)
    if separable or (not stop[0] and _separated(data, problem, alphas[-1], solutions)):
        raise ValueError(SEPARABLE)
    return solutions
