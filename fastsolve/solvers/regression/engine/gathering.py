"""Copy the working set's columns out of X, centred, weighted and scaled to unit length."""

import numpy as np

from fastsolve.arrays import Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, broadcast, load, load_at, load_first, store
from fastsolve.linalg.design import ROW_MAJOR, SPARSE
from fastsolve.linalg.products import eight_offsets
from fastsolve.linalg.vectors import aligned, copy, fill, zeros
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.columns import UNROLL, Columns, centre, eight_starts
from fastsolve.solvers.regression.engine.problem import (
    INVERSE_NORM,
    MEAN,
    Problem,
    mean_in_deviations,
)

_LARGE_MEAN = 4.0  # deviations


@jit("inline")
def _has_large_mean(problem: Problem, j: int) -> bool:
    """Keeping such a column's mean aside would cancel digits. If sparse, it is nearly full."""
    return mean_in_deviations(problem, j) > _LARGE_MEAN


@jit("step")
def lay_out(problem: Problem, features: Ints, starts: Ints) -> None:
    """Find where the copy of each of `features` will start."""
    design = problem.design
    starts[0] = 0
    for slot in range(features.size):
        j = features[slot]
        if design.layout == SPARSE and not _has_large_mean(problem, j):
            nonzeros = design.starts[j + 1] - design.starts[j]
            size = (nonzeros + UNROLL - 1) // UNROLL * UNROLL
        else:
            size = problem.target.size - LANES
        starts[slot + 1] = starts[slot] + size


@jit("allocating")
def with_layout(old: Columns, starts: Ints, entries_of_x: int) -> Columns:
    """Unfilled columns at `starts`, in the memory of `old` if that is enough."""
    values = old.values
    rows = old.rows
    needed = starts[-1]
    if needed > values.size:
        values = aligned(max(needed, min(costs.COLUMN_GROWTH * needed, entries_of_x)))
        rows = np.empty(values.size if old.sparse else 0, np.uint32)
    return Columns(
        sparse=old.sparse,
        centred=old.centred,
        length=old.length,
        values=values,
        starts=starts,
        rows=rows,
        means=zeros(starts.size) if old.sparse else old.means,
        root_weights=old.root_weights,
        offsets=np.empty(starts.size, np.int64),
    )


@jit("step")
def _gather_dense(problem: Problem, features: Ints, first: int, columns: Columns) -> None:
    """Fill the slots from `first` on, reading X in the order that it is stored."""
    design = problem.design
    rows = problem.rows
    roots = problem.root_weights
    means = problem.table[MEAN]
    scales = problem.table[INVERSE_NORM]
    n = columns.length
    if design.layout == ROW_MAJOR:
        for k in range(0, n, LANES):
            row_starts = eight_starts(rows, k, design.n_columns)
            root = load(roots, k)
            for slot in range(first, features.size):
                j = features[np.uint64(slot)]
                x = load_at(design.values, row_starts, j) - broadcast(means, j)
                store(columns.values, slot * n + k, x * broadcast(scales, j) * root)
    else:
        for slot in range(first, features.size):
            j = features[slot]
            start = j * design.n_rows
            for k in range(0, n, LANES):
                if rows.size == design.n_rows:
                    x = load_first(design.values, start + k, rows.size - k)
                else:
                    x = load_at(design.values, eight_offsets(rows, k, 1), start)
                store(columns.values, slot * n + k, (x - means[j]) * scales[j] * load(roots, k))
    for slot in range(first, features.size):
        if _has_large_mean(problem, features[slot]):
            centre(columns.values[slot * n : (slot + 1) * n], roots)


@jit("deferred")
def _gather_sparse(problem: Problem, features: Ints, first: int, columns: Columns) -> None:
    """Fill the slots from `first` on. A column with a large mean is stored in full, centred."""
    design = problem.design
    roots = problem.root_weights
    for slot in range(first, features.size):
        j = features[slot]
        mean = problem.table[MEAN, j]
        scale = problem.table[INVERSE_NORM, j]
        source = design.values[design.starts[j] : design.starts[j + 1]]
        source_rows = design.rows[design.starts[j] : design.starts[j + 1]]
        values = columns.values[columns.starts[slot] : columns.starts[slot + 1]]
        rows = columns.rows[columns.starts[slot] : columns.starts[slot + 1]]
        if _has_large_mean(problem, j):
            fill(values, 0.0)
            for e in range(source.size):
                values[source_rows[e]] = source[e]
            for i in range(values.size):
                rows[i] = i
                values[i] = (values[i] - mean) * scale * roots[i]
            centre(values, roots)
        else:
            # The padding names different rows, so that its updates do not wait for one another.
            for e in range(UNROLL):
                values[values.size - UNROLL + e] = 0.0
                rows[values.size - UNROLL + e] = e
            for e in range(source.size):
                rows[e] = source_rows[e]
                values[e] = source[e] * scale * roots[source_rows[e]]
            columns.means[slot] = mean * scale


@jit("step")
def gather(problem: Problem, features: Ints, origins: Ints, old: Columns, columns: Columns) -> None:
    """Copy out `features`. The leading ones are in `old`, at slots `origins`, which ascend."""
    same_memory = columns.values.size == old.values.size
    for slot in range(origins.size):
        source = old.starts[origins[slot]]
        target = columns.starts[slot]
        size = columns.starts[slot + 1] - target
        in_place = same_memory and source == target
        if not in_place:
            copy(old.values[source : source + size], columns.values[target:])
        if columns.sparse:
            columns.means[slot] = old.means[origins[slot]]
            if not in_place:
                for e in range(size):
                    columns.rows[np.uint64(target + e)] = old.rows[np.uint64(source + e)]
    if columns.sparse:
        _gather_sparse(problem, features, origins.size, columns)
    else:
        _gather_dense(problem, features, origins.size, columns)
