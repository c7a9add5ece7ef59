"""An upper Cholesky factor R of a Gram matrix, updated as columns enter and leave."""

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
    size: Ints  # one entry
    scratch: Floats


@jit("allocating")
def empty_factor(capacity: int) -> Factor:
    capacity = padded(capacity)
    stride = (capacity + LANES) | LANES  # an odd count of cache lines avoids set conflicts
    starts, size = np.empty(capacity, np.int64), np.empty(1, np.int64)
    for i in range(capacity):
        starts[i] = i * stride
    size[0] = 0
    return Factor(
        aligned(capacity * stride),
        starts,
        zeros(capacity),
        np.empty(capacity, np.int64),
        size,
        zeros(max(stride, LANES * LANES)),
    )


@jit("step")
def copy_factor(old: Factor, new: Factor) -> None:
    """Copy into an empty factor of greater capacity."""
    size = new.size[0] = old.size[0]
    for i in range(size):
        for j in range(i & -LANES, padded(size), LANES):
            store(new.upper, new.starts[i] + j, load(old.upper, old.starts[i] + j))
        new.members[i], new.inverse_diagonal[i] = old.members[i], old.inverse_diagonal[i]


@jit("step")
def solve_lower(factor: Factor, x: Floats) -> None:
    """x ← R⁻ᵀx."""
    size = factor.size[0]
    for top in range(0, size, LANES):
        bottom = min(top + LANES, size)
        for i in range(top, bottom):
            value = x[i]
            for above in range(top, i):
                value -= factor.upper[factor.starts[above] + i] * x[above]
            x[i] = value * factor.inverse_diagonal[i]
        if bottom < size:
            subtract_columns(factor.upper, factor.starts[top:bottom], bottom, size, x[top:], x)


@jit("step")
def solve_upper(factor: Factor, x: Floats) -> None:
    """x ← R⁻¹x."""
    size, known = factor.size[0], factor.scratch
    for top in range(padded(size) - LANES, -1, -LANES):
        bottom = min(top + LANES, size)
        column_dots(factor.upper, factor.starts[top:bottom], top + LANES, size, x, known)
        for i in range(bottom - 1, top - 1, -1):
            value, row = x[i] - known[i - top], factor.starts[i]
            for j in range(bottom - 1, i, -1):
                value -= factor.upper[row + j] * x[j]
            x[i] = value * factor.inverse_diagonal[i]


@jit("step")
def multiply_upper(factor: Factor, x: Floats, out: Floats) -> None:
    """out ← Rx."""
    size = factor.size[0]
    for i in range(size):
        sums = splat(0.0)
        for j in range(i, size, LANES):
            sums += load_first(factor.upper, factor.starts[i] + j, size - j) * load_first(
                x, j, size - j
            )
        out[i] = total(sums)


@jit("step")
def remove(factor: Factor, position: int, solved: Floats) -> None:
    """Take out a column. Givens rotations fold its row into the rows below.

    If `solved` is R⁻ᵀb, it becomes the same for the new R, and b without that entry.
    """
    upper, starts, spill = factor.upper, factor.starts, factor.scratch
    size = factor.size[0] = factor.size[0] - 1
    if position == size:
        return
    for i in range(position):
        for j in range(starts[i] + position, starts[i] + size, LANES):
            store(upper, j, load(upper, j + 1))
    copy(upper[starts[position] + 1 : starts[position] + size + 1], spill)
    carried = solved[position]
    for i in range(position, size):
        old, new = starts[i + 1] + 1, starts[i]
        kept, folded = upper[old + i], spill[i]
        inverse = 1.0 / math.sqrt(kept * kept + folded * folded)
        cosine, sine = kept * inverse, folded * inverse
        for j in range(i & -LANES, size, LANES):
            row, rest = load(upper, old + j), load(spill, j)
            store(upper, new + j, cosine * row + sine * rest)
            store(spill, j, cosine * rest - sine * row)
        solved[i] = cosine * solved[i + 1] + sine * carried
        carried = cosine * carried - sine * solved[i + 1]
        factor.inverse_diagonal[i], factor.members[i] = inverse, factor.members[i + 1]


@jit("step")
def append(factor: Factor, member: int, above: Floats, step: int, pivot: float) -> None:
    """Add a column of R, given its entries above the diagonal, `step` apart, and on it."""
    size = factor.size[0]
    for i in range(size):
        factor.upper[factor.starts[i] + size] = above[i * step]
    factor.upper[factor.starts[size] + size] = pivot
    factor.inverse_diagonal[size], factor.members[size] = 1.0 / pivot, member
    factor.size[0] = size + 1


@jit("step")
def _solve_lower_negated(factor: Factor, bundle: Floats) -> None:
    """bundle ← −R⁻ᵀ·bundle; with that sign every product is a sum."""
    size = factor.size[0]
    for top in range(0, size, LANES):
        bottom = min(top + LANES, size)
        for i in range(top, bottom):
            value = load(bundle, LANES * i)
            for above in range(top, i):
                value += factor.upper[factor.starts[above] + i] * load(bundle, LANES * above)
            store(bundle, LANES * i, -factor.inverse_diagonal[i] * value)
        stride = factor.starts[1]
        add_row_major_products(factor.upper, stride, top, bottom, bottom, size, bundle, bundle)


@jit("step")
def extend(factor: Factor, count: int, products: Floats, smallest: float) -> None:
    """Add up to eight columns, passing over those whose squared pivot is not above `smallest`.

    Their labels follow the members in `factor.members`. The bundle `products` holds their products
    with the members and then with one another, and is used up.
    """
    old, schur = factor.size[0], factor.scratch
    _solve_lower_negated(factor, products)
    fill(schur[: LANES * LANES], 0.0)
    accumulate_tile(products, EACH_LANE, LANES, 0, old, (products,), schur, 0, LANES)
    for c in range(count):
        store(schur, LANES * c, load(products, LANES * (old + c)) - load(schur, LANES * c))
    for i in range(old):
        store(products, LANES * i, -1.0 * load(products, LANES * i))
    for c in range(count):
        if schur[LANES * c + c] > smallest:
            pivot, size = math.sqrt(schur[LANES * c + c]), factor.size[0]
            append(factor, factor.members[old + c], products[c:], LANES, pivot)
            row = load(schur, LANES * c) * (1.0 / pivot)
            store(products, LANES * size, row)
            for later in range(c + 1, count):
                rest = load(schur, LANES * later) - products[LANES * size + later] * row
                store(schur, LANES * later, rest)
