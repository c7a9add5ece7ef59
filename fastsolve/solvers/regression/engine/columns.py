"""A compact copy of some columns of A, and the few operations that solvers need on them.

Dense columns are stored centred. Centring a sparse one would fill it, so it keeps its mean aside.
A vector r then stands for r − root_weights·r[-1], until `settle` folds that last entry in.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, broadcast, load, load_at, splat, store
from fastsolve.linalg.design import sparse_products
from fastsolve.linalg.products import (
    add_column_products,
    add_multiple,
    add_row_major_products,
    column_dots,
    dot,
    eight_offsets,
    subtract_columns,
)
from fastsolve.linalg.vectors import fill

UNROLL = 4  # sparse columns are padded with zeros to a multiple of this, so that loops unroll


class Columns(NamedTuple):
    """Unit-length columns, addressed by slot."""

    sparse: bool
    centred: bool
    length: int  # of a column, padded to whole lanes; vectors have eight more entries
    values: Floats
    starts: Ints  # of each column in `values`, and then the end of the last
    rows: RowIndices  # of each value of a sparse column
    means: Floats  # the centring that a sparse column still lacks
    root_weights: Floats
    offsets: Ints  # scratch space, with an entry for each slot


@jit("allocating")
def no_columns(sparse: bool, centred: bool, root_weights: Floats, memory: Floats) -> Columns:
    """An empty set, which will keep its first columns in `memory`."""
    no_slots = np.empty(0, np.int64)
    return Columns(
        sparse=sparse,
        centred=centred,
        length=root_weights.size - LANES,
        values=memory,
        starts=no_slots,
        rows=np.empty(memory.size if sparse else 0, np.uint32),
        means=memory[:0],
        root_weights=root_weights,
        offsets=no_slots,
    )


@jit("inline")
def _entry_times(columns: Columns, entry: int, vector: Floats) -> float:
    at = np.uint64(entry)  # an unsigned index is not tested for wrapping round
    return float(columns.values[at] * vector[columns.rows[at]])


@jit("inline")
def _subtract_entry(columns: Columns, entry: int, amount: float, vector: Floats) -> None:
    at = np.uint64(entry)
    vector[columns.rows[at]] -= amount * columns.values[at]


@jit("inline")
def column_dot(columns: Columns, slot: int, vector: Floats) -> float:
    """(column slot)ᵀ·vector."""
    start = columns.starts[slot]
    if not columns.sparse:
        return dot(columns.values, start, vector, columns.length)
    a = b = c = d = 0.0  # four sums, so that no addition waits for the one before
    for entry in range(start, columns.starts[slot + 1], UNROLL):
        a += _entry_times(columns, entry, vector)
        b += _entry_times(columns, entry + 1, vector)
        c += _entry_times(columns, entry + 2, vector)
        d += _entry_times(columns, entry + 3, vector)
    return float(a + b + (c + d) - columns.means[slot] * vector[-1])


@jit("inline")
def subtract_column(columns: Columns, slot: int, amount: float, vector: Floats) -> None:
    """vector −= amount·(column slot)."""
    start = columns.starts[slot]
    if not columns.sparse:
        add_multiple(columns.values, start, -amount, vector, columns.length)
        return
    for entry in range(start, columns.starts[slot + 1], UNROLL):
        _subtract_entry(columns, entry, amount, vector)
        _subtract_entry(columns, entry + 1, amount, vector)
        _subtract_entry(columns, entry + 2, amount, vector)
        _subtract_entry(columns, entry + 3, amount, vector)
    vector[-1] -= amount * columns.means[slot]


@jit("step")
def centre(vector: Floats, root_weights: Floats) -> None:
    """Remove the weighted mean."""
    mean = dot(root_weights, 0, vector, vector.size)
    add_multiple(root_weights, 0, -mean, vector, vector.size)


@jit("step")
def settle(columns: Columns, vector: Floats) -> float:
    """Fold in the pending centring, and return the vector's squared length."""
    if columns.sparse and columns.centred:
        # The mean is measured afresh, so that rounding in the last entry cannot build up.
        centre(vector[: columns.length], columns.root_weights)
        vector[-1] = 0.0
    return dot(vector, 0, vector, columns.length)


