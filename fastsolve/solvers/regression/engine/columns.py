"""A compact copy of some columns of A, and the few operations that solvers need on them.

Dense columns are stored centred. Sparse ones keep their mean aside: a vector r then stands for
r − root_weights·r[-1], until `settle` folds that last entry in.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, broadcast, load, load_at, load_first, splat, store
from fastsolve.linalg.design import ROW_MAJOR, SPARSE, sparse_products
from fastsolve.linalg.products import (
    add_column_products,
    add_multiple,
    add_row_major_products,
    column_dots,
    dot,
    eight_offsets,
    subtract_columns,
)
from fastsolve.linalg.vectors import aligned, copy, fill, zeros
from fastsolve.solvers.regression.engine.problem import (
    INVERSE_NORM,
    MEAN,
    Problem,
    mean_in_deviations,
)

_RUN = 4  # sparse columns are padded with zeros to a multiple of this


class Columns(NamedTuple):
    """Unit-length columns, addressed by slot."""

    sparse: bool
    centred: bool
    length: int  # of a column, padded to whole lanes; vectors have one more lane
    values: Floats
    starts: Ints
    rows: RowIndices
    means: Floats  # the centring that a sparse column still lacks
    root_weights: Floats
    offsets: Ints  # scratch space, with an entry for each slot


@jit("inline")
def column_dot(columns: Columns, slot: int, vector: Floats) -> float:
    start, stop = columns.starts[slot], columns.starts[slot + 1]
    if not columns.sparse:
        return dot(columns.values, start, vector, columns.length)
    values, rows = columns.values, columns.rows
    a = b = c = d = 0.0
    for e in range(start, stop, _RUN):
        a, b = a + values[e] * vector[rows[e]], b + values[e + 1] * vector[rows[e + 1]]
        c, d = c + values[e + 2] * vector[rows[e + 2]], d + values[e + 3] * vector[rows[e + 3]]
    return float(a + b + (c + d) - columns.means[slot] * vector[-1])


@jit("inline")
def subtract_column(columns: Columns, slot: int, amount: float, vector: Floats) -> None:
    start, stop = columns.starts[slot], columns.starts[slot + 1]
    if not columns.sparse:
        add_multiple(columns.values, start, -amount, vector, columns.length)
        return
    values, rows = columns.values, columns.rows
    for e in range(start, stop, _RUN):
        vector[rows[e]] -= amount * values[e]
        vector[rows[e + 1]] -= amount * values[e + 1]
        vector[rows[e + 2]] -= amount * values[e + 2]
        vector[rows[e + 3]] -= amount * values[e + 3]
    vector[-1] -= amount * columns.means[slot]


@jit("step")
def settle(columns: Columns, vector: Floats) -> float:
    """Fold in the pending centring, and return the vector's squared length."""
    if columns.sparse and columns.centred:
        _recentre(vector[: columns.length], columns.root_weights)  # measured, so it cannot drift
        vector[-1] = 0.0
    return dot(vector, 0, vector, columns.length)


@jit("step")
def dots(columns: Columns, slots: Ints, vector: Floats, out: Floats) -> None:
    """out[c] = (column slots[c])ᵀ·vector."""
    for c in range(slots.size):
        if columns.sparse:
            out[c] = column_dot(columns, slots[c], vector)
        else:
            columns.offsets[c] = columns.starts[slots[c]]
    if not columns.sparse:
        column_dots(columns.values, columns.offsets[: slots.size], 0, columns.length, vector, out)


@jit("step")
def combine(columns: Columns, slots: Ints, amounts: Floats, out: Floats) -> float:
    """out = −Σ_c amounts[c]·(column slots[c]); returns ‖out‖²."""
    fill(out, 0.0)
    for c in range(slots.size):
        if columns.sparse:
            subtract_column(columns, slots[c], amounts[c], out)
        else:
            columns.offsets[c] = columns.starts[slots[c]]
    if not columns.sparse:
        subtract_columns(
            columns.values, columns.offsets[: slots.size], 0, columns.length, amounts, out
        )
    return settle(columns, out)


@jit("step")
def bundle_dots(columns: Columns, slots: Ints, bundle: Floats, out: Floats) -> None:
    """`dots` for eight settled vectors at once."""
    fill(out[: LANES * (slots.size + LANES)], 0.0)
    for c in range(slots.size):
        start, stop = columns.starts[slots[c]], columns.starts[slots[c] + 1]
        if columns.sparse:
            store(
                out, LANES * c, sparse_products(columns.values, columns.rows, start, stop, bundle)
            )
        columns.offsets[c] = start
    if not columns.sparse:
        add_column_products(
            columns.values, columns.offsets[: slots.size], columns.length, bundle, out
        )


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
            at = LANES * columns.rows[e]
            store(out, at, load(out, at) + broadcast(columns.values, e) * amount)
    for i in range(n):
        store(out, LANES * i, load(out, LANES * i) - columns.root_weights[i] * centring)


@jit("inline")
def _eight_starts(lines: Ints, first: int, n: int) -> tuple[int, ...]:
    """Where eight of `lines` start, if each holds `n` values."""
    k = eight_offsets(lines, first, 1)
    return k[0] * n, k[1] * n, k[2] * n, k[3] * n, k[4] * n, k[5] * n, k[6] * n, k[7] * n


