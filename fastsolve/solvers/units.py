"""Restate a proximal problem on columns of like size, without huge means.

One step length serves all the coefficients, so a column in far smaller units than another would
hardly move. The scales are powers of two, so the restated problem is exactly the user's.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.checks import Matrix
from fastsolve.kernels.lasso.problem import HUGE_MEAN, INVERSE_NORM, MEAN
from fastsolve.kernels.proximal.penalties import BALL, BOX, Penalty
from fastsolve.kernels.pursuit.rows import balancing_scales, is_balanced
from fastsolve.solvers.operators import BALANCED_ESTIMATES, Operator
from fastsolve.solvers.penalties import EXCLUDING
from fastsolve.solvers.regression import NOTHING, design_of, plain_problem
from fastsolve.tables import Names

_BALANCED = 32.0  # columns whose lengths are within this factor are solved for as they are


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
        lengths = np.sqrt(np.bincount(penalty.groups, lengths**2) / np.bincount(penalty.groups))
    scales = balancing_scales(lengths, balanced)
    if not scales.size:
        return penalty, scales
    with np.errstate(over="ignore"):
        if penalty.kind == BOX:
            first, second = penalty.first / scales, penalty.second / scales
        else:
            first = np.where(penalty.first < EXCLUDING, penalty.first * scales, EXCLUDING)
            first, second = np.minimum((first, penalty.second * scales**2), EXCLUDING)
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
    if not problem.has_huge_means and is_balanced(inverse, _BALANCED):
        return Restated(A, problem.design, penalty, inverse, scales, shifts)
    lengths = _inverse(inverse, scales)
    if rescale:
        penalty, scales = _rescaled(penalty, lengths, size, _BALANCED)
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
    if rescale and not operator.frame_bound:
        penalty, scales = _rescaled(penalty, lengths, size, BALANCED_ESTIMATES)
        operator.column_scales = scales
    return Restated(None, operator, penalty, _inverse(lengths, scales), scales, np.empty(0))
