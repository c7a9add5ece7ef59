"""A compact copy of some columns of A, and the few operations that solvers need on them.

Dense columns are stored centred. Sparse ones keep their mean aside: a vector r then stands for
r − root_weights·r[-1], until `settle` folds that last entry in.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices
from fastsolve.kernels.design import ROW_MAJOR, SPARSE, sparse_products
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, aligned, broadcast, copy, fill, load, splat, store, zeros
from fastsolve.kernels.lasso.problem import INVERSE_NORM, MEAN, Problem
from fastsolve.kernels.products import (
    add_column_products, add_multiple, add_row_major_products, column_dots, dot, subtract_columns,
)  # fmt: skip


class Columns(NamedTuple):
    """Unit-length columns, addressed by slot."""

    sparse: bool
    length: int  # of a column, padded to whole lanes; vectors have one more lane
    values: Floats
    starts: Ints
    rows: RowIndices
    means: Floats  # the centring that a sparse column still lacks
    root_weights: Floats


@jit("inline")
def column_dot(columns: Columns, slot: int, vector: Floats) -> float:
    start, stop = columns.starts[slot], columns.starts[slot + 1]
    if not columns.sparse:
        return dot(columns.values, start, vector, columns.length)
    values, rows = columns.values, columns.rows
    even = odd = 0.0
    for e in range(start, stop, 2):  # columns are padded to an even length
        even += values[np.uint64(e)] * vector[rows[np.uint64(e)]]
        odd += values[np.uint64(e + 1)] * vector[rows[np.uint64(e + 1)]]
    return float(even + odd - columns.means[slot] * vector[-1])


@jit("inline")
def subtract_column(columns: Columns, slot: int, amount: float, vector: Floats) -> None:
    start, stop = columns.starts[slot], columns.starts[slot + 1]
    if not columns.sparse:
        add_multiple(columns.values, start, -amount, vector, columns.length)
        return
    values, rows = columns.values, columns.rows
    for e in range(start, stop, 2):
        vector[rows[np.uint64(e)]] -= amount * values[np.uint64(e)]
        vector[rows[np.uint64(e + 1)]] -= amount * values[np.uint64(e + 1)]
    vector[-1] -= amount * columns.means[slot]


@jit("step")
def settle(columns: Columns, vector: Floats) -> float:
    """Fold in the pending centring, and return the vector's squared length."""
    if vector[-1] != 0.0:
        add_multiple(columns.root_weights, 0, -vector[-1], vector, columns.length)
        vector[-1] = 0.0
    return dot(vector, 0, vector, columns.length)


@jit("step")
def dots(columns: Columns, slots: Ints, vector: Floats, out: Floats, offsets: Ints) -> None:
    """out[c] = (column slots[c])ᵀ·vector. `offsets` is scratch space."""
    for c in range(slots.size):
        if columns.sparse:
            out[c] = column_dot(columns, slots[c], vector)
        else:
            offsets[c] = columns.starts[slots[c]]
    if not columns.sparse:
        column_dots(columns.values, offsets[: slots.size], 0, columns.length, vector, out)


@jit("step")
def combine(columns: Columns, slots: Ints, amounts: Floats, out: Floats, offsets: Ints) -> float:
    """out = −Σ_c amounts[c]·(column slots[c]); returns ‖out‖². `offsets` is scratch space."""
    fill(out, 0.0)
    for c in range(slots.size):
        if columns.sparse:
            subtract_column(columns, slots[c], amounts[c], out)
        else:
            offsets[c] = columns.starts[slots[c]]
    if not columns.sparse:
        subtract_columns(columns.values, offsets[: slots.size], 0, columns.length, amounts, out)
    return settle(columns, out)


@jit("step")
def bundle_dots(columns: Columns, slots: Ints, bundle: Floats, out: Floats, offsets: Ints) -> None:
    """`dots` for eight settled vectors at once."""
    fill(out[: LANES * (slots.size + LANES)], 0.0)
    for c in range(slots.size):
        start, stop = columns.starts[slots[c]], columns.starts[slots[c] + 1]
        if columns.sparse:
            store(out, LANES * c, sparse_products(columns.values, columns.rows, start, stop, bundle))
        offsets[c] = start
    if not columns.sparse:
        add_column_products(columns.values, offsets[: slots.size], columns.length, bundle, out)


@jit("step")
def bundle_combine(columns: Columns, amounts: Floats, out: Floats) -> None:
    """out = Σ amounts[slot]·(column slot) over all slots, for a bundle of amounts."""
    fill(out, 0.0)
    count, n = columns.starts.size - 1, columns.length
    if not columns.sparse:
        add_row_major_products(columns.values, n, 0, count, 0, n, amounts, out)
        return
    centring = splat(0.0)
    for slot in range(count):
        amount = load(amounts, LANES * slot)
        centring += columns.means[slot] * amount
        for e in range(columns.starts[slot], columns.starts[slot + 1]):
            at = LANES * columns.rows[np.uint64(e)]
            store(out, at, load(out, at) + broadcast(columns.values, e) * amount)
    for i in range(n):
        store(out, LANES * i, load(out, LANES * i) - columns.root_weights[i] * centring)


