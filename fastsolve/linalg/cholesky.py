"""An upper Cholesky factor R of a Gram matrix, updated as columns enter and leave.

A column enters by a triangular solve, and leaves by Givens rotations (Gill, Golub, Murray and
Saunders, 1974). The solves go by blocks of eight rows: the triangle on the diagonal is solved entry
by entry, and the rest is a product in vector instructions. Indices are unsigned in the loops over
entries, which spares them the test for a negative index.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    accumulate_tile,
    load,
    load_first,
    padded,
    splat,
    store,
    total,
)
from fastsolve.linalg.products import (
    EACH_LANE,
    add_row_major_products,
    column_dots,
    subtract_columns,
)
from fastsolve.linalg.vectors import aligned, copy, fill, zeros


class Factor(NamedTuple):
    """R, row-major with room to grow. Entries outside the triangle are never read into a result."""

    upper: Floats
    starts: Ints  # of each row
    inverse_diagonal: Floats
    members: Ints  # the caller's label for each column
    size: Ints  # the number of columns, in an array so that it can change
    scratch: Floats  # holds nothing between calls


@jit("allocating")
def empty_factor(capacity: int) -> Factor:
    capacity = padded(capacity)
    # With an odd number of cache lines to a row, a column's entries fall in different cache sets.
    stride = (capacity + LANES) | LANES
    starts = np.empty(capacity, np.int64)
    for i in range(capacity):
        starts[i] = i * stride
    size = np.empty(1, np.int64)
    size[0] = 0
    return Factor(
        upper=aligned(capacity * stride),
        starts=starts,
        inverse_diagonal=zeros(capacity),
        members=np.empty(capacity, np.int64),
        size=size,
        scratch=zeros(max(stride, LANES * LANES)),
    )


@jit("inline")
def _at(factor: Factor, i: int, j: int) -> np.uint64:
    """The position of R[i, j] in `factor.upper`."""
    return np.uint64(factor.starts[np.uint64(i)] + j)


@jit("step")
def copy_factor(old: Factor, new: Factor) -> None:
    """Copy into an empty factor of greater capacity."""
    size = old.size[0]
    new.size[0] = size
    for i in range(size):
        for j in range(i & -LANES, padded(size), LANES):
            store(new.upper, new.starts[i] + j, load(old.upper, old.starts[i] + j))
        new.members[i] = old.members[i]
        new.inverse_diagonal[i] = old.inverse_diagonal[i]


@jit("step")
def solve_lower(factor: Factor, x: Floats) -> None:
    """x ← R⁻ᵀx."""
    size = factor.size[0]
    for top in range(0, size, LANES):
        bottom = min(top + LANES, size)
        for i in range(top, bottom):
            row = np.uint64(i)
            value = x[row]
            for above in range(top, i):
                value -= factor.upper[_at(factor, above, i)] * x[np.uint64(above)]
            x[row] = value * factor.inverse_diagonal[row]
        if bottom < size:
            subtract_columns(factor.upper, factor.starts[top:bottom], bottom, size, x[top:], x)


@jit("step")
def solve_upper(factor: Factor, x: Floats) -> None:
    """x ← R⁻¹x."""
    size = factor.size[0]
    known = factor.scratch  # for each row of the block, its product with the part of x below
    for top in range(padded(size) - LANES, -1, -LANES):
        bottom = min(top + LANES, size)
        column_dots(factor.upper, factor.starts[top:bottom], top + LANES, size, x, known)
        for i in range(bottom - 1, top - 1, -1):
            row = np.uint64(i)
            value = x[row] - known[np.uint64(i - top)]
            for j in range(bottom - 1, i, -1):
                value -= factor.upper[_at(factor, i, j)] * x[np.uint64(j)]
            x[row] = value * factor.inverse_diagonal[row]


@jit("step")
def multiply_upper(factor: Factor, x: Floats, out: Floats) -> None:
    """out ← Rx."""
    size = factor.size[0]
    for i in range(size):
        start = factor.starts[i]
        sums = splat(0.0)
        for j in range(i, size, LANES):
            sums += load_first(factor.upper, start + j, size - j) * load_first(x, j, size - j)
        out[i] = total(sums)


@jit("step")
def remove(factor: Factor, position: int, solved: Floats) -> None:
    """Take out a column. Givens rotations fold its row into the rows below.

    If `solved` is R⁻ᵀb, it becomes the same for the new R, and b without that entry.
    """
    upper = factor.upper
    starts = factor.starts
    size = factor.size[0] - 1
    factor.size[0] = size
    if position == size:
        return
    # The rows above only close the gap.
    for i in range(position):
        for j in range(starts[i] + position, starts[i] + size, LANES):
            store(upper, j, load(upper, j + 1))

    # Each row below is rotated against what is left of the removed one, and moves up and left.
    removed_row = factor.scratch
    copy(upper[starts[position] + 1 : starts[position] + size + 1], removed_row)
    removed_entry = solved[position]
    for i in range(position, size):
        row = np.uint64(i)
        below = np.uint64(i + 1)
        source = starts[below] + 1
        target = starts[row]
        diagonal = upper[np.uint64(source + i)]
        unwanted = removed_row[row]
        inverse = 1.0 / math.sqrt(diagonal * diagonal + unwanted * unwanted)
        cosine = diagonal * inverse
        sine = unwanted * inverse
        for j in range(i & -LANES, size, LANES):
            kept = load(upper, source + j)
            rest = load(removed_row, j)
            store(upper, target + j, cosine * kept + sine * rest)
            store(removed_row, j, cosine * rest - sine * kept)
        solved[row] = cosine * solved[below] + sine * removed_entry
        removed_entry = cosine * removed_entry - sine * solved[below]
        factor.inverse_diagonal[row] = inverse
        factor.members[row] = factor.members[below]


@jit("step")
def append(factor: Factor, member: int, above: Floats, step: int, pivot: float) -> None:
    """Add a column of R, given its entries above the diagonal, `step` apart, and on it."""
    size = factor.size[0]
    for i in range(size):
        factor.upper[_at(factor, i, size)] = above[np.uint64(i * step)]
    factor.upper[_at(factor, size, size)] = pivot
    factor.inverse_diagonal[size] = 1.0 / pivot
    factor.members[size] = member
    factor.size[0] = size + 1


@jit("step")
def _solve_lower_negated(factor: Factor, bundle: Floats) -> None:
    """bundle ← −R⁻ᵀ·bundle. With that sign every product is added, as the product kernel does."""
    size = factor.size[0]
    stride = factor.starts[1]
    for top in range(0, size, LANES):
        bottom = min(top + LANES, size)
        for i in range(top, bottom):
            value = load(bundle, LANES * i)
            for above in range(top, i):
                value += factor.upper[_at(factor, above, i)] * load(bundle, LANES * above)
            store(bundle, LANES * i, -factor.inverse_diagonal[np.uint64(i)] * value)
        add_row_major_products(factor.upper, stride, top, bottom, bottom, size, bundle, bundle)


@jit("step")
def extend(factor: Factor, count: int, products: Floats, smallest: float) -> None:
    """Add up to eight columns, passing over those whose squared pivot is not above `smallest`.

    Their labels follow the members in `factor.members`. The bundle `products` holds their products
    with the members and then with one another, and is overwritten.
    """
    old_size = factor.size[0]
    _solve_lower_negated(factor, products)

    # The Schur complement is the Gram matrix of what the members leave of the new columns.
    schur = factor.scratch
    fill(schur[: LANES * LANES], 0.0)
    accumulate_tile(products, EACH_LANE, LANES, 0, old_size, (products,), schur, 0, LANES)
    for c in range(count):
        store(schur, LANES * c, load(products, LANES * (old_size + c)) - load(schur, LANES * c))
    for i in range(old_size):
        store(products, LANES * i, -1.0 * load(products, LANES * i))

    # Factor it a row at a time. Lane c of `products` becomes the c-th new column of R.
    for c in range(count):
        if schur[LANES * c + c] > smallest:
            pivot = math.sqrt(schur[LANES * c + c])
            size = factor.size[0]
            append(factor, factor.members[old_size + c], products[c:], LANES, pivot)
            row = load(schur, LANES * c) * (1.0 / pivot)
            store(products, LANES * size, row)
            for later in range(c + 1, count):
                rest = load(schur, LANES * later) - products[LANES * size + later] * row
                store(schur, LANES * later, rest)
