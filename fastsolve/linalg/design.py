"""The design matrix as the user stored it, and the passes made over all of it."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from fastsolve.arrays import Floats, Ints, RowIndices
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    broadcast,
    largest,
    load,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.linalg.products import add_column_products, add_row_major_products
from fastsolve.linalg.vectors import copy, fill

ROW_MAJOR, COLUMN_MAJOR, SPARSE = range(3)

# These were tuned on the benchmark workloads. Distances for prefetching are in values.
_BAND = 8  # rows of a row-major matrix whose moments are summed together
_LONG_ROW = 512  # from here on, prefetch further along the row rather than in the next band
_AHEAD_IN_ROW = 64
_AHEAD_IN_COLUMN = 1024


class Design(NamedTuple):
    """A read-only matrix. All layouts share one type, so each kernel compiles once."""

    layout: int
    n_rows: int
    n_columns: int
    values: Floats
    starts: Ints  # where each column starts in `values`, and the end; empty when row-major
    rows: RowIndices  # the row of each value, ascending in a column; empty when dense


class Moments(NamedTuple):
    """Weighted sums for each column x, taken about `origin` so that they do not cancel."""

    origin: Floats
    first: Floats  # Σ w·(x − origin)
    second: Floats  # Σ w·(x − origin)²
    cross: Floats  # Σ w·y·(x − origin)
    reach: Floats  # max |x − origin|


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """The same array, with the type that a `Design` holds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, signature.args[0], args[0])
        return args[0]

    return array.copy(readonly=True)(array), emit


@jit("inline")
def stored_entries(design: Design, j: int) -> range:
    """Column j's positions in `values`. Being unsigned, they need no test for a negative index."""
    return range(np.uint64(design.starts[j]), np.uint64(design.starts[j + 1]))


@jit("step")
def copy_column(design: Design, j: int, out: Floats) -> None:
    """Write column j, as it is stored, to the start of `out`."""
    n = design.n_rows
    if design.layout == SPARSE:
        fill(out[:n], 0.0)
        for e in stored_entries(design, j):
            out[design.rows[e]] = design.values[e]
    elif design.layout == COLUMN_MAJOR:
        copy(design.values[j * n : (j + 1) * n], out)
    else:
        for i in range(n):
            out[i] = design.values[np.uint64(i * design.n_columns + j)]


@jit("inline")
def entry_at(design: Design, i: int, j: int, cursor: int) -> tuple[float, int]:
    """X[i, j] and the next cursor, for a walk down column j from row 0 and cursor 0."""
    if design.layout == ROW_MAJOR:
        return design.values[np.uint64(i * design.n_columns + j)], 0
    e = design.starts[j] + cursor
    if design.layout == COLUMN_MAJOR or (e < design.starts[j + 1] and design.rows[e] == i):
        return design.values[np.uint64(e)], cursor + 1
    return 0.0, cursor


@jit("inline")
def sparse_products(
    values: Floats, rows: RowIndices, start: int, stop: int, bundle: Floats
) -> Lanes:
    """One sparse column times each vector of a bundle."""
    even = odd = splat(0.0)  # With two sums, one addition need not wait for the last.
    for e in range(start, stop - 1, 2):
        even += broadcast(values, e) * load(bundle, LANES * rows[np.uint64(e)])
        odd += broadcast(values, e + 1) * load(bundle, LANES * rows[np.uint64(e + 1)])
    if (stop - start) & 1:
        even += broadcast(values, stop - 1) * load(bundle, LANES * rows[np.uint64(stop - 1)])
    return even + odd


@jit("step")
def correlate(design: Design, bundle: Floats, slots: Ints, out: Floats) -> None:
    """out = Xᵀ·bundle. Columns with a slot of 0 or more may be skipped."""
    n, p = design.n_rows, design.n_columns
    if design.layout == SPARSE:
        starts = design.starts
        for j in range(p):
            if slots[j] < 0:
                sums = sparse_products(design.values, design.rows, starts[j], starts[j + 1], bundle)
                store(out, LANES * j, sums)
        return
    fill(out, 0.0)
    if design.layout == ROW_MAJOR:
        add_row_major_products(design.values, p, 0, n, 0, p, bundle, out)
    else:
        add_column_products(design.values, design.starts[:p], n, bundle, out)


