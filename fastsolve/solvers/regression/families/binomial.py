"""Hand a checked logistic regression to the engine, and refuse one that has no optimum."""

from typing import Any

import numpy as np
from scipy import special

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks
from fastsolve.solvers.regression.data import Effort, Regression, joined, last_coef, weighted_rows
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Model, Problem
from fastsolve.solvers.regression.engine.solutions import GAP, INTERCEPT, OBJECTIVE, Solutions
from fastsolve.solvers.regression.families.family import Family
from fastsolve.solvers.regression.families.separation import (
    CERTAIN,
    OVERLAP,
    SEPARABLE,
    in_typical_units,
    is_separable,
    row_sizes,
)
from fastsolve.solvers.regression.newton import lbfgs as smooth_logistic
from fastsolve.solvers.regression.newton.path import solve_logistic_path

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


def _refuse_if_separable(data: Regression, free: Ints, scores: Floats | None) -> None:
    rows, model = weighted_rows(data), data.model
    if free.size and is_separable(
        data.matrix[:, free][rows], 2 * data.y[rows], scores, model.fit_intercept, model.positive
    ):
        raise ValueError(SEPARABLE)


def _solve_around_outliers(
    data: Regression, outliers: Ints, free: Ints, alpha: float, effort: Effort, stop: StopFlag
) -> Solutions:
    """Leave out the outliers that end far on their own side, where they would only cost digits.

    No loss is negative, so a bound for the other rows holds for all; and these add nothing to it.
    """
    n, p = data.matrix.shape
    weights = data.weights if data.weights.size else np.full(n, 1.0 / n)
    overlap = OVERLAP
    while True:
        kept = weights.copy()
        kept[outliers] = 0.0
        share = kept.sum()
        separable = np.unique(data.y[kept > 0]).size < 2
        if not separable:
            problem = data._replace(weights=kept / share).prepared()
            alphas = np.array([alpha / share])
            solutions, separable = solve_logistic_path(problem, alphas, *effort, overlap, stop)
            if stop[0]:
                return solutions
        if separable and overlap:  # it may only seem so, with an outlier in or out
            _refuse_if_separable(data, free, None)
            overlap = 0.0
        elif separable and outliers.size:
            outliers = outliers[:0]
        elif separable:  # no row is misclassified
            raise ValueError(SEPARABLE)
        else:
            margins = 2 * data.y[outliers] * _last_scores(data, solutions)[outliers]
            rounding = 1e-14 * (abs(data.matrix[outliers]) @ np.abs(last_coef(solutions, p)))
            far = margins - rounding > _ENORMOUS
            if far.all():
                solutions.report[:, [OBJECTIVE, GAP]] *= share
                return solutions
            outliers = outliers[far]


def _outlying_rows(data: Regression, columns: Ints) -> Ints:
    rows = weighted_rows(data)
    if not columns.size:
        return rows[:0]
    typical = in_typical_units(data.matrix[:, columns][rows], data.model.fit_intercept)
    return rows[row_sizes(typical) > _OUTLYING]


def solve_logistic(
    data: Regression, problem: Problem, alphas: Floats, effort: Effort, stop: StopFlag
) -> Solutions:
    solutions, separable = _solve(data, problem, alphas, effort, stop)
    table = problem.table[:, : data.design.n_columns]
    used = np.flatnonzero(table[INVERSE_NORM])
    l1, l2 = alphas[-1] * table[L1, used], alphas[-1] * table[L2, used]
    weak = used[(l1 < _WEAK) & (l2 < _WEAK**2)]
    if stop[0] or not weak.size:
        return solutions
    free, rows = used[l1 + l2 == 0], weighted_rows(data)
    scores = _last_scores(data, solutions)[rows]
    if not separable and np.abs(scores).max() < CERTAIN:
        return solutions

    in_use = last_coef(solutions, table.shape[1])[weak] != 0
    outliers = _outlying_rows(data, np.union1d(free, weak[in_use]))
    if outliers.size:
        plain = data._replace(model=_without_standardizing(data.model, problem))
        parts = [
            _solve_around_outliers(plain, outliers, free, alpha, effort, stop) for alpha in alphas
        ]
        if stop[0]:
            return solutions
        solutions = joined(parts)
        _refuse_if_separable(data, free, _last_scores(data, solutions)[rows])
    elif separable:
        raise ValueError(SEPARABLE)
    elif np.abs(scores).max() > _ENORMOUS:
        _refuse_if_separable(data, free, scores)
    return solutions


class Binomial(Family):
    """y is −½ for the first class and ½ for the second."""

    def check_response(self, y: Any, n: int, weights: Floats) -> tuple[Floats, Any]:
        classes, codes = checks.labels(y, n, "row of X", weights, binary=True)
        return np.where(codes, 0.5, -0.5), classes

    def strata(self, y: Floats) -> Floats:
        return y

    def negative_gradient(self, y: Floats, scores: Floats) -> Floats:
        return np.asarray(y + 0.5 - special.expit(scores))

    def null_residuals(self, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
        return y

    def held_out_losses(self, y: Floats, scores: Floats) -> Floats:
        return np.logaddexp(0.0, -2.0 * y[:, None] * scores)

    def solve(
        self, regression: Any, problem: Problem, alphas: Floats, effort: Any, stop: StopFlag
    ) -> Solutions:
        return solve_logistic(regression, problem, alphas, effort, stop)


BINOMIAL = Binomial()
