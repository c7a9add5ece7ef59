"""Bring columns into the Cholesky factor, even those that all but depend on its members."""

import math

from fastsolve.arrays import Ints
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
from fastsolve.solvers.regression.engine.certificate import Goal, bound, pull
from fastsolve.solvers.regression.engine.columns import (
    Columns,
    bundle_columns,
    bundle_dots,
    column_dot,
    combine,
    dots,
)
from fastsolve.solvers.regression.engine.orthant import has_kink
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_SMALLEST_PIVOT = 1e-9  # a smaller squared distance from the members is lost in their products
_FLAT = 1e-26  # curvature below this, along a unit direction, is rounding error
_DIRECTION, _ABOVE, _CORRECTION = range(3)


@jit("step")
def admit(columns: Columns, ws: WorkingSet, factor: Factor, slots: Ints, alpha: float) -> None:
    """Add up to eight slots to the factor, passing over any that nearly depend on the rest."""
    size, count = factor.size[0], slots.size
    for c in range(count):
        factor.members[size + c] = slots[c]
    bundle_columns(columns, slots, ws.row_bundle)
    bundle_dots(columns, factor.members[: size + count], ws.row_bundle, ws.slot_bundle)
    for c in range(count):
        ws.slot_bundle[LANES * (size + c) + c] += alpha * ws.l2[slots[c]]
    extend(factor, count, ws.slot_bundle, _SMALLEST_PIVOT)


@jit("step")
def _orthogonalise(
    columns: Columns, ws: WorkingSet, factor: Factor, slot: int, alpha: float
) -> float:
    """Project the members out of a column, repeating while that still shortens it.

    Leaves the combination in _DIRECTION, with −1 for the column; what remains of the column in
    CHANGE; and its column of the factor in _ABOVE. Returns the curvature along the combination, or
    0 if that is lost in rounding. Products of the columns alone would lose half the digits.
    """
    size, change = factor.size[0], ws.scratch_vector
    direction, correction = ws.scratch[_DIRECTION], ws.scratch[_CORRECTION]
    fill(direction[:size], 0.0)
    factor.members[size], direction[size] = slot, -1.0
    moved, last = factor.members[: size + 1], math.inf
    while True:
        curvature, square = combine(columns, moved, direction, change), 0.0
        for c in range(size + 1):
            curvature += alpha * ws.l2[moved[c]] * direction[c] ** 2
            square += direction[c] ** 2
        if not curvature > _FLAT * square:
            return 0.0
        if curvature > 0.9 * last:
            multiply_upper(factor, direction, ws.scratch[_ABOVE])
            return curvature
        last = curvature
        dots(columns, moved[:size], change, correction)
        for c in range(size):
            correction[c] -= alpha * ws.l2[moved[c]] * direction[c]
        solve_lower(factor, correction)
        solve_upper(factor, correction)
        for c in range(size):
            direction[c] += correction[c]


@jit("step")
def admit_carefully(
    columns: Columns, ws: WorkingSet, factor: Factor, slots: Ints, alpha: float, rank_bound: int
) -> None:
    """`admit` at full precision, a column at a time."""
    for slot in slots:
        if factor.size[0] < rank_bound:
            curvature = _orthogonalise(columns, ws, factor, slot, alpha)
            if curvature > 0.0:
                append(factor, slot, ws.scratch[_ABOVE], 1, math.sqrt(curvature))


@jit("deferred")
def exchange(
    columns: Columns, ws: WorkingSet, factor: Factor, goal: Goal, slot: int, rank_bound: int
) -> None:
    """Move a column that was passed over against the members, until one of them reaches zero."""
    size, residual = factor.size[0], ws.residual
    direction, change, coef, sign = ws.scratch[_DIRECTION], ws.scratch_vector, ws.coef, ws.sign
    norm, threshold = (
        math.sqrt(dot(residual, 0, residual, columns.length)),
        goal.alpha * ws.l1[slot],
    )
    if coef[slot] == 0.0:
        gradient = column_dot(columns, slot, residual)
        sign[slot] = math.copysign(1.0, gradient)
        if pull(gradient, goal.positive) <= bound(threshold, norm):
            return

    curvature = _orthogonalise(columns, ws, factor, slot, goal.alpha)
    moved, slope = factor.members[: size + 1], -dot(change, 0, residual, columns.length)
    square = 0.0
    for c in range(size + 1):
        j, square = moved[c], square + direction[c] ** 2
        slope -= goal.alpha * (ws.l1[j] * sign[j] + ws.l2[j] * coef[j]) * direction[c]
    flat, noise = curvature == 0.0, 0.25 * (bound(threshold, norm) - threshold)
    level = abs(slope) <= (noise * math.sqrt(square) if flat else noise)
    if flat and level:
        way = sign[slot] if coef[slot] != 0.0 else 0.0  # on level ground, empty the slot
    else:
        way = 0.0 if level else math.copysign(1.0, slope)

    length, blocker = math.inf if flat else abs(slope) / curvature, -1
    for c in range(size + 1):
        j = moved[c]
        closing = -way * sign[j] * direction[c]
        stops = has_kink(ws, j, goal) or (flat and c == size)
        # A member whose share of the direction is rounding error cannot be exchanged.
        if stops and closing > 1e-11 and abs(coef[j]) < length * closing:
            length, blocker = abs(coef[j]) / closing, c
    if way == 0.0 or length == math.inf:
        return
    for c in range(size + 1):
        j = moved[c]
        coef[j] += way * length * direction[c]
        if c == blocker or (coef[j] * sign[j] < 0.0 and has_kink(ws, j, goal)):
            coef[j] = 0.0
    add_multiple(change, 0, way * length, residual, columns.length)
    if blocker < 0 and size < rank_bound:
        append(factor, slot, ws.scratch[_ABOVE], 1, math.sqrt(curvature))
    elif 0 <= blocker < size:
        remove(factor, blocker, ws.scratch[_ABOVE])
        factor.members[size] = slot
        admit(columns, ws, factor, factor.members[size : size + 1], goal.alpha)
