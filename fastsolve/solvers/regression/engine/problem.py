"""A regression in the form that the engine solves.

    minimise  ½‖target − Aβ‖² + alpha·Σⱼ (l1ⱼ·|βⱼ| + l2ⱼ/2·βⱼ²)

A is X centred, its rows times the square roots of weights that sum to one, and its columns scaled
to unit length. It is never formed. The data's units, standardisation and the elastic-net mix all
end up in `l1` and `l2`, so no later step depends on them.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    any_above,
    largest,
    load,
    load_first,
    padded,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.linalg.design import SPARSE, Design, Moments, sum_moments
from fastsolve.linalg.rounding import CONSTANT, LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.linalg.vectors import zeros

# A column whose mean is this many deviations has to be centred before any product is taken.
HUGE_MEAN = 100.0
_LARGEST_RIDGE = 1e180  # as good as infinite, but still finite when multiplied by a penalty

# Rows of `Problem.table`, which has a column for each column of X.
MEAN, INVERSE_NORM, L1, L2, CORRELATION = range(5)

# Flags for `Problem.forced`, with which a test overrules the choice of methods by their cost.
BY_COST = 0
ONLY_DESCENT, ONLY_ACTIVE_SET, ALWAYS_QUANTISE, NEVER_QUANTISE = 1, 2, 4, 8


class Model(NamedTuple):
    """The user's choices that shape the objective."""

    l1_weight: Floats  # for each column, or one value for all; inf excludes the column
    l2_weight: Floats
    fit_intercept: bool
    standardize: bool
    positive: bool


class Problem(NamedTuple):
    """The data of the objective above. A column with INVERSE_NORM 0 takes no part."""

    design: Design
    rows: Ints  # the row of X behind each row of A
    root_weights: Floats  # for each row of A, padded with zeros
    target: Floats  # the same
    target_mean: float
    table: Floats
    centred: bool
    positive: bool
    has_huge_means: bool
    forced: int  # BY_COST, unless a test sets some of the flags above
    most_nonzeros: int  # past this the path is abandoned, for a caller with a better method


@jit("allocating")
def plain_model() -> Model:
    """The LASSO with no intercept."""
    return Model(np.full(1, 1.0), np.full(1, 0.0), False, False, False)


@jit("inline")
def mean_in_deviations(problem: Problem, j: int) -> float:
    """The size of the mean that centring takes from column j, against what it leaves."""
    return float(abs(problem.table[MEAN, j]) * problem.table[INVERSE_NORM, j])


@jit("inline")
def _in_range(origin: Lanes, reach: Lanes, second: Lanes) -> bool:
    small = where_positive(reach, reach, abs(origin))
    small = where_positive(small, small, splat(1.0))
    usual = (
        largest(max(splat(0.0), abs(origin) + reach)) < LARGEST_VALUE and total(second) < math.inf
    )
    return bool(usual and not any_above(splat(SMALLEST_SPREAD), small))


@jit("inline")
def _weights_at(weights: Floats, j: int) -> Lanes:
    return splat(weights[0]) if weights.size == 1 else load_first(weights, j, weights.size - j)


@jit("step")
def _scale_columns(moments: Moments, model: Model, mean_target: float, table: Floats) -> bool:
    """Turn the moments into the table's rows, in place. False if a column is out of range."""
    valid, zero = True, splat(0.0)
    for j in range(0, table.shape[1], LANES):
        origin, shift, second = (
            load(moments.origin, j),
            load(moments.first, j),
            load(moments.second, j),
        )
        valid &= _in_range(origin, load(moments.reach, j), second)
        cross, mean = load(moments.cross, j) + origin * mean_target, origin + shift
        variance = second - shift * shift
        variance = where_positive(variance - (CONSTANT * mean) * (CONSTANT * mean), variance, zero)
        square = variance if model.fit_intercept else variance + mean * mean
        l1, l2 = _weights_at(model.l1_weight, j), _weights_at(model.l2_weight, j)
        used = where_positive(1e300 - l1, square, zero)
        inverse = unit = where_positive(used, 1.0 / math.sqrt(square), zero)
        if model.standardize:
            unit = where_positive(variance, math.sqrt(variance) * inverse, inverse)
        l2 = l2 * unit * unit
        store(table[MEAN], j, mean if model.fit_intercept else zero)
        store(table[INVERSE_NORM], j, inverse)
        store(table[L1], j, where_positive(used, l1 * unit, splat(math.inf)))
        store(table[L2], j, where_positive(_LARGEST_RIDGE - l2, l2, splat(_LARGEST_RIDGE)))
        store(table[CORRELATION], j, cross * inverse)
    return valid


@jit("step")
def _has_huge_means(table: Floats) -> bool:
    worst = splat(0.0)
    for j in range(0, table.shape[1], LANES):
        worst = max(worst, abs(load(table[MEAN], j)) * load(table[INVERSE_NORM], j))
    return bool(largest(worst) > HUGE_MEAN)


@jit("entry")
def prepare(design: Design, y: Floats, weights: Floats, model: Model) -> tuple[Problem, bool]:
    """Build the problem in one pass over X, and say if all values were finite and in range.

    `weights` sum to one; an empty array stands for equal weights.
    """
    n, p = design.n_rows, design.n_columns
    weight, pull, rows = zeros(n), zeros(n), np.empty(n, np.int64)
    pivot = kept = 0
    for i in range(n):
        weight[i] = weights[i] if weights.size else 1.0 / n
        pivot = i if weight[i] > weight[pivot] else pivot
        rows[kept] = i
        kept += weight[i] > 0.0 or design.layout == SPARSE

    origin = y[pivot] if model.fit_intercept else 0.0
    shift = reach = square = 0.0
    for i in range(n):
        shift += weight[i] * (y[i] - origin)
        square += weight[i] * (y[i] - origin) ** 2
        reach = max(reach, abs(y[i] - origin))
    removed = shift if model.fit_intercept else 0.0

    # A spare lane at the end of a residual holds a sparse design's pending centring.
    root_weights, target = zeros(kept + LANES), zeros(kept + LANES)
    for k in range(kept):
        i = rows[k]
        root_weights[k] = math.sqrt(weight[i])
        target[k] = root_weights[k] * (y[i] - origin - removed)
        pull[i] = root_weights[k] * target[k]

    table = zeros(5 * padded(p)).reshape((5, padded(p)))
    moments = Moments(table[0], table[1], table[2], table[3], table[4])
    sum_moments(design, weight, pull, pivot, moments)
    valid = _scale_columns(moments, model, shift - removed, table)
    problem = Problem(
        design,
        rows[:kept],
        root_weights,
        target,
        origin + removed,
        table,
        model.fit_intercept,
        model.positive,
        _has_huge_means(table),
        BY_COST,
        p,
    )
    return problem, valid and _in_range(splat(origin), splat(reach), splat(square))
