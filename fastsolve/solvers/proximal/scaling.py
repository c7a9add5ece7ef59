"""Measure and rescale the columns of a proximal problem, for Python and for compiled callers.

One step length serves all the coefficients, so a column in far smaller units than another would
hardly move. The scales are powers of two, so the rescaled problem is exactly the user's.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.balancing import BALANCED, balancing_scales
from fastsolve.linalg.design import ROW_MAJOR, Design, read_only
from fastsolve.solvers.proximal.prox import AS_INFINITE, BALL, BOX, Penalty, value_at
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, MEAN, Model, prepare


class Columns(NamedTuple):
    """What one pass over a matrix shows."""

    lengths: Floats  # root mean squares; 0 for a column that has no effect
    means: Floats  # zeros with no intercept
    in_range: bool  # whether the matrix and y are finite, with squares that are finite too
    are_ordinary: bool  # whether the lengths are all alike, and no mean is huge


@jit("entry")
def measure_columns(design: Design, y: Floats, weights: Floats, centred: bool) -> Columns:
    """The rows' `weights` sum to one, or are empty. Lengths are about the means if `centred`."""
    p = design.n_columns
    model = Model(
        np.zeros(1), np.zeros(1), fit_intercept=centred, standardize=False, positive=False
    )
    problem, in_range = prepare(design, y, weights, model)
    lengths = np.zeros(p)
    means = np.zeros(p)
    shortest = np.inf
    longest = 0.0
    for j in range(p):
        inverse = problem.table[INVERSE_NORM, j]
        lengths[j] = 1.0 / inverse if inverse > 0.0 else 0.0
        means[j] = problem.table[MEAN, j]
        shortest = min(shortest, lengths[j])
        longest = max(longest, lengths[j])
    are_ordinary = longest < BALANCED * shortest and not problem.has_huge_means
    return Columns(lengths, means, in_range, are_ordinary)


@jit("entry")
def coefficient_scales(lengths: Floats, groups: Ints, size: int) -> Floats:
    """One over the length of the column behind each of `size` coefficients, or of their groups.

    A group takes its shortest column, so that its gradient is forgiven only that one's rounding.
    """
    per_column = size // lengths.size
    scales = np.zeros(size)
    for j in range(lengths.size):
        inverse = 1.0 / lengths[j] if lengths[j] > 0.0 else 0.0
        for at in range(j * per_column, (j + 1) * per_column):
            k = groups[at] if groups.size else at
            scales[k] = max(scales[k], inverse)
    return scales


@jit("allocating")
def _mean_lengths(lengths: Floats, groups: Ints, size: int) -> Floats:
    """The mean length of the columns behind each of `size` coefficients, or of their groups."""
    per_column = size // lengths.size
    means = np.zeros(size)
    counts = np.zeros(size)
    n_groups = 0
    for at in range(size):
        k = groups[at] if groups.size else at
        means[k] += lengths[at // per_column]
        counts[k] += 1.0
        n_groups = max(n_groups, k + 1)
    for k in range(n_groups):
        means[k] /= max(counts[k], 1.0)
    return means[:n_groups]


@jit("entry")
def rescale_penalty(
    penalty: Penalty, lengths: Floats, size: int, balanced: float
) -> tuple[Penalty, Floats]:
    """The same penalty on columns of like length, and the scales that bring the columns there.

    `size` counts the real coefficients. There are no scales if the lengths are within a factor of
    `balanced` already, or for a ball, which would not be a ball in other units.
    """
    if penalty.kind == BALL:
        return penalty, lengths[:0]
    groups = penalty.groups
    # The columns of a group have to share a scale.
    scales = balancing_scales(_mean_lengths(lengths, groups, size), balanced)
    if scales.size == 0:
        return penalty, scales
    first = np.zeros(scales.size)
    second = np.zeros(scales.size)
    for k in range(scales.size):
        if penalty.kind == BOX:
            first[k] = value_at(penalty.first, k) / scales[k]
            second[k] = value_at(penalty.second, k) / scales[k]
        else:
            l1 = value_at(penalty.first, k)
            first[k] = min(l1 * scales[k], AS_INFINITE) if l1 < AS_INFINITE else AS_INFINITE
            second[k] = min(value_at(penalty.second, k) * scales[k] * scales[k], AS_INFINITE)
    column_scales = np.zeros(lengths.size)
    for j in range(lengths.size):
        at = j * (size // lengths.size)
        column_scales[j] = scales[groups[at] if groups.size else at]
    return Penalty(penalty.kind, first, second, groups, penalty.scratch), column_scales


@jit("entry")
def scale_rows(values: Floats, scales: Floats) -> Floats:
    """A flat, row-major matrix with each row times its scale."""
    width = values.size // scales.size
    scaled = np.zeros(values.size)
    for j in range(scales.size):
        for at in range(j * width, (j + 1) * width):
            scaled[at] = values[at] * scales[j]
    return scaled


@jit("entry")
def scale_columns(design: Design, scales: Floats) -> Design:
    """A copy of a dense matrix with each column times its scale."""
    n = design.n_rows
    p = design.n_columns
    values = np.empty(n * p)
    for at in range(n * p):
        j = at % p if design.layout == ROW_MAJOR else at // n
        values[at] = design.values[at] * scales[j]
    return Design(design.layout, n, p, read_only(values), design.starts, design.rows)
