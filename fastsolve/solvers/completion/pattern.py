"""The observed positions, and the three products that every completion solver is made of.

*Entries* are values at those positions. Factors are row-major, and whole lanes wide. A well-filled
pattern keeps an entry for every position, zero in the gaps, and its products go to BLAS.
"""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    broadcast,
    load,
    load_first,
    splat,
    store,
    store_first,
    totals,
)
from fastsolve.linalg.lapack import multiply, multiply_by_transpose
from fastsolve.linalg.vectors import fill

WORK_PER_CALL = 3e8  # the multiplications between returns to Python, where Ctrl-C is seen


class Pattern(NamedTuple):
    n_rows: int
    n_columns: int
    starts: Ints  # of each row's entries, and the end; empty when dense
    columns: RowIndices
    ones: Floats  # the entries of a matrix of ones


@jit("inline")
def _offset(columns: RowIndices, e: int, width: int) -> int:
    """Where a right factor's row for entry e starts."""
    return np.int64(columns[np.uint64(e)]) * width  # type: ignore[return-value]


@jit("inline")
def _four_offsets(columns: RowIndices, e: int, last: int, width: int) -> tuple[int, ...]:
    """Those of entry e and the next three. The row's `last` entry stands in for any beyond it."""
    return (
        _offset(columns, min(e, last), width),
        _offset(columns, min(e + 1, last), width),
        _offset(columns, min(e + 2, last), width),
        _offset(columns, min(e + 3, last), width),
    )


# The products are entries, so that Python and every kernel share one compiled copy of each.
@jit("entry")
def times(pattern: Pattern, entries: Floats, right: Floats, out: Floats) -> None:
    """out = entries·right."""
    width = right.size // pattern.n_columns
    if pattern.starts.size == 0:
        multiply(entries, False, pattern.n_rows, pattern.n_columns, width, right, out)
        return
    columns = pattern.columns
    for i in range(pattern.n_rows):
        start = pattern.starts[i]
        stop = pattern.starts[i + 1]
        # Two entries by two vectors at a time give four sums that need not wait for each other.
        for low in range(0, width, 2 * LANES):
            high = min(low + LANES, width - LANES)  # equal to `low` if only one vector is left
            even_low = even_high = odd_low = odd_high = splat(0.0)
            for e in range(start, stop - 1, 2):
                even = _offset(columns, e, width)
                odd = _offset(columns, e + 1, width)
                even_low += broadcast(entries, e) * load(right, even + low)
                odd_low += broadcast(entries, e + 1) * load(right, odd + low)
                if high > low:
                    even_high += broadcast(entries, e) * load(right, even + high)
                    odd_high += broadcast(entries, e + 1) * load(right, odd + high)
            if (stop - start) & 1:
                last = _offset(columns, stop - 1, width)
                even_low += broadcast(entries, stop - 1) * load(right, last + low)
                even_high += broadcast(entries, stop - 1) * load(right, last + high)
            store(out, i * width + high, even_high + odd_high)
            store(out, i * width + low, even_low + odd_low)


@jit("entry")
def transposed_times(pattern: Pattern, entries: Floats, left: Floats, out: Floats) -> None:
    """out = entriesᵀ·left."""
    width = left.size // pattern.n_rows
    if pattern.starts.size == 0:
        multiply(entries, True, pattern.n_columns, pattern.n_rows, width, left, out)
        return
    columns = pattern.columns
    fill(out, 0.0)
    for i in range(pattern.n_rows):
        for low in range(0, width, 2 * LANES):
            high = min(low + LANES, width - LANES)  # equal to `low` if only one vector is left
            left_low = load(left, i * width + low)
            left_high = load(left, i * width + high)
            for e in range(pattern.starts[i], pattern.starts[i + 1]):
                row = _offset(columns, e, width)
                entry = broadcast(entries, e)
                store(out, row + low, load(out, row + low) + entry * left_low)
                if high > low:
                    store(out, row + high, load(out, row + high) + entry * left_high)


@jit("entry")
def sample(pattern: Pattern, left: Floats, right: Floats, kept: float, out: Floats) -> None:
    """out = kept·out + the entries of left·rightᵀ, for `kept` of 0 or 1."""
    width = left.size // pattern.n_rows
    if pattern.starts.size == 0:
        multiply_by_transpose(left, right, pattern.n_rows, width, pattern.n_columns, kept, out)
        for e in range(out.size):
            out[e] *= pattern.ones[e]
        return
    columns = pattern.columns
    for i in range(pattern.n_rows):
        last = pattern.starts[i + 1] - 1
        # Eight inner products at a time, whose totals fill one vector.
        for e in range(pattern.starts[i], last + 1, LANES):
            at = _four_offsets(columns, e, last, width) + _four_offsets(columns, e + 4, last, width)
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for k in range(0, width, LANES):
                row = load(left, i * width + k)
                s0 += row * load(right, at[0] + k)
                s1 += row * load(right, at[1] + k)
                s2 += row * load(right, at[2] + k)
                s3 += row * load(right, at[3] + k)
                s4 += row * load(right, at[4] + k)
                s5 += row * load(right, at[5] + k)
                s6 += row * load(right, at[6] + k)
                s7 += row * load(right, at[7] + k)
            products = totals((s0, s1, s2, s3, s4, s5, s6, s7))
            remaining = last + 1 - e
            if kept:
                products += load_first(out, e, remaining)
            store_first(out, e, remaining, products)
