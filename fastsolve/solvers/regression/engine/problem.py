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
_EXCLUDED = 1e300  # an L1 weight this large keeps the column out

# Rows of `Problem.table`, which has a column for each column of X. MEAN is what centring takes
# away, INVERSE_NORM turns a centred column into one of A, and CORRELATION is Aᵀ·target.
MEAN, INVERSE_NORM, L1, L2, CORRELATION = range(5)

# Flags for `Problem.forced`, with which a test overrules the choice of methods by their cost. They
# hold where the method can run at all: a sparse design has no 16-bit copy, for example.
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
    target: Floats  # y, centred and weighted as the columns are
    target_mean: float  # what centring took from y
    table: Floats
    centred: bool
    positive: bool
    has_huge_means: bool
    forced: int  # BY_COST, unless a test sets some of the flags above
    most_nonzeros: int  # past this the path is abandoned, for a caller with a better method


@jit("allocating")
def plain_model() -> Model:
    """The LASSO with no intercept."""
    return Model(
        l1_weight=np.full(1, 1.0),
        l2_weight=np.full(1, 0.0),
        fit_intercept=False,
        standardize=False,
        positive=False,
    )


@jit("inline")
def mean_in_deviations(problem: Problem, j: int) -> float:
    """The size of the mean that centring takes from column j, against what it leaves."""
    return float(abs(problem.table[MEAN, j]) * problem.table[INVERSE_NORM, j])


@jit("inline")
def _in_range(origin: Lanes, spread: Lanes, second_moment: Lanes) -> bool:
    """Whether values within `spread` of `origin` are finite, and safe to square."""
    not_large = largest(max(splat(0.0), abs(origin) + spread)) < LARGEST_VALUE
    finite = total(second_moment) < math.inf  # a NaN fails this too
    # A constant is judged by its size, and a column of zeros is always in range.
    scale = where_positive(spread, spread, abs(origin))
    scale = where_positive(scale, scale, splat(1.0))
    return bool(not_large and finite and not any_above(splat(SMALLEST_SPREAD), scale))


@jit("inline")
def _weights_at(weights: Floats, j: int) -> Lanes:
    """The penalty weights of eight columns, from column j on."""
    return splat(weights[0]) if weights.size == 1 else load_first(weights, j, weights.size - j)


@jit("step")
def _scale_columns(moments: Moments, model: Model, mean_target: float, table: Floats) -> bool:
    """Turn the moments into the table's rows, in place. False if a column is out of range."""
    valid = True
    zero = splat(0.0)
    for j in range(0, table.shape[1], LANES):
        # The moments are taken about an entry of the column, so that a large mean cancels nothing.
        origin = load(moments.origin, j)
        first = load(moments.first, j)
        second = load(moments.second, j)
        valid &= _in_range(origin, load(moments.reach, j), second)
        cross = load(moments.cross, j) + origin * mean_target
        mean = origin + first
        variance = second - first * first
        rounding = CONSTANT * mean  # a column that varies by less is a constant
        variance = where_positive(variance - rounding * rounding, variance, zero)
        square = variance if model.fit_intercept else variance + mean * mean

        l1 = _weights_at(model.l1_weight, j)
        takes_part = where_positive(_EXCLUDED - l1, square, zero)
        inverse_norm = where_positive(takes_part, 1.0 / math.sqrt(square), zero)
        unit = inverse_norm  # the size that the penalty sees in a coefficient of 1 on A
        if model.standardize:
            unit = where_positive(variance, math.sqrt(variance) * inverse_norm, inverse_norm)
        l2 = _weights_at(model.l2_weight, j) * unit * unit

        store(table[MEAN], j, mean if model.fit_intercept else zero)
        store(table[INVERSE_NORM], j, inverse_norm)
        store(table[L1], j, where_positive(takes_part, l1 * unit, splat(math.inf)))
        store(table[L2], j, where_positive(_LARGEST_RIDGE - l2, l2, splat(_LARGEST_RIDGE)))
        store(table[CORRELATION], j, cross * inverse_norm)
    return valid


@jit("step")
def _has_huge_means(table: Floats) -> bool:
    worst = splat(0.0)
    for j in range(0, table.shape[1], LANES):
        worst = max(worst, abs(load(table[MEAN], j)) * load(table[INVERSE_NORM], j))
    return bool(largest(worst) > HUGE_MEAN)


@jit("step")
def _mean_about(y: Floats, weights: Floats, n: int, origin: float) -> tuple[float, bool]:
    """The weighted mean of y − `origin`, and whether y is finite and in range."""
    mean = second_moment = spread = 0.0
    for i in range(n):
        deviation = y[i] - origin
        mean += weights[i] * deviation
        second_moment += weights[i] * deviation**2
        spread = max(spread, abs(deviation))
    return mean, _in_range(splat(origin), splat(spread), splat(second_moment))


@jit("entry")
def prepare(design: Design, y: Floats, weights: Floats, model: Model) -> tuple[Problem, bool]:
    """Build the problem in one pass over X, and say if all values were finite and in range.

    `weights` sum to one; an empty array stands for equal weights.
    """
    n = design.n_rows
    row_weights = zeros(n)
    rows = np.empty(n, np.int64)
    heaviest = kept = 0
    for i in range(n):
        row_weights[i] = weights[i] if weights.size else 1.0 / n
        if row_weights[i] > row_weights[heaviest]:
            heaviest = i
        # A sparse design keeps its rows of no weight, so that its row indices stay valid.
        if row_weights[i] > 0.0 or design.layout == SPARSE:
            rows[kept] = i
            kept += 1

    origin = y[heaviest] if model.fit_intercept else 0.0
    mean, y_valid = _mean_about(y, row_weights, n, origin)
    removed = mean if model.fit_intercept else 0.0

    # The spare entries at the end of a residual hold a sparse design's pending centring.
    root_weights = zeros(kept + LANES)
    target = zeros(kept + LANES)
    weighted_y = zeros(n)
    for k in range(kept):
        i = rows[k]
        root_weights[k] = math.sqrt(row_weights[i])
        target[k] = root_weights[k] * (y[i] - origin - removed)
        weighted_y[i] = root_weights[k] * target[k]

    table = zeros(5 * padded(design.n_columns)).reshape((5, padded(design.n_columns)))
    moments = Moments(table[0], table[1], table[2], table[3], table[4])
    sum_moments(design, row_weights, weighted_y, heaviest, moments)
    x_valid = _scale_columns(moments, model, mean - removed, table)
    problem = Problem(
        design=design,
        rows=rows[:kept],
        root_weights=root_weights,
        target=target,
        target_mean=origin + removed,
        table=table,
        centred=model.fit_intercept,
        positive=model.positive,
        has_huge_means=_has_huge_means(table),
        forced=BY_COST,
        most_nonzeros=design.n_columns,
    )
    return problem, x_valid and y_valid
