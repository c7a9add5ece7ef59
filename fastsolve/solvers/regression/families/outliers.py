"""Check a logistic fit that has huge scores, which can mean separable classes or an outlier.

The first are refused. For the second, the problem is solved again without the outliers.
"""

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.solvers.regression.data import Effort, Regression, weighted_rows
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Model, Problem
from fastsolve.solvers.regression.engine.solutions import GAP, INTERCEPT, OBJECTIVE, Solutions
from fastsolve.solvers.regression.families.separation import (
    CERTAIN,
    SEPARABLE,
    in_typical_units,
    is_separable,
    row_sizes,
)
from fastsolve.solvers.regression.families.smooth import OVERLAP, Attempt, SmoothFamily
from fastsolve.solvers.regression.output import joined, last_coef

_WEAK = 1e-7  # a unit column's penalty, below which its coefficient may outgrow float64's digits
_OUTLYING = 1e4  # times a column's typical entry
_ENORMOUS = 100.0  # a margin whose loss, 4e-44, is nothing beside any objective
_SCORE_ROUNDING = 1e-14  # of the size of a score's terms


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
    family: SmoothFamily,
    data: Regression,
    outliers: Ints,
    free: Ints,
    alpha: float,
    effort: Effort,
    stop: StopFlag,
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
            rest = data._replace(weights=kept / share)
            alphas = np.array([alpha / share])
            attempt = family.by_newton(rest, rest.prepared(), alphas, effort, overlap, stop)
            solutions, separable = attempt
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
            terms = abs(data.matrix[outliers]) @ np.abs(last_coef(solutions, p))
            far = margins - _SCORE_ROUNDING * terms > _ENORMOUS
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


def reviewed(
    family: SmoothFamily,
    attempt: Attempt,
    data: Regression,
    problem: Problem,
    alphas: Floats,
    effort: Effort,
    stop: StopFlag,
) -> Solutions:
    """The solutions of `attempt` if they stand, or better ones. Separable classes are refused."""
    solutions, separable = attempt
    table = problem.table[:, : data.design.n_columns]
    if alphas[-1] > 0 and alphas[-1] * table[L1].min() >= _WEAK:  # the usual case, tested quickly
        return solutions
    used = np.flatnonzero(table[INVERSE_NORM])
    l1, l2 = alphas[-1] * table[L1, used], alphas[-1] * table[L2, used]
    weak = used[(l1 < _WEAK) & (l2 < _WEAK**2)]
    if stop[0] or not weak.size:
        return solutions
    free = used[l1 + l2 == 0]
    rows = weighted_rows(data)
    scores = _last_scores(data, solutions)[rows]
    if not separable and np.abs(scores).max() < CERTAIN:
        return solutions

    in_use = last_coef(solutions, table.shape[1])[weak] != 0
    outliers = _outlying_rows(data, np.union1d(free, weak[in_use]))
    if outliers.size:
        plain = data._replace(model=_without_standardizing(data.model, problem))
        parts = [
            _solve_around_outliers(family, plain, outliers, free, alpha, effort, stop)
            for alpha in alphas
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
