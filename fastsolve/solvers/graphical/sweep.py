"""One sweep of block coordinate ascent on log det W, over |W − S| ≤ alpha.

With the rest of W fixed, its best column j is Wβ, where β solves a LASSO with W as its Gram matrix
(Friedman, Hastie and Tibshirani, 2008). The variable's conditional variance is v = Wⱼⱼ − βᵀWβ, and
Θ's column is −β/v, with 1/v on the diagonal. The LASSO is solved on a few candidates, which grow
until no other entry of Wβ lies outside the box.

Writing down a column is slow, so each is written as a row, and eight rows are copied to their
columns together. Until then, any other row is brought up to date when it is used.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    largest,
    load,
    load_at,
    lowest_bit,
    padded,
    positive_bits,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.products import eight_offsets, subtract_columns
from fastsolve.linalg.vectors import fill, zeros
from fastsolve.solvers.graphical.column_lasso import (
    ColumnLasso,
    empty_lasso,
    solve_lasso,
    update_gradient,
)
from fastsolve.solvers.graphical.component import Box, Component, load_column, read_box

BREAKDOWN = -1.0  # what a sweep returns if W proves not to be positive definite
_UPDATED, _NEEDS_ROOM, _INDEFINITE = range(3)  # how the update of a column can end
_ENTRY_ROUNDING = 8 * 2.0**-52  # of an entry of W, which is on the scale of a correlation

# The rest were tuned on the benchmark workloads.
_FIRST_CAPACITY = 128  # candidates that the LASSO has room for, until a column needs more
_NEAR_BOUND = 0.98  # An entry of W this far towards its bound is a candidate for an edge.
_NEW_CANDIDATES = 12  # the most violators added at once, beyond half the candidates so far
_CUT_STEP = 0.3  # If there are more, the cut moves this share of the way to the worst violation,
_HIGHEST_CUT = 0.99  # unless it has passed this share of it.
_VARIANCE_DROP = 0.25  # A conditional variance that falls to this share is solved for again,
_TIGHTEST_RETRY = 0.01  # with a tolerance of no less than this share of the last.


class Accuracy(NamedTuple):
    """How a sweep trades accuracy for speed."""

    slack: float  # a column's allowed violation, as a share of its conditional variance
    relaxation: float  # how far a column overshoots, as a share of its move
    exact: bool  # whether to solve every column exactly, which keeps W positive definite


EXACT = Accuracy(slack=0.0, relaxation=0.0, exact=True)


class _Column(NamedTuple):
    """The column being updated."""

    candidates: Ints  # the variables that may have a nonzero β
    fitted: Floats  # Wβ
    offsets: Ints  # room for the rows of W that have a nonzero β
    room: Floats  # for one vector, within a function


@jit("inline")
def _append_positive(values: Lanes, first: int, candidates: Ints, count: int) -> int:
    """List the positive lanes of `values`, numbering them from `first`. Return the new count."""
    positive = positive_bits(values)
    while positive:
        candidates[np.uint64(count)] = first + lowest_bit(positive)
        positive &= positive - 1
        count += 1
    return count


@jit("step")
def _first_candidates(component: Component, j: int, box: Box, candidates: Ints) -> int:
    """List the column's last support, and the entries of W near their bounds. Return the count."""
    row = j * component.stride
    count = 0
    for i in range(0, component.size, LANES):
        distance = abs(load(component.covariance, row + i) - load(box.centre, i))
        near_bound = distance - _NEAR_BOUND * load(box.radius, i)
        in_support = abs(load(component.precision, row + i))
        count = _append_positive(max(in_support, near_bound), i, candidates, count)
    return count


@jit("step")
def _pose_lasso(
    component: Component, j: int, box: Box, chosen: Ints, coef: Floats, lasso: ColumnLasso
) -> None:
    """Gather the LASSO on the `chosen` variables, starting from their entries of `coef`."""
    covariance = component.covariance
    stride = component.stride
    count = chosen.size
    width = padded(count)
    top = j & -LANES  # The rows from here to j have not yet been copied to their columns.
    for k in range(count):
        store(covariance, chosen[k] * stride + top, load_column(covariance, stride, top, chosen[k]))
    for first in range(0, count, LANES):
        columns = eight_offsets(chosen, first, 1)
        store(lasso.coef, first, load_at(coef, columns, 0))
        store(lasso.negative_gradient, first, load_at(box.centre, columns, 0))
        store(lasso.penalty, first, load_at(box.radius, columns, 0))
        for k in range(count):
            store(lasso.gram, k * width + first, load_at(covariance, columns, chosen[k] * stride))
    for k in range(count, width):
        lasso.coef[k] = 0.0
        lasso.penalty[k] = math.inf
    for k in range(count):
        update_gradient(lasso, count, k, lasso.coef[k])


@jit("step")
def _fit_column(
    component: Component, j: int, chosen: Ints, solved: Floats, coef: Floats, column: _Column
) -> tuple[float, float]:
    """Scatter the `solved` β into `coef`, and form Wβ. Return ‖β‖₁ and Wⱼⱼ − βᵀWβ."""
    negated = column.room
    n_nonzero = 0
    coef_norm = 0.0
    for k in range(chosen.size):
        value = solved[k]
        coef[np.uint64(chosen[k])] = value
        coef_norm += abs(value)
        # The next entry overwrites a zero, which saves a branch that is hard to predict.
        column.offsets[np.uint64(n_nonzero)] = chosen[k] * component.stride
        negated[np.uint64(n_nonzero)] = -value
        n_nonzero += value != 0.0
    fill(column.fitted, 0.0)
    rows = column.offsets[:n_nonzero]
    subtract_columns(component.covariance, rows, 0, component.size, negated, column.fitted)
    variance = component.covariance[j * component.stride + j]
    for k in range(chosen.size):
        variance -= solved[k] * column.fitted[np.uint64(chosen[k])]
    return coef_norm, variance