@jit("step")
def correlate_sparse(design: Design, vector: Floats, slots: Ints, out: Floats) -> None:
    """`correlate` for one vector, which takes an eighth of a bundle's cache; it fills one lane."""
    for j in range(design.n_columns):
        if slots[j] < 0:
            product = 0.0
            for e in stored_entries(design, j):
                product += design.values[e] * vector[design.rows[e]]
            out[LANES * j] = product


@jit("step")
def _row_major_moments(
    design: Design, weights: Floats, weighted_y: Floats, pivot: int, out: Moments
) -> None:
    """Each lane holds a column."""
    n, p = design.n_rows, design.n_columns
    ahead = _BAND * p if p < _LONG_ROW else _AHEAD_IN_ROW
    for j in range(0, p, LANES):
        store(out.origin, j, load_first(design.values, pivot * p + j, p - j))
    for top in range(0, n, _BAND):
        for j in range(0, p, LANES):
            origin = load(out.origin, j)
            first = load(out.first, j)
            second = load(out.second, j)
            cross = load(out.cross, j)
            farthest = load(out.reach, j)
            for i in range(top, min(top + _BAND, n)):
                prefetch(design.values, i * p + j + ahead)
                x = load_first(design.values, i * p + j, p - j) - origin
                weighted_x = broadcast(weights, i) * x
                first += weighted_x
                second += weighted_x * x
                cross += broadcast(weighted_y, i) * x
                farthest = max(farthest, abs(x))
            store(out.first, j, first)
            store(out.second, j, second)
            store(out.cross, j, cross)
            store(out.reach, j, farthest)


@jit("step")
def _column_major_moments(
    design: Design, weights: Floats, weighted_y: Floats, pivot: int, out: Moments
) -> None:
    """Each lane holds a row."""
    n = design.n_rows
    for j in range(design.n_columns):
        origin = design.values[j * n + pivot]
        first = second = cross = farthest = splat(0.0)
        for i in range(0, padded(n), LANES):
            weight = load(weights, i)
            prefetch(design.values, j * n + i + _AHEAD_IN_COLUMN)
            x = load_first(design.values, j * n + i, n - i) - origin
            # 0·x hides the padding from the maximum, but lets a NaN through.
            x = where_positive(weight, x, 0.0 * x)
            weighted_x = weight * x
            first += weighted_x
            second += weighted_x * x
            cross += load(weighted_y, i) * x
            farthest = max(farthest, abs(x))
        out.origin[j] = origin
        out.first[j] = total(first)
        out.second[j] = total(second)
        out.cross[j] = total(cross)
        out.reach[j] = largest(farthest)


@jit("inline")
def _add_entry(
    sums: tuple[float, ...], x: float, weight: float, weighted_y: float
) -> tuple[float, ...]:
    """Add one value to the four sums of `Moments`."""
    first, second, cross, farthest = sums
    weighted_x = weight * x
    return (
        first + weighted_x,
        second + weighted_x * x,
        cross + weighted_y * x,
        max(farthest, abs(x)),
    )


@jit("step")
def _sparse_moments(
    design: Design, weights: Floats, weighted_y: Floats, pivot: int, out: Moments
) -> None:
    nothing: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    for j in range(design.n_columns):
        sums = nothing
        for e in stored_entries(design, j):
            row = design.rows[e]
            sums = _add_entry(sums, design.values[e], weights[row], weighted_y[row])

        # An origin of zero lets the zeros be skipped. But if the squared mean is nearly all of the
        # second moment, the variance would cancel, so the column is summed again about the pivot.
        first, second, _, _ = sums
        if first * first > 0.9 * second:
            for e in stored_entries(design, j):
                if design.rows[e] == pivot:
                    out.origin[j] = design.values[e]
            origin = out.origin[j]
            sums = nothing
            cursor = 0
            for i in range(design.n_rows):
                value, cursor = entry_at(design, i, j, cursor)
                sums = _add_entry(sums, value - origin, weights[i], weighted_y[i])
        out.first[j], out.second[j], out.cross[j], out.reach[j] = sums


@jit("inline")
def sum_moments(
    design: Design, weights: Floats, weighted_y: Floats, pivot: int, out: Moments
) -> None:
    """Fill the zeroed `out` in one pass. The weights sum to one, and `pivot` is the heaviest row.

    That row is within √n standard deviations of the mean, so it is a safe origin.
    """
    if design.layout == ROW_MAJOR:
        _row_major_moments(design, weights, weighted_y, pivot, out)
    elif design.layout == COLUMN_MAJOR:
        _column_major_moments(design, weights, weighted_y, pivot, out)
    else:
        _sparse_moments(design, weights, weighted_y, pivot, out)
