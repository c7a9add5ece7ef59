"""The small LASSO behind one column: minimise ½βᵀGβ − sᵀβ + Σ limitᵢ·|βᵢ| over a few candidates."""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, load_at, padded, splat, store, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, empty_factor, extend
from fastsolve.linalg.products import add_multiple, eight_offsets
from fastsolve.linalg.signed_newton import SignedPoint, newton_step
from fastsolve.linalg.vectors import aligned, fill, zeros

# Rows of `Block.table`, which has a column for each candidate. GRADIENT is s − Gβ.
COEF, GRADIENT, THRESHOLD, _SIGN, _STEP, _SLOPES, _DIRECTION = range(7)

_SMALLEST_PIVOT = 1e-15


class Block(NamedTuple):
    """Room for the problem. With m candidates, rows of `gram` are padded(m) apart."""

    gram: Floats
    table: Floats
    products: Floats
    factor: Factor


@jit("allocating")
def empty_block(capacity: int) -> Block:
    room = padded(capacity)
    table = zeros(7 * room).reshape((7, room))
    return Block(
        aligned(room * room), table, zeros(LANES * (room + 2 * LANES)), empty_factor(room + LANES)
    )


@jit("inline")
def _move(block: Block, width: int, i: int, amount: float) -> None:
    block.table[COEF, i] += amount
    add_multiple(block.gram, i * width, -amount, block.table[GRADIENT], width)


@jit("step")
def _violation(block: Block, count: int) -> float:
    """The worst breach of the optimality conditions."""
    worst = splat(0.0)
    for i in range(0, count, LANES):
        coef, gradient = load(block.table[COEF], i), load(block.table[GRADIENT], i)
        threshold = load(block.table[THRESHOLD], i)
        imbalance = abs(where_positive(coef, gradient - threshold, gradient + threshold))
        worst = max(worst, where_positive(abs(coef), imbalance, abs(gradient) - threshold))
    return float(largest(worst))


@jit("step")
def _descend(block: Block, count: int) -> None:
    """One sweep of coordinate descent. G has a unit diagonal."""
    coef, gradient, thresholds = block.table[COEF], block.table[GRADIENT], block.table[THRESHOLD]
    for i in range(count):
        old = coef[i]
        free, threshold = old + gradient[i], thresholds[i]
        new = free - max(min(free, threshold), -threshold)
        if new != old:
            add_multiple(block.gram, i * padded(count), old - new, gradient, padded(count))
            coef[i] = new


@jit("inline")
def _set_sign(table: Floats, i: int) -> None:
    """A coefficient at zero takes the sign of its gradient."""
    coef = table[COEF, i]
    table[_SIGN, i] = math.copysign(1.0, coef if coef != 0.0 else table[GRADIENT, i])


@jit("step")
def _admit(block: Block, count: int, tolerance: float) -> bool:
    """Add the support and the violators to the factor. False if G is not positive definite."""
    table, factor = block.table, block.factor
    end = factor.size[0]
    fill(table[_SIGN, :count], 0.0)
    for i in factor.members[:end]:
        _set_sign(table, i)
    for i in range(count):
        violates = abs(table[GRADIENT, i]) - table[THRESHOLD, i] > tolerance
        if table[_SIGN, i] == 0.0 and (table[COEF, i] != 0.0 or violates):
            _set_sign(table, i)
            factor.members[end] = i
            end += 1
    while factor.size[0] < end:
        size = factor.size[0]
        batch, at = min(end - size, LANES), eight_offsets(factor.members[:end], size, 1)
        for position in range(size + batch):
            store(
                block.products,
                LANES * position,
                load_at(block.gram, at, factor.members[position] * padded(count)),
            )
        extend(factor, batch, block.products, _SMALLEST_PIVOT)
        if factor.size[0] < size + batch:
            return False
    return True


@jit("step")
def solve_block(block: Block, count: int, tolerance: float, careful: bool, stop: StopFlag) -> bool:
    """Descend while that is cheaper than a factor, then finish exactly. False on a breakdown."""
    table, factor = block.table, block.factor
    for _ in range(0 if careful else 3 + count // 12):
        if _violation(block, count) <= tolerance:
            return True
        _descend(block, count)

    factor.size[0], point = 0, SignedPoint(table[COEF], table[_SIGN], table[THRESHOLD], 0.0)
    best, idle = math.inf, 0
    while idle < 20 and not stop_requested(stop):
        violation = _violation(block, count)
        if violation <= tolerance:
            break
        best, idle = min(best, violation), 0 if violation < 0.9 * best else idle + 1
        if not _admit(block, count, 0.5 * tolerance):
            return False
        for position in range(factor.size[0]):
            i = factor.members[position]
            table[_SLOPES, position] = table[GRADIENT, i] - table[THRESHOLD, i] * table[_SIGN, i]
        newton_step(factor, point, table[_SLOPES], table[_STEP, :count], table[_DIRECTION], stop)
        for i in range(count):
            if table[_STEP, i] != 0.0:
                _move(block, padded(count), i, table[_STEP, i])
    return True