@jit("step")
def bundle_columns(columns: Columns, slots: Ints, out: Floats) -> None:
    """Write up to eight columns, centred, as a bundle."""
    fill(out[:LANES], 0.0)
    if not columns.sparse:
        for c in range(slots.size):
            column = columns.values[columns.starts[slots[c]] :]
            for i in range(columns.length):
                out[np.uint64(LANES * i + c)] = column[i]
        return
    for c in range(slots.size):
        out[c] = -columns.means[slots[c]]
    centring = load(out, 0)
    for i in range(columns.length):
        store(out, LANES * i, columns.root_weights[i] * centring)
    for c in range(slots.size):
        for e in range(columns.starts[slots[c]], columns.starts[slots[c] + 1]):
            out[LANES * columns.rows[e] + c] += columns.values[e]


@jit("inline")
def _stays_sparse(problem: Problem, j: int) -> bool:
    """Centring on the side cancels when the mean dwarfs the spread; such a column is nearly full."""
    return bool(abs(problem.table[MEAN, j]) * problem.table[INVERSE_NORM, j] < 4.0)


@jit("step")
def _normalise(column: Floats, problem: Problem, j: int) -> None:
    """Remove what rounding left of the mean, and scale to unit length."""
    if problem.centred:
        left = dot(problem.root_weights, 0, column, column.size)
        add_multiple(problem.root_weights, 0, -left, column, column.size)
    scale = problem.table[INVERSE_NORM, j]
    for i in range(0, column.size, LANES):
        store(column, i, scale * load(column, i))


@jit("step")
def _gather_dense(problem: Problem, features: Ints, first: int, columns: Columns) -> None:
    design, n, rows = problem.design, columns.length, problem.rows
    row_step = design.n_columns if design.layout == ROW_MAJOR else 1
    column_step = 1 if design.layout == ROW_MAJOR else design.n_rows
    # Row-major columns are read a band of rows at a time, so that neighbours share cache lines.
    band = 32 if design.layout == ROW_MAJOR else n
    for top in range(0, rows.size, band):
        for slot in range(first, features.size):
            source = design.values[features[slot] * column_step :]
            column, mean = columns.values[slot * n :], problem.table[MEAN, features[slot]]
            for k in range(np.uint64(top), np.uint64(min(top + band, rows.size))):
                column[k] = problem.root_weights[k] * (source[np.uint64(rows[k] * row_step)] - mean)
    for slot in range(first, features.size):
        fill(columns.values[slot * n + rows.size : (slot + 1) * n], 0.0)
        _normalise(columns.values[slot * n : (slot + 1) * n], problem, features[slot])


@jit("step")
def _gather_sparse(problem: Problem, features: Ints, columns: Columns) -> None:
    design = problem.design
    for slot in range(features.size):
        j, start, stop = features[slot], columns.starts[slot], columns.starts[slot + 1]
        values, rows = columns.values[start:stop], columns.rows[start:stop]
        source = design.values[design.starts[j] : design.starts[j + 1]]
        source_rows = design.rows[design.starts[j] : design.starts[j + 1]]
        mean, scale = problem.table[MEAN, j], problem.table[INVERSE_NORM, j]
        if _stays_sparse(problem, j):
            values[-1], rows[-1] = 0.0, 0
            for e in range(source.size):
                rows[e] = source_rows[e]
                values[e] = source[e] * scale * problem.root_weights[source_rows[e]]
            columns.means[slot] = mean * scale
        else:
            fill(values, 0.0)
            for e in range(source.size):
                values[source_rows[e]] = source[e]
            for i in range(values.size):
                rows[i], values[i] = i, (values[i] - mean) * problem.root_weights[i]
            _normalise(values, problem, j)


@jit("allocating")
def no_columns(problem: Problem) -> Columns:
    return Columns(
        problem.design.layout == SPARSE, problem.target.size - LANES, aligned(0),
        np.empty(0, np.int64), np.empty(0, np.uint32), aligned(0), problem.root_weights,
    )  # fmt: skip


@jit("allocating")
def gather(problem: Problem, features: Ints, origins: Ints, old: Columns) -> Columns:
    """Copy out `features`. The leading ones are in `old`, at slots `origins`; it is used up."""
    design, n = problem.design, old.length
    starts = np.empty(features.size + 1, np.int64)
    starts[0] = 0
    for slot in range(features.size):
        j, size = features[slot], n
        if old.sparse and _stays_sparse(problem, j):
            size = (design.starts[j + 1] - design.starts[j] + 1) & -2
        starts[slot + 1] = starts[slot] + size

    values, rows = old.values, old.rows
    if starts[-1] > values.size:
        most = design.values.size if old.sparse else n * design.n_columns
        values = aligned(max(starts[-1], min(max(4 * starts[-1], 1 << 20), most)))
        rows = np.empty(values.size if old.sparse else 0, np.uint32)
    columns = Columns(old.sparse, n, values, starts, rows, zeros(features.size), old.root_weights)
    if old.sparse:
        _gather_sparse(problem, features, columns)
        return columns
    for slot in range(origins.size):
        if origins[slot] != slot or values.size != old.values.size:
            copy(old.values[origins[slot] * n : (origins[slot] + 1) * n], values[slot * n :])
    _gather_dense(problem, features, origins.size, columns)
    return columns