@jit("step")
def _add_violators(box: Box, column: _Column, count: int, tolerance: float) -> int:
    """Add the entries of Wβ furthest outside the box to the candidates. Return the new count."""
    excess = column.room
    width = column.fitted.size
    for i in range(0, width, LANES):
        store(excess, i, abs(load(column.fitted, i) - load(box.centre, i)) - load(box.radius, i))
    for k in range(count):
        excess[np.uint64(column.candidates[k])] = 0.0
    worst_by_lane = splat(0.0)
    for i in range(0, width, LANES):
        worst_by_lane = max(worst_by_lane, load(excess, i))
    worst = largest(worst_by_lane)
    if worst <= tolerance:
        return count

    cut = 0.5 * tolerance
    while True:
        end = count
        for i in range(0, width, LANES):
            end = _append_positive(load(excess, i) - cut, i, column.candidates, end)
        if end - count <= _NEW_CANDIDATES + count // 2 or cut > _HIGHEST_CUT * worst:
            return end
        cut += _CUT_STEP * (worst - cut)


@jit("step")
def _move_row(component: Component, j: int, box: Box, target: Floats, relaxation: float) -> float:
    """Move row j of W to `target`, off the diagonal. Return the squared length of the move."""
    covariance = component.covariance
    row = j * component.stride
    target[j] = covariance[row + j]
    squared_length = splat(0.0)
    for i in range(0, component.size, LANES):
        new = load(target, i)
        move = new - load(covariance, row + i)
        squared_length += move * move
        if relaxation > 0.0:
            further = new + relaxation * move
            inside_box = load(box.radius, i) - abs(further - load(box.centre, i))
            new = where_positive(inside_box, further, new)
        store(covariance, row + i, new)
    # The rows that await copying must agree with one another.
    for i in range(j & -LANES, padded(j + 1)):
        covariance[np.uint64(i * component.stride + j)] = covariance[np.uint64(row + i)]
    return float(total(squared_length))


@jit("step")
def _rescale(coef: Floats, chosen: Ints, factor: float) -> None:
    for k in range(chosen.size):
        coef[np.uint64(chosen[k])] *= factor


@jit("step")
def _update_column(
    component: Component,
    j: int,
    lasso: ColumnLasso,
    column: _Column,
    accuracy: Accuracy,
    stop: StopFlag,
) -> tuple[int, float]:
    """Return how the update ended, and the squared move in units of the conditional variance."""
    box = component.box
    read_box(component, j, box)
    # Row j of Θ holds β while the column is solved.
    coef = component.precision[j * component.stride :]
    variance = 1.0 / coef[j]
    coef[j] = 0.0
    count = _first_candidates(component, j, box, column.candidates)
    _rescale(coef, column.candidates[:count], -variance)

    outcome = _NEEDS_ROOM
    change = 0.0
    coef_norm = 0.0
    while count <= lasso.coef.size:
        chosen = column.candidates[:count]
        tolerance = accuracy.slack * variance + _ENTRY_ROUNDING * (1.0 + coef_norm)
        _pose_lasso(component, j, box, chosen, coef, lasso)
        if not solve_lasso(lasso, count, tolerance, accuracy.exact, stop):
            outcome = _INDEFINITE
            break
        coef_norm, new_variance = _fit_column(component, j, chosen, lasso.coef, coef, column)
        too_loose = new_variance < _VARIANCE_DROP * variance and variance > _ENTRY_ROUNDING
        if too_loose and not accuracy.exact:
            variance = max(new_variance, _TIGHTEST_RETRY * variance)
            continue
        if not new_variance > _ENTRY_ROUNDING:
            outcome = _INDEFINITE
            break
        count = _add_violators(box, column, count, tolerance + _ENTRY_ROUNDING * coef_norm)
        if count == chosen.size:
            outcome = _UPDATED
            variance = new_variance
            change = _move_row(component, j, box, column.fitted, accuracy.relaxation)
            break
    _rescale(coef, column.candidates[:count], -1.0 / variance)
    coef[j] = 1.0 / variance
    return outcome, change / (variance * variance)


@jit("step")
def _copy_rows_to_columns(component: Component, j: int) -> None:
    """Copy the eight rows of W that include row j."""
    covariance = component.covariance
    top = j & -LANES
    for i in range(component.size):
        entries = load_column(covariance, component.stride, top, i)
        store(covariance, i * component.stride + top, entries)


@jit("allocating")
def sweep(component: Component, accuracy: Accuracy, stop: StopFlag) -> float:
    """Update every column. Return the change, a rough measure of the gap before; or BREAKDOWN."""
    size = component.size
    width = padded(size)
    vectors = zeros(2 * width)
    lists = np.empty(2 * (size + LANES), np.int64)
    column = _Column(
        candidates=lists[: size + LANES],
        fitted=vectors[:width],
        offsets=lists[size + LANES :],
        room=vectors[width:],
    )
    lasso = empty_lasso(min(size, _FIRST_CAPACITY))
    change = 0.0
    j = 0
    while j < size and not stop_requested(stop):
        outcome, column_change = _update_column(component, j, lasso, column, accuracy, stop)
        if outcome == _NEEDS_ROOM:
            lasso = empty_lasso(min(size, 2 * lasso.coef.size))
            continue
        if outcome == _INDEFINITE or j % LANES == LANES - 1 or j == size - 1:
            _copy_rows_to_columns(component, j)
        if outcome == _INDEFINITE:
            return BREAKDOWN
        change += column_change
        j += 1
    return change
