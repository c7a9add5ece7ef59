"""The exact finish: Newton steps on the support, through a Cholesky factor kept along the path.

A round drops the members that reached zero, admits the worst violators, and solves with the signs
fixed, stopping at each sign change to drop that column.
"""

import math

from fastsolve.arrays import Ints, StopFlag
from fastsolve.kernels.cholesky import Factor, append, extend, remove, solve_lower, solve_upper
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, copy, fill
from fastsolve.kernels.lasso.certificate import ORTHOGONAL, Goal, pull
from fastsolve.kernels.lasso.columns import (
    Columns, bundle_columns, bundle_dots, column_dot, combine, dots,
)  # fmt: skip
from fastsolve.kernels.lasso.orthant import has_kink, set_slope, take_step
from fastsolve.kernels.lasso.working_set import (
    CHANGE, CHOSEN, COEF, L1, L2, OFFSETS, RESIDUAL, SCRATCH, SIGN, SLOPE, STEP,
    WorkingSet,
)  # fmt: skip
from fastsolve.kernels.products import add_multiple, dot
from fastsolve.kernels.stop import stop_requested

_FLAT = 1e-22  # curvature below this, along a unit direction, is rounding error


@jit("step")
def choose_entrants(
    ws: WorkingSet, factor: Factor, goal: Goal, forecast_row: int, noise: float
) -> int:
    """Drop members at zero, and list in CHOSEN the slots to admit; return how many.

    Those already nonzero come first, then the worst violators of the gradient in `forecast_row`.
    """
    table, chosen, scores = ws.table, ws.indices[CHOSEN], ws.table[SCRATCH + 1]
    coef, sign, forecast = table[COEF], table[SIGN], table[forecast_row]
    fill(sign, 0.0)
    for position in range(factor.size[0] - 1, -1, -1):
        slot = factor.members[position]
        if coef[slot] == 0.0:
            remove(factor, position)
        else:
            sign[slot] = math.copysign(1.0, coef[slot])

    count = 0
    for slot in range(ws.features.size):
        if sign[slot] == 0.0 and (coef[slot] != 0.0 or not has_kink(table, slot, goal)):
            sign[slot], chosen[count] = math.copysign(1.0, coef[slot]), slot
            count += 1
    first, room = count, count + LANES * (1 + factor.size[0] // 96)
    for slot in range(ws.features.size):
        excess = pull(forecast[slot], goal.positive) - goal.alpha * table[L1, slot]
        if excess * (1.0 - abs(sign[slot])) > noise:
            place = count
            while place > first and scores[place - 1] < excess:
                chosen[place], scores[place] = chosen[place - 1], scores[place - 1]
                place -= 1
            chosen[place], scores[place] = slot, excess
            count = min(count + 1, room)
    for slot in chosen[first:count]:
        sign[slot] = math.copysign(1.0, forecast[slot])
    return count


@jit("step")
def _admit(columns: Columns, ws: WorkingSet, factor: Factor, slots: Ints, alpha: float) -> None:
    """Add up to eight slots to the factor, unless they depend on its members."""
    size, count = factor.size[0], slots.size
    for c in range(count):
        factor.members[size + c] = slots[c]
    bundle_columns(columns, slots, ws.bundle)
    bundle_dots(columns, factor.members[: size + count], ws.bundle, ws.products, ws.indices[OFFSETS])
    for c in range(count):
        ws.products[LANES * (size + c) + c] += alpha * ws.table[L2, slots[c]]
    extend(factor, count, ws.products)


@jit("step")
def _newton_step(ws: WorkingSet, factor: Factor, goal: Goal, stop: StopFlag) -> None:
    """Fill STEP with a move to the minimum over the members that survive it."""
    table, direction, members = ws.table, ws.table[SCRATCH], factor.members
    coef, sign, step = table[COEF], table[SIGN], table[STEP]
    fill(step, 0.0)
    for slot in members[: factor.size[0]]:
        set_slope(table, slot, goal)
    left = 1.0  # a partial step shrinks the whole slope by one factor
    while left > 0.0 and not stop_requested(stop):
        size = factor.size[0]
        for position in range(size):
            direction[position] = left * table[SLOPE, members[position]]
        solve_lower(factor, direction)
        solve_upper(factor, direction)
        length = 1.0
        for position in range(size):
            slot = members[position]
            room = sign[slot] * (coef[slot] + step[slot])
            if room < -length * sign[slot] * direction[position] and has_kink(table, slot, goal):
                length = room / abs(direction[position])
        for position in range(size - 1, -1, -1):
            slot, move = members[position], direction[position]
            room, closing = sign[slot] * (coef[slot] + step[slot]), -sign[slot] * move
            step[slot] += length * move
            reached = room < (1.0 + ORTHOGONAL) * length * closing + 1e-300
            if reached and closing > 0.0 and has_kink(table, slot, goal):
                step[slot] = -coef[slot]
                remove(factor, position)
        left *= 1.0 - length
        if factor.size[0] == size:
            break


@jit("step")
def _exchange(columns: Columns, ws: WorkingSet, factor: Factor, goal: Goal, entrant: Ints) -> None:
    """Move a column that all but depends on the members against them, until one reaches zero."""
    table, offsets, size, slot = ws.table, ws.indices[OFFSETS], factor.size[0], entrant[0]
    direction, above, residual = table[SCRATCH], table[SCRATCH + 1], ws.vectors[RESIDUAL]
    change, coef, sign = ws.vectors[CHANGE], table[COEF], table[SIGN]
    noise = ORTHOGONAL * math.sqrt(dot(residual, 0, residual, columns.length))
    if coef[slot] == 0.0:
        gradient = column_dot(columns, slot, residual)
        sign[slot] = math.copysign(1.0, gradient)
        if pull(gradient, goal.positive) <= goal.alpha * table[L1, slot] + 0.5 * noise:
            return

    direction[0] = -1.0
    combine(columns, entrant, direction, change, offsets)
    dots(columns, factor.members[:size], change, direction, offsets)
    solve_lower(factor, direction)
    copy(direction[:size], above)
    solve_upper(factor, direction)
    factor.members[size], direction[size] = slot, -1.0
    moved = factor.members[: size + 1]
    curvature = combine(columns, moved, direction, change, offsets)
    slope, square = -dot(change, 0, residual, columns.length), 0.0
    for c in range(size + 1):
        j, ridge = moved[c], goal.alpha * table[L2, moved[c]]
        slope -= (goal.alpha * table[L1, j] * sign[j] + ridge * coef[j]) * direction[c]
        curvature += ridge * direction[c] ** 2
        square += direction[c] ** 2

    flat, level = curvature <= _FLAT * square, abs(slope) <= 0.25 * noise
    if level and (not flat or coef[slot] == 0.0):
        return
    way = sign[slot] if level else math.copysign(1.0, slope)  # on level ground, empty the slot
    length, blocker = math.inf if flat else abs(slope) / curvature, -1
    for c in range(size + 1):
        j = moved[c]
        closing = -way * sign[j] * direction[c]
        stops = has_kink(table, j, goal) or (flat and c == size and coef[j] != 0.0)
        if stops and closing > 0.0 and abs(coef[j]) < length * closing:
            length, blocker = abs(coef[j]) / closing, c
    if length == math.inf:
        return
    for c in range(size + 1):
        coef[moved[c]] = 0.0 if c == blocker else coef[moved[c]] + way * length * direction[c]
    add_multiple(change, 0, way * length, residual, columns.length)
    if blocker < 0 and size + 2 * LANES <= factor.members.size:
        append(factor, slot, above, 1, math.sqrt(curvature))
    elif 0 <= blocker < size:
        remove(factor, blocker)
        _admit(columns, ws, factor, entrant, goal.alpha)


@jit("step")
def advance(
    columns: Columns, ws: WorkingSet, factor: Factor, goal: Goal,
    count: int, rank_bound: int, factor_alpha: float, stop: StopFlag,
) -> None:  # fmt: skip
    """Admit the first `count` CHOSEN slots and move to the best point on the new support.

    The factor holds the ridge term of `factor_alpha`. If that is above the goal's, the step falls a
    little short, and the next round makes up for it.
    """
    entrants, passed_over, before = ws.indices[CHOSEN, :count], 0, factor.size[0]
    for first in range(0, count, LANES):
        batch, position = entrants[first : first + LANES], factor.size[0]
        if stop_requested(stop):
            return
        if position < rank_bound:
            _admit(columns, ws, factor, batch, factor_alpha)
        for slot in batch:
            if position < factor.size[0] and factor.members[position] == slot:
                position += 1
            else:
                entrants[passed_over] = slot
                passed_over += 1

    admitted = factor.size[0]
    _newton_step(ws, factor, goal, stop)
    take_step(columns, ws, goal)
    stuck = factor.size[0] <= before and (admitted > before or factor.size[0] == before)
    for c in range(passed_over):
        if (stuck or ws.table[COEF, entrants[c]] != 0.0) and not stop_requested(stop):
            _exchange(columns, ws, factor, goal, entrants[c : c + 1])
