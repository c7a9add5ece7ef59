"""The design matrix as the user stored it, and the passes made over all of it."""

from typing import Any, NamedTuple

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
    cross: Floats  # Σ pull·(x − origin)
    reach: Floats  # max |x − origin|


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """The same array, with the type that a `Design` holds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, signature.args[0], args[0])
        return args[0]

    return array.copy(readonly=True)(array), emit


@jit("step")
def copy_column(design: Design, j: int, out: Floats) -> None:
    """Write column j, as it is stored, to the start of `out`."""
    n, p = design.n_rows, design.n_columns
    if design.layout == SPARSE:
        fill(out[:n], 0.0)
        for e in range(design.starts[j], design.starts[j + 1]):
            out[design.rows[e]] = design.values[e]
    elif design.layout == COLUMN_MAJOR:
        copy(design.values[j * n : (j + 1) * n], out)
    else:
        for i in range(n):
            out[i] = design.values[i * p + j]


@jit("inline")
def sparse_products(
    values: Floats, rows: RowIndices, start: int, stop: int, bundle: Floats
) -> Lanes:
    """One sparse column times each vector of a bundle."""
    even = odd = splat(0.0)
    for e in range(start, stop - 1, 2):
        even += broadcast(values, e) * load(bundle, LANES * rows[e])
        odd += broadcast(values, e + 1) * load(bundle, LANES * rows[e + 1])
    if (stop - start) & 1:
        even += broadcast(values, stop - 1) * load(bundle, LANES * rows[stop - 1])
    return even + odd


@jit("step")
def correlate(design: Design, bundle: Floats, slots: Ints, out: Floats) -> None:
    """out = Xᵀ·bundle. Columns with a slot of 0 or more may be skipped."""
    if design.layout == SPARSE:
        for j in range(design.n_columns):
            if slots[j] < 0:
                start, stop = design.starts[j], design.starts[j + 1]
                sums = sparse_products(design.values, design.rows, start, stop, bundle)
                store(out, LANES * j, sums)
        return
    fill(out, 0.0)
    n, p = design.n_rows, design.n_columns
    if design.layout == ROW_MAJOR:
        add_row_major_products(design.values, p, 0, n, 0, p, bundle, out)
    else:
        add_column_products(design.values, design.starts[:p], n, bundle, out)


@jit("step")
def correlate_sparse(design: Design, vector: Floats, slots: Ints, out: Floats) -> None:
    """`correlate` for one vector, which takes an eighth of a bundle's cache; it fills one lane."""
    values, rows = design.values, design.rows
    for j in range(design.n_columns):
        if slots[j] < 0:
            product = 0.0
            for e in range(design.starts[j], design.starts[j + 1]):
                product += values[e] * vector[rows[e]]
            out[LANES * j] = product


@jit("inline")
def _absorb(sums: tuple[Lanes, ...], x: Lanes, weight: Lanes, pull: Lanes) -> tuple[Lanes, ...]:
    weighted = weight * x
    return sums[0] + weighted, sums[1] + weighted * x, sums[2] + pull * x, max(sums[3], abs(x))


@jit("step")
def _row_major_moments(
    design: Design, weights: Floats, pull: Floats, pivot: int, out: Moments
) -> None:
    n, p = design.n_rows, design.n_columns
    ahead = 8 * p if p < 512 else 64  # the next band of short rows, or further along long ones
    for j in range(0, p, LANES):
        store(out.origin, j, load_first(design.values, pivot * p + j, p - j))
    for top in range(0, n, 8):
        for j in range(0, p, LANES):
            origin = load(out.origin, j)
            sums = load(out.first, j), load(out.second, j), load(out.cross, j), load(out.reach, j)
            for i in range(top, min(top + 8, n)):
                prefetch(design.values, i * p + j + ahead)
                x = load_first(design.values, i * p + j, p - j) - origin
                sums = _absorb(sums, x, broadcast(weights, i), broadcast(pull, i))
            store(out.first, j, sums[0])
            store(out.second, j, sums[1])
            store(out.cross, j, sums[2])
            store(out.reach, j, sums[3])


@jit("step")
def _column_major_moments(
    design: Design, weights: Floats, pull: Floats, pivot: int, out: Moments
) -> None:
    n, zero = design.n_rows, splat(0.0)
    for j in range(design.n_columns):
        origin = design.values[j * n + pivot]
        sums = zero, zero, zero, zero
        for i in range(0, padded(n), LANES):
            weight = load(weights, i)
            prefetch(design.values, j * n + i + 1024)
            x = load_first(design.values, j * n + i, n - i) - origin
            # 0·x hides the padding from the reach, but lets a NaN through.
            sums = _absorb(sums, where_positive(weight, x, 0.0 * x), weight, load(pull, i))
        out.origin[j], out.first[j], out.second[j] = origin, total(sums[0]), total(sums[1])
        out.cross[j], out.reach[j] = total(sums[2]), largest(sums[3])


@jit("inline")
def entry_at(design: Design, i: int, j: int, cursor: int) -> tuple[float, int]:
    """X[i, j] and the next cursor, for a walk down column j from row 0 and cursor 0."""
    if design.layout == ROW_MAJOR:
        return design.values[i * design.n_columns + j], 0
    e = design.starts[j] + cursor
    if design.layout == COLUMN_MAJOR or (e < design.starts[j + 1] and design.rows[e] == i):
        return design.values[e], cursor + 1
    return 0.0, cursor


@jit("step")
def _moments_about_pivot(
    design: Design, weights: Floats, pull: Floats, pivot: int, j: int, out: Moments
) -> None:
    """The moments of one sparse column, with its implied zeros visited too."""
    origin = 0.0
    for e in range(design.starts[j], design.starts[j + 1]):
        if design.rows[e] == pivot:
            origin = design.values[e]
    first = second = cross = reach = 0.0
    cursor = 0
    for i in range(design.n_rows):
        value, cursor = entry_at(design, i, j, cursor)
        x = value - origin
        first += weights[i] * x
        second += weights[i] * x * x
        cross += pull[i] * x
        reach = max(reach, abs(x))
    out.origin[j], out.first[j], out.second[j] = origin, first, second
    out.cross[j], out.reach[j] = cross, reach


@jit("step")
def _sparse_moments(
    design: Design, weights: Floats, pull: Floats, pivot: int, out: Moments
) -> None:
    for j in range(design.n_columns):
        first = second = cross = reach = 0.0
        for e in range(design.starts[j], design.starts[j + 1]):
            x, row = design.values[e], design.rows[e]
            first += weights[row] * x
            second += weights[row] * x * x
            cross += pull[row] * x
            reach = max(reach, abs(x))
        out.first[j], out.second[j] = first, second
        out.cross[j], out.reach[j] = cross, reach
        if first * first > 0.9 * second:  # about zero, the variance would cancel
            _moments_about_pivot(design, weights, pull, pivot, j, out)


@jit("inline")
def sum_moments(design: Design, weights: Floats, pull: Floats, pivot: int, out: Moments) -> None:
    """Fill the zeroed `out` in one pass. The weights sum to one, and `pivot` is the heaviest row.

    That row is within √n standard deviations of the mean, so it is a safe origin.
    """
    if design.layout == ROW_MAJOR:
        _row_major_moments(design, weights, pull, pivot, out)
    elif design.layout == COLUMN_MAJOR:
        _column_major_moments(design, weights, pull, pivot, out)
    else:
        _sparse_moments(design, weights, pull, pivot, out)
