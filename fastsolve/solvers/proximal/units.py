"""Restate a proximal problem on columns of like size, without huge means.

One step length serves all the coefficients, so a column in far smaller units than another would
hardly move. The scales are powers of two, so the restated problem is exactly the user's.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.inputs.checks import Matrix
from fastsolve.inputs.tables import Names
from fastsolve.linalg.balancing import BALANCED, balancing_scales, is_balanced
from fastsolve.solvers.proximal.operators import BALANCED_ESTIMATES, Operator
from fastsolve.solvers.proximal.penalties import EXCLUDING
from fastsolve.solvers.proximal.prox import BALL, BOX, Penalty, group_reach
from fastsolve.solvers.regression.data import NOTHING, design_of, plain_problem
from fastsolve.solvers.regression.engine.problem import (
    HUGE_MEAN,
    INVERSE_NORM,
    MEAN,
    plain_model,
    prepare,
)


class Restated(NamedTuple):
    """The solver's problem. Its columns are the user's, less `shifts` and then times `scales`."""

    matrix: Matrix | None
    operator: Any  # the matrix's `Design`, or else an `Operator`
    penalty: Any
    inverse_lengths: Floats  # 1 over each column's root mean square; 0 for one that has no effect
    scales: Floats  # empty for none
    shifts: Floats  # the same

    def from_user(self, coef: Any) -> Any:
        return (coef.T / self.scales).T if self.scales.size else coef

    def for_user(self, coef: Any) -> Any:
        return (coef.T * self.scales).T if self.scales.size else coef


def _rescaled(penalty: Any, lengths: Floats, size: int, balanced: float) -> tuple[Any, Floats]:
    """The penalty on balanced columns, and their scales. `size` counts the real coefficients."""
    if type(penalty) is not Penalty or penalty.kind == BALL:
        return penalty, np.empty(0)  # no penalty of its kind is the same in other units
    per_column = size // lengths.size
    lengths = np.repeat(lengths, per_column)
    if penalty.groups.size:  # a group's columns have to share a scale
        lengths = np.bincount(penalty.groups, lengths) / np.bincount(penalty.groups)
    scales = balancing_scales(lengths, balanced)
    if not scales.size:
        return penalty, scales
    with np.errstate(over="ignore"):
        if penalty.kind == BOX:
            first, second = penalty.first / scales, penalty.second / scales
        else:
            first = np.where(penalty.first < EXCLUDING, penalty.first * scales, EXCLUDING)
            first, second = np.minimum((first, penalty.second * scales * scales), EXCLUDING)
    of_entries = scales[penalty.groups] if penalty.groups.size else scales
    return penalty._replace(first=first, second=second), of_entries[::per_column].copy()


def _inverse(lengths: Floats, scales: Floats) -> Floats:
    scaled = lengths * scales if scales.size else lengths
    return 1.0 / np.where(scaled > 0, scaled, np.inf)


def _transformed(A: Matrix, shifts: Floats, factors: Floats) -> Matrix:
    if not sparse.issparse(A):
        shifted = A - shifts
        shifted *= factors
        return shifted
    # A sparse column with a huge mean is all but full already.
    outer = sparse.csc_array(np.ones((A.shape[0], 1))) @ sparse.csc_array(shifts[None])
    return sparse.csc_array((A - outer).multiply(factors))


def restate_matrix(
    A: Matrix, y: Floats, names: Names, penalty: Any, size: int, centred: bool, rescale: bool
) -> Restated:
    problem, p = plain_problem(A, y, centred, names), A.shape[1]
    inverse, scales, shifts = problem.table[INVERSE_NORM, :p], NOTHING, NOTHING
    if not problem.has_huge_means and is_balanced(inverse, BALANCED):
        return Restated(A, problem.design, penalty, inverse, scales, shifts)
    lengths = _inverse(inverse, scales)
    if rescale:
        penalty, scales = _rescaled(penalty, lengths, size, BALANCED)
    means = problem.table[MEAN, :p]
    shifts = np.where(np.abs(means) > HUGE_MEAN * lengths, means, 0.0)
    design = problem.design
    if scales.size or shifts.any():
        factors: Any = (inverse > 0) * (scales if scales.size else 1.0)
        A = _transformed(A, shifts, factors)
        design = design_of(A)
    return Restated(A, design, penalty, _inverse(lengths, scales), scales, shifts)


def restate_operator(
    operator: Operator, penalty: Any, size: int, centred: bool, rescale: bool
) -> Restated:
    lengths, scales = operator.column_lengths(centred), np.empty(0)
    if lengths.any() and not lengths.all():
        # The gradient of a zero column may hold the rounding error of the others.
        lengths[lengths == 0] = np.median(lengths[lengths > 0])
    if rescale and not operator.frame_bound:
        penalty, scales = _rescaled(penalty, lengths, size, BALANCED_ESTIMATES)
        operator.column_scales = scales
    return Restated(None, operator, penalty, _inverse(lengths, scales), scales, np.empty(0))


def reach_of(penalty: Any, inverse_lengths: Floats) -> Floats:
    """From a value for each real coefficient, one for each magnitude that the penalty sees."""
    if type(penalty) is not Penalty or not penalty.groups.size:
        return inverse_lengths
    return group_reach(penalty.groups, inverse_lengths)


def weighted_lengths(problem: Restated, weights: Floats, centred: bool) -> Floats:
    """The root mean squares of the solver's columns, with these weights on the rows."""
    if not weights.any():
        return np.zeros(problem.inverse_lengths.size)
    if problem.matrix is None:
        return np.asarray(problem.operator.column_lengths(centred, weights / weights.mean()))
    model, shares = plain_model()._replace(fit_intercept=centred), weights / weights.sum()
    table = prepare(problem.operator, shares, shares, model)[0].table
    return _inverse(table[INVERSE_NORM, : problem.inverse_lengths.size], NOTHING)


def rebalanced(problem: Restated, lengths: Floats, size: int) -> tuple[Restated, Floats]:
    """The problem with the columns' present `lengths` balanced, and the factors that did it."""
    penalty, factors = _rescaled(problem.penalty, lengths, size, math.sqrt(BALANCED))
    if not factors.size:
        return problem, factors
    scales = factors * problem.scales if problem.scales.size else factors
    matrix, operator, inverse = problem.matrix, problem.operator, problem.inverse_lengths / factors
    if matrix is None:
        operator.column_scales = scales
    else:
        matrix = _transformed(matrix, np.zeros(factors.size), factors * (inverse > 0))
        operator = design_of(matrix)
    return Restated(matrix, operator, penalty, inverse, scales, problem.shifts), factors