@jit("step")
def _list_offsets(columns: Columns, slots: Ints) -> None:
    for c in range(slots.size):
        columns.offsets[c] = columns.starts[np.uint64(slots[c])]


@jit("step")
def dots(columns: Columns, slots: Ints, vector: Floats, out: Floats) -> None:
    """out[c] = (column slots[c])ᵀ·vector."""
    if columns.sparse:
        for c in range(slots.size):
            out[c] = column_dot(columns, slots[c], vector)
    else:
        _list_offsets(columns, slots)
        column_dots(columns.values, columns.offsets[: slots.size], 0, columns.length, vector, out)


@jit("step")
def combine(columns: Columns, slots: Ints, amounts: Floats, out: Floats) -> float:
    """Set out = −Σ_c amounts[c]·(column slots[c]), and return ‖out‖²."""
    fill(out, 0.0)
    if columns.sparse:
        for c in range(slots.size):
            subtract_column(columns, slots[c], amounts[c], out)
    else:
        _list_offsets(columns, slots)
        offsets = columns.offsets[: slots.size]
        subtract_columns(columns.values, offsets, 0, columns.length, amounts, out)
    return settle(columns, out)


@jit("step")
def bundle_dots(columns: Columns, slots: Ints, bundle: Floats, out: Floats) -> None:
    """`dots` for eight settled vectors at once."""
    fill(out[: LANES * (slots.size + LANES)], 0.0)
    if columns.sparse:
        for c in range(slots.size):
            start = columns.starts[slots[c]]
            end = columns.starts[slots[c] + 1]
            store(out, LANES * c, sparse_products(columns.values, columns.rows, start, end, bundle))
    else:
        _list_offsets(columns, slots)
        offsets = columns.offsets[: slots.size]
        add_column_products(columns.values, offsets, columns.length, bundle, out)


@jit("step")
def bundle_combine(columns: Columns, amounts: Floats, out: Floats) -> None:
    """out = Σ amounts[slot]·(column slot) over all slots, for a bundle of amounts."""
    fill(out, 0.0)
    count = columns.starts.size - 1
    n = columns.length
    if not columns.sparse:
        add_row_major_products(columns.values, n, 0, count, 0, n, amounts, out)
        return
    centring = splat(0.0)
    for slot in range(count):
        amount = load(amounts, LANES * slot)
        centring += columns.means[slot] * amount
        for entry in range(columns.starts[slot], columns.starts[slot + 1]):
            at = LANES * columns.rows[np.uint64(entry)]
            store(out, at, load(out, at) + broadcast(columns.values, entry) * amount)
    for i in range(n):
        store(out, LANES * i, load(out, LANES * i) - columns.root_weights[i] * centring)


@jit("inline")
def eight_starts(lines: Ints, first: int, n: int) -> tuple[int, ...]:
    """Where eight of `lines`, from `first` on, start in a matrix whose lines hold `n` values."""
    k = eight_offsets(lines, first, 1)
    return k[0] * n, k[1] * n, k[2] * n, k[3] * n, k[4] * n, k[5] * n, k[6] * n, k[7] * n


@jit("step")
def bundle_columns(columns: Columns, slots: Ints, out: Floats) -> None:
    """Write up to eight columns, centred, as a bundle."""
    if not columns.sparse:
        starts = eight_starts(slots, 0, columns.length)
        for i in range(columns.length):
            store(out, LANES * i, load_at(columns.values, starts, i))
        return
    # The first row of `out` serves to bring the means into one register.
    store(out, 0, splat(0.0))
    for c in range(slots.size):
        out[c] = -columns.means[slots[c]]
    centring = load(out, 0)
    for i in range(columns.length):
        store(out, LANES * i, columns.root_weights[i] * centring)
    for c in range(slots.size):
        for entry in range(columns.starts[slots[c]], columns.starts[slots[c] + 1]):
            at = np.uint64(entry)
            out[LANES * columns.rows[at] + c] += columns.values[at]
