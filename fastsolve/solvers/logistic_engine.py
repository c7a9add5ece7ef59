"""Hand a checked logistic regression to the engine, and refuse one that has no optimum."""

import numpy as np

from fastsolve.arrays import Bools, Floats, Ints, StopFlag
from fastsolve.kernels.lasso.problem import INVERSE_NORM, L1, L2, Model, Problem
from fastsolve.kernels.lasso.solutions import GAP, INTERCEPT, OBJECTIVE, Solutions
from fastsolve.kernels.logistic.path import solve_logistic_path
from fastsolve.solvers import smooth_logistic
from fastsolve.solvers.regression import Effort, Regression, joined, last_coef
from fastsolve.solvers.separation import (
    CERTAIN,
    OVERLAP,
    SEPARABLE,
    in_typical_units,
    is_separable,
    row_sizes,
)

_WEAK = 1e-7  # a unit column's penalty, below which its coefficient may outgrow float64's digits
_OUTLYING = 1e4  # times a column's typical entry
_ENORMOUS = 100.0  # a margin whose loss, 4e-44, is nothing beside any objective


def _solve(
    data: Regression, problem: Problem, alphas: Floats, effort: Effort, stop: StopFlag
) -> tuple[Solutions, bool]:
    """The solutions, and whether the classes seem separable."""
    if alphas.size == 1 and not effort.init.size and smooth_logistic.applies(problem, alphas[0]):
        quick = smooth_logistic.solve(
            data.matrix, data.y, problem, alphas[0], effort.tol, effort.max_iter, stop
        )
        if quick is not None:
            return quick, False
    return solve_logistic_path(problem, alphas, *effort, OVERLAP, stop)


def _last_scores(data: Regression, solutions: Solutions) -> Floats:
    coef = last_coef(solutions, data.design.n_columns)
    return np.asarray(data.matrix @ coef + solutions.report[-1, INTERCEPT])


def _without_standardizing(model: Model, problem: Problem) -> Model:
    """The penalty of `problem` in the data's units, so that it stays the same on fewer rows."""
    table = problem.table[:, : problem.design.n_columns]
    norms = 1.0 / np.where(table[INVERSE_NORM] > 0, table[INVERSE_NORM], 1.0)
    return model._replace(
        l1_weight=table[L1] * norms, l2_weight=table[L2] * norms**2, standardize=False
    )


def _solve_around_outliers(
    data: Regression, outliers: Ints, alpha: float, effort: Effort, stop: StopFlag
) -> Solutions:
    """Leave out the outliers that end far on their own side, where they would only cost digits.

    No loss is negative, so a bound for the other rows holds for all; and these add nothing to it.
    """
    n, p = data.matrix.shape
    weights = data.weights if data.weights.size else np.full(n, 1.0 / n)
    while True:
        kept = weights.copy()
        kept[outliers] = 0.0
        if np.unique(data.y[kept > 0]).size < 2:
            outliers = outliers[:0]
            continue
        share = kept.sum()
        problem = data._replace(weights=kept / share).prepared()
        alphas = np.array([alpha / share])
        solutions, separable = solve_logistic_path(problem, alphas, *effort, 0.0, stop)
        if stop[0]:
            return solutions
        margins = 2 * data.y[outliers] * _last_scores(data, solutions)[outliers]
        rounding = 1e-14 * (abs(data.matrix[outliers]) @ np.abs(last_coef(solutions, p)))
        far: Bools = (margins - rounding > _ENORMOUS) & (not separable)
        if far.all():
            solutions.report[:, [OBJECTIVE, GAP]] *= share
            return solutions
        outliers = outliers[far]


def solve_logistic(
    data: Regression, problem: Problem, alphas: Floats, effort: Effort, stop: StopFlag
) -> Solutions:
    solutions, separable = _solve(data, problem, alphas, effort, stop)
    table = problem.table[:, : data.design.n_columns]
    used = np.flatnonzero(table[INVERSE_NORM])
    l1, l2 = alphas[-1] * table[L1, used], alphas[-1] * table[L2, used]
    weak, free = used[(l1 < _WEAK) & (l2 < _WEAK**2)], used[l1 + l2 == 0]
    if stop[0] or not weak.size:
        return solutions
    rows = np.flatnonzero(data.weights) if data.weights.size else np.arange(data.y.size)
    scores = _last_scores(data, solutions)[rows]
    if not separable and np.abs(scores).max() < CERTAIN:
        return solutions

    suspects = np.union1d(free, weak[last_coef(solutions, table.shape[1])[weak] != 0])
    outliers = rows[:0]
    if suspects.size:
        typical = in_typical_units(data.matrix[:, suspects][rows], problem.centred)
        outliers = rows[row_sizes(typical) > _OUTLYING]
    if outliers.size:
        plain = data._replace(model=_without_standardizing(data.model, problem))
        parts = [_solve_around_outliers(plain, outliers, alpha, effort, stop) for alpha in alphas]
        if stop[0]:
            return solutions
        solutions = joined(parts)
        scores = _last_scores(data, solutions)[rows]
    if free.size and (outliers.size or (not separable and np.abs(scores).max() > _ENORMOUS)):
        columns, signs = data.matrix[:, free][rows], 2 * data.y[rows]
        separable = is_separable(columns, signs, scores, problem.centred, problem.positive)
    if separable:
        raise ValueError(SEPARABLE)
    return solutions
