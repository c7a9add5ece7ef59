"""One sweep of block coordinate ascent on log det W, over |W − S| ≤ alpha.

With the rest of W fixed, its best column is W·β, where β solves a LASSO with W as its Gram matrix.
The precision's column is −β/(Wⱼⱼ − βᵀWβ). Columns are written as rows, and copied across eight at
a time; until then, a row is brought up to date when it is used.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    largest,
    load,
    load_at,
    lowest_bit,
    padded,
    positive_bits,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.products import add_multiple, eight_offsets, subtract_columns
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.graphical.block import (
    COEF,
    GRADIENT,
    THRESHOLD,
    Block,
    empty_block,
    solve_block,
)
from fastsolve.solvers.graphical.component import (
    LIMIT,
    PRODUCT,
    SAMPLE,
    Component,
    read_box,
    transposed,
)

BREAKDOWN = -1.0
_NEEDS_ROOM = -2.0
_NEAR = 0.98  # an entry of W this far towards its bound is a candidate for an edge
_ENTRY_ROUNDING = 8 * 2.0**-52  # of an entry of W, which is on the scale of a correlation


class Pace(NamedTuple):
    """How a sweep trades accuracy for speed."""

    slack: float  # a column's allowed violation, as a share of its conditional variance
    relaxation: float
    careful: bool  # solve every column exactly, which keeps W positive definite


@jit("inline")
def _append_positive(values: Lanes, first: int, chosen: Ints, count: int) -> int:
    """List the positive lanes of `values`, numbering them from `first`."""
    bits = positive_bits(values)
    while bits:
        chosen[count], count, bits = first + lowest_bit(bits), count + 1, bits & (bits - 1)
    return count


@jit("step")
def _first_candidates(c: Component, j: int, chosen: Ints) -> int:
    """The column's last support, and the entries of W at or near their bounds."""
    row, count = j * c.stride, 0
    for i in range(0, c.variables.size, LANES):
        strain = abs(load(c.dual, row + i) - load(c.vectors[SAMPLE], i)) - _NEAR * load(
            c.vectors[LIMIT], i
        )
        count = _append_positive(max(abs(load(c.primal, row + i)), strain), i, chosen, count)
    return count


@jit("step")
def _gather(c: Component, j: int, chosen: Ints, block: Block) -> None:
    """Pose the LASSO on `chosen`, from the coefficients in row j of the primal."""
    table, count, top = block.table, chosen.size, j & -LANES
    width = padded(count)
    for k in range(count):
        store(c.dual, chosen[k] * c.stride + top, transposed(c.dual, c.stride, top, chosen[k]))
    for first in range(0, count, LANES):
        at = eight_offsets(chosen, first, 1)
        store(table[COEF], first, load_at(c.primal, at, j * c.stride))
        store(table[GRADIENT], first, load_at(c.vectors[SAMPLE], at, 0))
        store(table[THRESHOLD], first, load_at(c.vectors[LIMIT], at, 0))
        for k in range(count):
            store(block.gram, k * width + first, load_at(c.dual, at, chosen[k] * c.stride))
    for k in range(count, width):
        table[COEF, k], table[THRESHOLD, k] = 0.0, math.inf
    for k in range(count):
        add_multiple(block.gram, k * width, -table[COEF, k], table[GRADIENT], width)


@jit("step")
def _multiply(c: Component, j: int, chosen: Ints, block: Block, offsets: Ints) -> float:
    """Store β in row j of the primal and W·β in PRODUCT; return Σ|β|."""
    amounts, support, size = block.products, 0, 0.0
    for k in range(chosen.size):
        coef = c.primal[j * c.stride + chosen[k]] = block.table[COEF, k]
        offsets[support], amounts[support] = chosen[k] * c.stride, -coef
        support, size = support + (coef != 0.0), size + abs(coef)
    fill(c.vectors[PRODUCT], 0.0)
    subtract_columns(c.dual, offsets[:support], 0, c.variables.size, amounts, c.vectors[PRODUCT])
    return size


