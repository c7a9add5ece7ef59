"""Conjugate gradients on the support, for when descent is slow and a factor is too large.

With the support S and its signs held fixed, the best step d solves

    (AₛᵀAₛ + alpha·diag(l2ₛ))·d = Aₛᵀr − alpha·(l1ₛ·signₛ + l2ₛ·βₛ).

The method is Hestenes and Stiefel's (1952), with a diagonal preconditioner.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns, combine, dots, settle
from fastsolve.solvers.regression.engine.orthant import has_kink, penalty_slope, take_step
from fastsolve.solvers.regression.engine.working_set import WorkingSet

# Which of the nonzero coefficients may move.
WHOLE_SUPPORT, FREE_COLUMNS = range(2)

_FLAT = 1e-22  # curvature below this, along a unit direction, is rounding error


class _System(NamedTuple):
    """The coefficients that move, and vectors with an entry for each of them."""

    slots: Ints
    slope: Floats  # the right-hand side, less what the step so far accounts for
    direction: Floats
    product: Floats  # work space
    typical_ridge: float


@jit("inline")
def _preconditioner(ridge: float, typical_ridge: float) -> float:
    """With more columns than rows, the ridge alone is left on most of the spectrum.

    Columns with less of it are few, and trade weight with the rest, so they feel the typical ridge.
    Otherwise `typical_ridge` is 0, and this is the inverse of the Hessian's diagonal.
    """
    return 1.0 / (max(ridge, typical_ridge) if typical_ridge > 0.0 else 1.0 + ridge)


@jit("step")
def _typical_ridge(columns: Columns, l2: Floats, slots: Ints, alpha: float) -> float:
    """Within a factor of two, the ridge that only as many columns as there are rows fall below."""
    if slots.size <= columns.length:
        return 0.0
    ridge = 0.0
    for slot in slots:
        ridge = max(ridge, alpha * l2[slot])
    while ridge > 0.0:
        weaker = unridged = 0
        for slot in slots:
            weaker += alpha * l2[slot] <= 0.5 * ridge
            unridged += l2[slot] == 0.0
        if unridged >= columns.length:
            return 0.0
        if weaker < columns.length:
            break
        ridge *= 0.5
    return ridge


@jit("step")
def _start(columns: Columns, ws: WorkingSet, goal: Goal, system: _System) -> float:
    """Fix the signs and set the first direction; return the slope's preconditioned square."""
    fill(ws.step, 0.0)
    settle(columns, ws.residual)
    dots(columns, system.slots, ws.residual, system.product)
    slope_square = 0.0
    for c in range(system.slots.size):
        slot = system.slots[c]
        ws.gradient[slot] = system.product[c]
        ws.sign[slot] = math.copysign(1.0, ws.coef[slot])
        slope = system.product[c] - penalty_slope(ws, slot, goal)
        scale = _preconditioner(goal.alpha * ws.l2[slot], system.typical_ridge)
        system.slope[c] = slope
        system.direction[c] = slope * scale
        slope_square += slope * system.direction[c]
    return slope_square


@jit("step")
def _iterate(
    columns: Columns, ws: WorkingSet, goal: Goal, system: _System, slope_square: float
) -> tuple[float, float, float]:
    """Add one iteration to `ws.step`.

    Returns the new `slope_square`, which is 0 if the direction is flat; twice the fall in the
    objective; and the squared distance by which the step takes coefficients across zero.
    """
    slots = system.slots
    direction = system.direction
    change = ws.scratch_vector
    curvature = combine(columns, slots, direction, change)
    dots(columns, slots, change, system.product)
    direction_square = 0.0
    for c in range(slots.size):
        curvature += goal.alpha * ws.l2[slots[c]] * direction[c] ** 2
        direction_square += direction[c] ** 2
    if curvature <= _FLAT * direction_square:
        return 0.0, 0.0, 0.0

    length = slope_square / curvature
    preconditioned = system.product  # each entry is read before it is replaced
    new_square = crossed = 0.0
    for c in range(slots.size):
        slot = slots[c]
        ridge = goal.alpha * ws.l2[slot]
        ws.step[slot] += length * direction[c]
        system.slope[c] += length * (system.product[c] - ridge * direction[c])
        preconditioned[c] = system.slope[c] * _preconditioner(ridge, system.typical_ridge)
        new_square += system.slope[c] * preconditioned[c]
        if has_kink(ws, slot, goal):
            crossed += min(ws.sign[slot] * (ws.coef[slot] + ws.step[slot]), 0.0) ** 2
    for c in range(slots.size):
        direction[c] = preconditioned[c] + new_square / slope_square * direction[c]
    return new_square, length * slope_square, crossed


@jit("step")
def conjugate_gradients(
    columns: Columns,
    ws: WorkingSet,
    goal: Goal,
    among: int,
    reduction: float,
    budget: int,
    stop: StopFlag,
) -> int:
    """Cut the slope `among` those coefficients by `reduction`, and return the iterations taken.

    Signs are ignored until the coefficients that crossed zero put much of the gain at risk.
    """
    count = 0
    for slot in range(ws.features.size):
        free = goal.alpha * (ws.l1[slot] + ws.l2[slot]) == 0.0
        ws.scratch_slots[count] = slot
        count += ws.coef[slot] != 0.0 and (free or among == WHOLE_SUPPORT)
    slots = ws.scratch_slots[:count]
    system = _System(
        slots=slots,
        slope=ws.scratch[0],
        direction=ws.scratch[1],
        product=ws.scratch[2],
        typical_ridge=_typical_ridge(columns, ws.l2, slots, goal.alpha),
    )

    slope_square = _start(columns, ws, goal, system)
    enough = slope_square * reduction**2
    total_gain = 0.0
    iterations = 0
    while slope_square > enough and iterations < budget and not stop_requested(stop):
        slope_square, gain, crossed = _iterate(columns, ws, goal, system, slope_square)
        total_gain += gain
        iterations += 1
        if crossed > costs.CG_GAIN_AT_RISK * total_gain:
            break

    for slot in slots:
        if ws.sign[slot] * (ws.coef[slot] + ws.step[slot]) < 0.0 and has_kink(ws, slot, goal):
            ws.step[slot] = -ws.coef[slot]
    take_step(columns, ws, goal)
    return iterations
