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


class Pattern(NamedTuple):
    n_rows: int
    n_columns: int
    starts: Ints  # of each row's entries, and the end; empty when dense
    columns: RowIndices
    ones: Floats  # the entries of a matrix of ones


@jit("inline")
def _at(pattern: Pattern, e: int, width: int) -> int:
    return np.int64(pattern.columns[e]) * width  # type: ignore[return-value]


@jit("inline")
def _four_offsets(pattern: Pattern, e: int, last: int, width: int) -> tuple[int, ...]:
    """Past a row's `last` entry, that one stands in."""
    a, b = _at(pattern, min(e, last), width), _at(pattern, min(e + 1, last), width)
    return a, b, _at(pattern, min(e + 2, last), width), _at(pattern, min(e + 3, last), width)


@jit("step")
def times(pattern: Pattern, entries: Floats, right: Floats, out: Floats) -> None:
    """out = entries·right."""
    width = right.size // pattern.n_columns
    if pattern.starts.size == 0:
        multiply(entries, False, pattern.n_rows, pattern.n_columns, width, right, out)
        return
    for i in range(pattern.n_rows):
        start, stop = pattern.starts[i], pattern.starts[i + 1]
        for k in range(0, width, 2 * LANES):
            other = min(k + LANES, width - LANES)
            a = b = c = d = splat(0.0)
            for e in range(start, stop - 1, 2):
                first, second = _at(pattern, e, width), _at(pattern, e + 1, width)
                a += broadcast(entries, e) * load(right, first + k)
                c += broadcast(entries, e + 1) * load(right, second + k)
                if other > k:
                    b += broadcast(entries, e) * load(right, first + other)
                    d += broadcast(entries, e + 1) * load(right, second + other)
            if (stop - start) & 1:
                a += broadcast(entries, stop - 1) * load(right, _at(pattern, stop - 1, width) + k)
                b += broadcast(entries, stop - 1) * load(
                    right, _at(pattern, stop - 1, width) + other
                )
            store(out, i * width + other, b + d)
            store(out, i * width + k, a + c)


@jit("step")
def transposed_times(pattern: Pattern, entries: Floats, left: Floats, out: Floats) -> None:
    """out = entriesᵀ·left."""
    width = left.size // pattern.n_rows
    if pattern.starts.size == 0:
        multiply(entries, True, pattern.n_columns, pattern.n_rows, width, left, out)
        return
    fill(out, 0.0)
    for i in range(pattern.n_rows):
        for k in range(0, width, 2 * LANES):
            other = min(k + LANES, width - LANES)
            a, b = load(left, i * width + k), load(left, i * width + other)
            for e in range(pattern.starts[i], pattern.starts[i + 1]):
                at, entry = _at(pattern, e, width), broadcast(entries, e)
                store(out, at + k, load(out, at + k) + entry * a)
                if other > k:
                    store(out, at + other, load(out, at + other) + entry * b)


@jit("step")
def sample(pattern: Pattern, left: Floats, right: Floats, kept: float, out: Floats) -> None:
    """out = kept·out + the entries of left·rightᵀ, for `kept` of 0 or 1."""
    width = left.size // pattern.n_rows
    if pattern.starts.size == 0:
        multiply_by_transpose(left, right, pattern.n_rows, width, pattern.n_columns, kept, out)
        for e in range(out.size):
            out[e] *= pattern.ones[e]
        return
    for i in range(pattern.n_rows):
        last = pattern.starts[i + 1] - 1
        for e in range(pattern.starts[i], last + 1, LANES):
            at = _four_offsets(pattern, e, last, width) + _four_offsets(pattern, e + 4, last, width)
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for k in range(0, width, LANES):
                row = load(left, i * width + k)
                s0, s1 = s0 + row * load(right, at[0] + k), s1 + row * load(right, at[1] + k)
                s2, s3 = s2 + row * load(right, at[2] + k), s3 + row * load(right, at[3] + k)
                s4, s5 = s4 + row * load(right, at[4] + k), s5 + row * load(right, at[5] + k)
                s6, s7 = s6 + row * load(right, at[6] + k), s7 + row * load(right, at[7] + k)
            found = totals((s0, s1, s2, s3, s4, s5, s6, s7))
            store_first(
                out, e, last + 1 - e, found + load_first(out, e, last + 1 - e) if kept else found
            )