@jit("step")
def _add_violators(c: Component, chosen: Ints, count: int, tolerance: float) -> int:
    """Extend `chosen` with the worst entries of PRODUCT outside the box, and return the count."""
    product, sample, limits, excess = (
        c.vectors[PRODUCT],
        c.vectors[SAMPLE],
        c.vectors[LIMIT],
        c.scratch,
    )
    size = c.variables.size
    for i in range(0, size, LANES):
        store(excess, i, abs(load(product, i) - load(sample, i)) - load(limits, i))
    for k in range(count):
        excess[chosen[k]] = 0.0
    worst = splat(0.0)
    for i in range(0, size, LANES):
        worst = max(worst, load(excess, i))
    if largest(worst) <= tolerance:
        return count
    cut = 0.5 * tolerance
    while True:
        end = count
        for i in range(0, size, LANES):
            end = _append_positive(load(excess, i) - cut, i, chosen, end)
        if end - count <= 12 + count // 2 or cut > 0.99 * largest(worst):
            return end
        cut += 0.3 * (largest(worst) - cut)


@jit("step")
def _write_column(c: Component, j: int, chosen: Ints, variance: float, relaxation: float) -> float:
    """Move row j of W to PRODUCT, turn β into a row of the precision, and return ‖move‖²."""
    row, product, moved = j * c.stride, c.vectors[PRODUCT], splat(0.0)
    product[j] = c.dual[row + j]
    for i in range(0, c.variables.size, LANES):
        new, sample, limit = load(product, i), load(c.vectors[SAMPLE], i), load(c.vectors[LIMIT], i)
        move = new - load(c.dual, row + i)
        moved += move * move
        if relaxation > 0.0:  # go further, but not out of the box
            further = new + relaxation * move
            new = where_positive(limit - abs(further - sample), further, new)
        store(c.dual, row + i, new)
    for i in range(j & -LANES, padded(j + 1)):
        c.dual[i * c.stride + j] = c.dual[row + i]
    for k in chosen:
        c.primal[row + k] *= -1.0 / variance
    c.primal[row + j] = 1.0 / variance
    return float(total(moved))


@jit("step")
def _update_column(
    c: Component, j: int, block: Block, lists: Ints, pace: Pace, stop: StopFlag
) -> float:
    """Return the move's squared size relative to the conditional variance, or a negative status."""
    row, chosen = j * c.stride, lists[0]
    read_box(c, j)
    variance, c.primal[row + j] = 1.0 / c.primal[row + j], 0.0
    count = _first_candidates(c, j, chosen)
    for k in chosen[:count]:
        c.primal[row + k] *= -variance
    size, status = 0.0, _NEEDS_ROOM
    while count <= block.table.shape[1]:
        tolerance = pace.slack * variance + _ENTRY_ROUNDING * (1.0 + size)
        _gather(c, j, chosen[:count], block)
        if not solve_block(block, count, tolerance, pace.careful, stop):
            status = BREAKDOWN
            break
        size = _multiply(c, j, chosen[:count], block, lists[1])
        left = c.dual[row + j]
        for k in chosen[:count]:
            left -= c.primal[row + k] * c.vectors[PRODUCT, k]
        if left < 0.25 * variance and not pace.careful and variance > _ENTRY_ROUNDING:
            variance = max(left, 0.01 * variance)  # the tolerance was too loose for this column
            continue
        if not left > _ENTRY_ROUNDING:
            status = BREAKDOWN
            break
        solved, count = count, _add_violators(c, chosen, count, tolerance + _ENTRY_ROUNDING * size)
        if count == solved:
            return _write_column(c, j, chosen[:count], left, pace.relaxation) / (left * left)
    for k in chosen[:count]:
        c.primal[row + k] *= -1.0 / variance
    c.primal[row + j] = 1.0 / variance
    return status


@jit("step")
def _copy_across(c: Component, top: int) -> None:
    for i in range(c.variables.size):
        store(c.dual, i * c.stride + top, transposed(c.dual, c.stride, top, i))


@jit("allocating")
def sweep(c: Component, pace: Pace, stop: StopFlag) -> float:
    """Update every column. Returns a rough measure of the gap before it, or BREAKDOWN."""
    size = c.variables.size
    block, lists = empty_block(min(size, 128)), np.empty((2, size + LANES), np.int64)
    j, change = 0, 0.0
    while j < size and not stop_requested(stop):
        moved = _update_column(c, j, block, lists, pace, stop)
        if moved == _NEEDS_ROOM:
            block = empty_block(min(size, 2 * block.table.shape[1]))
            continue
        if moved == BREAKDOWN:
            _copy_across(c, j & -LANES)
            return BREAKDOWN
        j, change = j + 1, change + moved
        if j % LANES == 0 or j == size:
            _copy_across(c, (j - 1) & -LANES)
    return change
