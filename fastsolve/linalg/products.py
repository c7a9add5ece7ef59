"""Register-blocked products of dense columns with vectors and bundles.

A bundle is eight vectors, interleaved so that one vector register holds entry i of all eight.
BLAS repacks the matrix for a product with eight vectors, which costs more than the product. These
kernels read it once, in place, and take columns by their offsets, so a subset needs no copy.

`count & -LANES` is `count` rounded down to whole lanes.
"""

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    accumulate_tile,
    broadcast,
    load,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    total,
)

EACH_LANE = tuple(range(LANES))  # as the offsets of a tile, these transpose a bundle

# These were tuned on the benchmark workloads.
_ROWS_AT_ONCE = 8  # each is a stream for the processor to follow
_PREFETCH_AHEAD = 64  # values along a row
_COLUMNS_AT_ONCE = 4096  # their sums stay in the second-level cache


@jit("step")
def add_row_major_products(
    values: Floats,
    stride: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
    bundle: Floats,
    out: Floats,
) -> None:
    """out[j] += Σᵢ values[i·stride + j]·bundle[i] over a block of rows and columns."""
    for start in range(left, right, _COLUMNS_AT_ONCE):
        stop = min(start + _COLUMNS_AT_ONCE, right)
        whole = start + ((stop - start) & -LANES)
        for first in range(top, bottom, _ROWS_AT_ONCE):
            last = min(first + _ROWS_AT_ONCE, bottom)
            for j in range(start, whole, LANES):
                for i in range(first, last):
                    prefetch(values, i * stride + j + _PREFETCH_AHEAD)
                at = (j, j + 1, j + 2, j + 3, j + 4, j + 5, j + 6, j + 7)
                accumulate_tile(values, at, stride, first, last, (bundle,), out, LANES * j, LANES)
            for j in range(whole, stop):
                sums = load(out, LANES * j)
                for i in range(first, last):
                    sums += broadcast(values, i * stride + j) * load(bundle, LANES * i)
                store(out, LANES * j, sums)


@jit("inline")
def _four_offsets(starts: Ints, first: int, spacing: int, last: int) -> tuple[int, ...]:
    return (
        starts[np.uint64(min(first, last))],
        starts[np.uint64(min(first + spacing, last))],
        starts[np.uint64(min(first + 2 * spacing, last))],
        starts[np.uint64(min(first + 3 * spacing, last))],
    )


@jit("inline")
def eight_offsets(starts: Ints, first: int, spacing: int) -> tuple[int, ...]:
    """Eight of `starts`, `spacing` apart; past the end, the last one stands in."""
    half = _four_offsets(starts, first, spacing, starts.size - 1)
    return half + _four_offsets(starts, first + 4 * spacing, spacing, starts.size - 1)


@jit("step")
def add_column_products(
    values: Floats, starts: Ints, length: int, bundle: Floats, out: Floats
) -> None:
    """out[c] += Σᵢ values[starts[c] + i]·bundle[i]; `out` needs room for a padded count."""
    # Eight columns far apart make eight long streams, which the prefetcher follows.
    spacing = padded(starts.size) // LANES
    for c in range(spacing):
        at = eight_offsets(starts, c, spacing)
        accumulate_tile(values, at, 1, 0, length, (bundle,), out, LANES * c, LANES * spacing)


@jit("step")
def column_dots(
    values: Floats, starts: Ints, top: int, bottom: int, vector: Floats, out: Floats
) -> None:
    """out[c] = Σᵢ values[starts[c] + i]·vector[i] from `top`, which starts a lane, to `bottom`."""
    # Four columns share each load of the vector. Past the end, the last one is done again.
    spacing = (starts.size + 3) // 4
    last = starts.size - 1
    whole = bottom & -LANES
    for c in range(spacing):
        at = _four_offsets(starts, c, spacing, last)
        s0 = s1 = s2 = s3 = splat(0.0)
        if top <= whole < bottom:
            rest = bottom - whole
            entries = load_first(vector, whole, rest)
            s0 = load_first(values, at[0] + whole, rest) * entries
            s1 = load_first(values, at[1] + whole, rest) * entries
            s2 = load_first(values, at[2] + whole, rest) * entries
            s3 = load_first(values, at[3] + whole, rest) * entries
        for i in range(top, whole, LANES):
            entries = load(vector, i)
            s0 += load(values, at[0] + i) * entries
            s1 += load(values, at[1] + i) * entries
            s2 += load(values, at[2] + i) * entries
            s3 += load(values, at[3] + i) * entries
        out[c] = total(s0)
        out[np.uint64(min(c + spacing, last))] = total(s1)
        out[np.uint64(min(c + 2 * spacing, last))] = total(s2)
        out[np.uint64(min(c + 3 * spacing, last))] = total(s3)


@jit("step")
def subtract_columns(
    values: Floats, starts: Ints, top: int, bottom: int, amounts: Floats, vector: Floats
) -> None:
    """vector[i] −= Σ_c amounts[c]·values[starts[c] + i] over whole lanes from `top` to `bottom`."""
    # Four columns share each load and store of the vector. Past the end, the amounts are zero.
    last = starts.size - 1
    for c in range(0, starts.size, 4):
        at = _four_offsets(starts, c, 1, last)
        a0 = amounts[c]
        a1 = amounts[c + 1] if c + 1 <= last else 0.0
        a2 = amounts[c + 2] if c + 2 <= last else 0.0
        a3 = amounts[c + 3] if c + 3 <= last else 0.0
        for i in range(top, bottom, LANES):
            entries = load(vector, i) - a0 * load(values, at[0] + i) - a1 * load(values, at[1] + i)
            store(vector, i, entries - a2 * load(values, at[2] + i) - a3 * load(values, at[3] + i))


@jit("inline")
def dot(values: Floats, start: int, vector: Floats, length: int) -> float:
    """Σᵢ values[start + i]·vector[i] over `length`, which is whole lanes."""
    even = odd = splat(0.0)  # With two sums, one addition need not wait for the last.
    paired = length & -2 * LANES
    for i in range(0, paired, 2 * LANES):
        even += load(values, start + i) * load(vector, i)
        odd += load(values, start + i + LANES) * load(vector, i + LANES)
    if paired < length:
        even += load(values, start + paired) * load(vector, paired)
    return float(total(even + odd))


@jit("inline")
def add_multiple(values: Floats, start: int, amount: float, vector: Floats, length: int) -> None:
    """vector[i] += amount·values[start + i] over `length`, which is whole lanes."""
    for i in range(0, length, LANES):
        store(vector, i, load(vector, i) + amount * load(values, start + i))
