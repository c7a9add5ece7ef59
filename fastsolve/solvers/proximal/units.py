"""Restate a proximal problem on columns of like length, without huge means.

`scaling` chooses the scales. This module applies them to a dense or sparse matrix, or an operator.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.inputs.checks import Matrix
from fastsolve.linalg.balancing import BALANCED
from fastsolve.solvers.proximal.arguments import Task
from fastsolve.solvers.proximal.operators import BALANCED_ESTIMATES, Operator
from fastsolve.solvers.proximal.prox import Penalty
from fastsolve.solvers.proximal.scaling import measure_columns, rescale_penalty
from fastsolve.solvers.regression.data import design_of, plain_problem
from fastsolve.solvers.regression.engine.problem import HUGE_MEAN

_NONE = np.empty(0)


class Restated(NamedTuple):
    """The solver's problem. Its columns are the user's, less `shifts` and then times `scales`."""

    matrix: Matrix | None
    operator: Any  # the matrix's `Design`, or else an `Operator`
    penalty: Any
    lengths: Floats  # the columns' root mean squares; 0 for one that has no effect
    scales: Floats = _NONE  # empty for none
    shifts: Floats = _NONE


def restate(task: Task) -> Restated:
    # A matrix that acts on complex coefficients is treated as an operator.
    if checks.is_operator(task.A) or task.layout.parts > 1:
        return _restate_operator(task)
    return _restate_matrix(task)


def _rescaled(penalty: Any, lengths: Floats, size: int, balanced: float) -> tuple[Any, Floats]:
    """`rescale_penalty`, if the penalty has a form in other units."""
    if type(penalty) is not Penalty:
        return penalty, _NONE
    return rescale_penalty(penalty, lengths, size, balanced)


def _transformed(A: Matrix, shifts: Floats, factors: Floats) -> Matrix:
    if not sparse.issparse(A):
        shifted = A - shifts
        shifted *= factors
        return shifted
    # A sparse column with a huge mean is all but full already.
    outer = sparse.csc_array(np.ones((A.shape[0], 1))) @ sparse.csc_array(shifts[None])
    return sparse.csc_array((A - outer).multiply(factors))


def _restate_matrix(task: Task) -> Restated:
    A = task.A
    design = design_of(A)
    # The pass over A checks the range of y too, for which each row's greatest value will do.
    y = task.target if task.target.ndim == 1 else np.abs(task.target).max(axis=1)
    lengths, means, in_range, are_ordinary = measure_columns(design, y, _NONE, task.fit_intercept)
    if not in_range:
        plain_problem(A, y, task.fit_intercept, task.names)  # This raises, naming the value.
    if are_ordinary:
        return Restated(A, design, task.penalty, lengths)

    penalty, scales = task.penalty, _NONE
    if not task.settings.step:  # A given step is a length in the user's units.
        penalty, scales = _rescaled(penalty, lengths, task.layout.size, BALANCED)
    shifts = np.where(np.abs(means) > HUGE_MEAN * lengths, means, 0.0)
    if not (scales.size or shifts.any()):
        return Restated(A, design, penalty, lengths)
    factors = np.where(lengths > 0, scales if scales.size else 1.0, 0.0)
    A = _transformed(A, shifts, factors)
    return Restated(A, design_of(A), penalty, lengths * factors, scales, shifts)


def _restate_operator(task: Task) -> Restated:
    operator = Operator(task.A, task.layout.parts > 1, task.names)
    lengths = operator.column_lengths(task.fit_intercept)
    if lengths.any() and not lengths.all():
        # The gradient of a zero column may hold the rounding error of the others.
        lengths[lengths == 0] = np.median(lengths[lengths > 0])
    if task.settings.step or operator.frame_bound:
        return Restated(None, operator, task.penalty, lengths)
    penalty, scales = _rescaled(task.penalty, lengths, task.layout.size, BALANCED_ESTIMATES)
    operator.column_scales = scales
    return Restated(None, operator, penalty, lengths * scales if scales.size else lengths, scales)


def weighted_lengths(problem: Restated, weights: Floats, centred: bool) -> Floats:
    """The root mean squares of the solver's columns, with these weights on the rows."""
    if not weights.any():
        return np.zeros(problem.lengths.size)
    if problem.matrix is None:
        return np.asarray(problem.operator.column_lengths(centred, weights / weights.mean()))
    shares = weights / weights.sum()
    return measure_columns(problem.operator, shares, shares, centred).lengths


def rebalanced(problem: Restated, lengths: Floats, size: int) -> tuple[Restated, Floats]:
    """The problem with the columns' present `lengths` balanced, and the factors that did it."""
    penalty, factors = _rescaled(problem.penalty, lengths, size, math.sqrt(BALANCED))
    if not factors.size:
        return problem, factors
    scales = factors * problem.scales if problem.scales.size else factors
    problem = problem._replace(penalty=penalty, lengths=problem.lengths * factors, scales=scales)
    if problem.matrix is None:
        problem.operator.column_scales = scales
        return problem, factors
    kept = np.where(problem.lengths > 0, factors, 0.0)
    matrix = _transformed(problem.matrix, np.zeros(factors.size), kept)
    return problem._replace(matrix=matrix, operator=design_of(matrix)), factors
