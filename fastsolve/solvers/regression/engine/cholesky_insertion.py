"""Bring columns into the Cholesky factor, even those that all but depend on its members.

The factor is that of AᵀA + alpha·diag(l2) on its members. A column that is a combination of them
cannot join. It can still take the place of one, as in a pivot of the simplex method.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.cholesky import (
    Factor,
    append,
    extend,
    multiply_upper,
    remove,
    solve_lower,
    solve_upper,
)
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine.certificate import Goal, slope_from_zero, slope_limit
from fastsolve.solvers.regression.engine.columns import (
    Columns,
    bundle_columns,
    bundle_dots,
    column_dot,
    combine,
    dots,
)
from fastsolve.solvers.regression.engine.orthant import has_kink, penalty_slope
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_SMALLEST_PIVOT = 1e-9  # a smaller squared distance from the members is lost in their products
_FLAT = 1e-26  # curvature below this, along a unit direction, is rounding error
_SMALLEST_SHARE = 1e-11  # a member's smaller share of a direction is rounding error too
_STILL_SHORTENING = 0.9  # a projection is repeated while it leaves less than this of the square
_SLOPE_NOISE = 0.25  # of the rounding that the optimality conditions forgive


class _Projection(NamedTuple):
    """A column, projected on the members."""

    direction: Floats  # the combination of the members, and then −1 for the column itself
    remainder: Floats  # what the combination leaves of the column
    factor_column: Floats  # the entries that the column would have above the factor's diagonal


@jit("step")
def insert(columns: Columns, ws: WorkingSet, factor: Factor, slots: Ints, alpha: float) -> None:
    """Add up to eight slots to the factor, passing over any that nearly depend on the rest."""
    size = factor.size[0]
    for c in range(slots.size):
        factor.members[size + c] = slots[c]
    newcomers = ws.row_bundle
    products = ws.slot_bundle
    bundle_columns(columns, slots, newcomers)
    bundle_dots(columns, factor.members[: size + slots.size], newcomers, products)
    for c in range(slots.size):
        products[LANES * (size + c) + c] += alpha * ws.l2[slots[c]]
    extend(factor, slots.size, products, _SMALLEST_PIVOT)


@jit("step")
def _project(
    columns: Columns, l2: Floats, factor: Factor, slot: int, alpha: float, out: _Projection
) -> float:
    """Project the members out of a column, repeating while that still shortens it.

    Returns the curvature along the direction, or 0 if that is lost in rounding. Products of the
    columns alone would lose half the digits. `slot` is left after the members in `factor.members`.
    """
    size = factor.size[0]
    factor.members[size] = slot
    slots = factor.members[: size + 1]
    direction = out.direction
    fill(direction[:size], 0.0)
    direction[size] = -1.0
    correction = out.factor_column  # which is free until the end
    last_curvature = math.inf
    while True:
        curvature = combine(columns, slots, direction, out.remainder)
        square = 0.0
        for c in range(size + 1):
            curvature += alpha * l2[slots[c]] * direction[c] ** 2
            square += direction[c] ** 2
        if not curvature > _FLAT * square:
            return 0.0
        if curvature > _STILL_SHORTENING * last_curvature:
            multiply_upper(factor, direction, out.factor_column)
            return curvature
        last_curvature = curvature

        dots(columns, slots[:size], out.remainder, correction)
        for c in range(size):
            correction[c] -= alpha * l2[slots[c]] * direction[c]
        solve_lower(factor, correction)
        solve_upper(factor, correction)
        for c in range(size):
            direction[c] += correction[c]


@jit("step")
def insert_carefully(
    columns: Columns, ws: WorkingSet, factor: Factor, slots: Ints, alpha: float, rank_bound: int
) -> None:
    """`insert` at full precision, a column at a time."""
    projection = _Projection(
        direction=ws.scratch[0], remainder=ws.scratch_vector, factor_column=ws.scratch[1]
    )
    for slot in slots:
        if factor.size[0] < rank_bound:
            curvature = _project(columns, ws.l2, factor, slot, alpha, projection)
            if curvature > 0.0:
                append(factor, slot, projection.factor_column, 1, math.sqrt(curvature))


@jit("step")
def _best_move(
    ws: WorkingSet, goal: Goal, slots: Ints, projection: _Projection, curvature: float, noise: float
) -> tuple[float, int]:
    """How far to go along the projection's direction, and which of `slots` then reaches zero.

    The length has a sign. It is inf if no move helps. The position is −1 if none reaches zero.
    """
    direction = projection.direction
    newcomer = slots.size - 1
    slope = -dot(projection.remainder, 0, ws.residual, ws.residual.size - LANES)
    square = 0.0
    for c in range(slots.size):
        slope -= penalty_slope(ws, slots[c], goal) * direction[c]
        square += direction[c] ** 2

    flat = curvature == 0.0
    level = abs(slope) <= (noise * math.sqrt(square) if flat else noise)
    if not level:
        way = math.copysign(1.0, slope)
    elif flat and ws.coef[slots[newcomer]] != 0.0:
        # The objective is constant along this direction, so drop the column.
        way = ws.sign[slots[newcomer]]
    else:
        return math.inf, -1

    length = math.inf if flat else abs(slope) / curvature
    blocker = -1
    for c in range(slots.size):
        slot = slots[c]
        closing = -way * ws.sign[slot] * direction[c]  # the rate at which it nears zero
        stops = has_kink(ws, slot, goal) or (flat and c == newcomer)
        if stops and closing > _SMALLEST_SHARE and abs(ws.coef[slot]) < length * closing:
            length = abs(ws.coef[slot]) / closing
            blocker = c
    return way * length, blocker


@jit("deferred")
def exchange(
    columns: Columns, ws: WorkingSet, factor: Factor, goal: Goal, slot: int, rank_bound: int
) -> int:
    """Move a column that was passed over against the members, until one of them reaches zero.

    Returns the number of updates to the factor.
    """
    threshold = goal.alpha * ws.l1[slot]
    limit = slope_limit(threshold, math.sqrt(dot(ws.residual, 0, ws.residual, columns.length)))
    if ws.coef[slot] == 0.0:
        gradient = column_dot(columns, slot, ws.residual)
        ws.sign[slot] = math.copysign(1.0, gradient)
        if slope_from_zero(gradient, goal.positive) <= limit:
            return 0

    projection = _Projection(
        direction=ws.scratch[0], remainder=ws.scratch_vector, factor_column=ws.scratch[1]
    )
    curvature = _project(columns, ws.l2, factor, slot, goal.alpha, projection)
    size = factor.size[0]
    slots = factor.members[: size + 1]
    noise = _SLOPE_NOISE * (limit - threshold)
    length, blocker = _best_move(ws, goal, slots, projection, curvature, noise)
    if abs(length) == math.inf:
        return 0
    for c in range(size + 1):
        moved = slots[c]
        ws.coef[moved] += length * projection.direction[c]
        crossed = ws.coef[moved] * ws.sign[moved] < 0.0 and has_kink(ws, moved, goal)
        if c == blocker or crossed:
            ws.coef[moved] = 0.0
    add_multiple(projection.remainder, 0, length, ws.residual, columns.length)

    if blocker < 0 and size < rank_bound:
        append(factor, slot, projection.factor_column, 1, math.sqrt(curvature))
        return 1
    if 0 <= blocker < size:
        remove(factor, blocker, ws.scratch[2])
        factor.members[size] = slot
        insert(columns, ws, factor, factor.members[size : size + 1], goal.alpha)
        return 2
    return 0