@jit("step")
def bundle_columns(columns: Columns, slots: Ints, out: Floats) -> None:
    """Write up to eight columns, centred, as a bundle."""
    fill(out[:LANES], 0.0)
    if not columns.sparse:
        at = _eight_starts(slots, 0, columns.length)
        for i in range(columns.length):
            store(out, LANES * i, load_at(columns.values, at, i))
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
def _has_large_mean(problem: Problem, j: int) -> bool:
    """Centring such a column on the side would cancel. If sparse, it is nearly full anyway."""
    return mean_in_deviations(problem, j) > 4.0


@jit("step")
def _recentre(column: Floats, root_weights: Floats) -> None:
    """Remove the weighted mean."""
    add_multiple(root_weights, 0, -dot(root_weights, 0, column, column.size), column, column.size)


@jit("step")
def _gather_dense(problem: Problem, features: Ints, first: int, columns: Columns) -> None:
    design, n, rows, roots = problem.design, columns.length, problem.rows, problem.root_weights
    means, scales, p = problem.table[MEAN], problem.table[INVERSE_NORM], design.n_columns
    if design.layout == ROW_MAJOR:
        for k in range(0, n, LANES):
            at, root = _eight_starts(rows, k, p), load(roots, k)
            for slot in range(first, features.size):
                j = features[slot]
                x = load_at(design.values, at, j) - broadcast(means, j)
                store(columns.values, slot * n + k, x * broadcast(scales, j) * root)
    else:
        for slot in range(first, features.size):
            j, top = features[slot], features[slot] * design.n_rows
            for k in range(0, n, LANES):
                if rows.size == design.n_rows:
                    x = load_first(design.values, top + k, rows.size - k)
                else:
                    x = load_at(design.values, eight_offsets(rows, k, 1), top)
                store(columns.values, slot * n + k, (x - means[j]) * scales[j] * load(roots, k))
    for slot in range(first, features.size):
        if _has_large_mean(problem, features[slot]):
            _recentre(columns.values[slot * n : (slot + 1) * n], roots)


@jit("deferred")
def _gather_sparse(problem: Problem, features: Ints, first: int, columns: Columns) -> None:
    design = problem.design
    for slot in range(first, features.size):
        j, start, stop = features[slot], columns.starts[slot], columns.starts[slot + 1]
        values, rows = columns.values[start:stop], columns.rows[start:stop]
        source = design.values[design.starts[j] : design.starts[j + 1]]
        source_rows = design.rows[design.starts[j] : design.starts[j + 1]]
        mean, scale = problem.table[MEAN, j], problem.table[INVERSE_NORM, j]
        if not _has_large_mean(problem, j):
            for e in range(_RUN):
                values[values.size - _RUN + e], rows[values.size - _RUN + e] = 0.0, e
            for e in range(source.size):
                rows[e] = source_rows[e]
                values[e] = source[e] * scale * problem.root_weights[source_rows[e]]
            columns.means[slot] = mean * scale
        else:
            fill(values, 0.0)
            for e in range(source.size):
                values[source_rows[e]] = source[e]
            for i in range(values.size):
                rows[i], values[i] = i, (values[i] - mean) * scale * problem.root_weights[i]
            _recentre(values, problem.root_weights)


@jit("allocating")
def no_columns(sparse: bool, centred: bool, root_weights: Floats, memory: Floats) -> Columns:
    """An empty set, which will keep its first columns in `memory`."""
    rows = np.empty(memory.size * sparse, np.uint32)
    length, starts = root_weights.size - LANES, np.empty(0, np.int64)
    return Columns(sparse, centred, length, memory, starts, rows, memory[:0], root_weights, starts)


@jit("step")
def lay_out(problem: Problem, features: Ints, starts: Ints) -> None:
    """Find where the copy of each of `features` will start."""
    design, starts[0] = problem.design, 0
    for slot in range(features.size):
        j, size = features[slot], problem.target.size - LANES
        if design.layout == SPARSE and not _has_large_mean(problem, j):
            size = (design.starts[j + 1] - design.starts[j] + _RUN - 1) & -_RUN
        starts[slot + 1] = starts[slot] + size


@jit("allocating")
def with_layout(old: Columns, starts: Ints, entries_of_x: int) -> Columns:
    """Unfilled columns at `starts`, in the memory of `old` if that is enough."""
    values, rows = old.values, old.rows
    if starts[-1] > values.size:
        values = aligned(max(starts[-1], min(8 * starts[-1], entries_of_x)))
        rows = np.empty(values.size * old.sparse, np.uint32)
    means = zeros(starts.size) if old.sparse else old.means
    return Columns(
        old.sparse,
        old.centred,
        old.length,
        values,
        starts,
        rows,
        means,
        old.root_weights,
        np.empty(starts.size, np.int64),
    )


@jit("step")
def gather(problem: Problem, features: Ints, origins: Ints, old: Columns, columns: Columns) -> None:
    """Copy out `features`. The leading ones are in `old`, at slots `origins`, which ascend."""
    for slot in range(origins.size):
        source, target = old.starts[origins[slot]], columns.starts[slot]
        size = columns.starts[slot + 1] - target
        if source != target or columns.values.size != old.values.size:
            copy(old.values[source : source + size], columns.values[target:])
            for e in range(size * columns.sparse):
                columns.rows[target + e] = old.rows[source + e]
        if columns.sparse:
            columns.means[slot] = old.means[origins[slot]]
    if columns.sparse:
        _gather_sparse(problem, features, origins.size, columns)
    else:
        _gather_dense(problem, features, origins.size, columns)
