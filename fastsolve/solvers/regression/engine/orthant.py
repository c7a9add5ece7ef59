"""Steps that keep the coefficients' signs, along which the objective is a quadratic."""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns, combine
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("inline")
def has_kink(ws: Floats, slot: int, goal: Goal) -> bool:
    """Whether the coefficient has to stop at zero."""
    return bool(goal.positive or goal.alpha * ws.l1[slot] > 0.0)


@jit("inline")
def _penalty_slope(ws: WorkingSet, slot: int) -> float:
    return float(ws.l1[slot] * ws.sign[slot] + ws.l2[slot] * ws.coef[slot])


@jit("inline")
def descent_rate(ws: WorkingSet, slot: int, goal: Goal) -> float:
    """Record how fast the objective falls as the coefficient rises, given its SIGN."""
    return ws.gradient[slot] - goal.alpha * _penalty_slope(ws, slot)


@jit("step")
def take_step(columns: Columns, ws: WorkingSet, goal: Goal) -> bool:
    """Move by STEP, or by less if that overshoots; return whether it was all of STEP."""
    amounts, moved = ws.scratch[0], ws.scratch_slots
    count, slope, curvature, size = 0, 0.0, 0.0, 0.0
    for slot in range(ws.features.size):
        step = ws.step[slot]
        moved[count], amounts[count] = slot, step
        count, size = count + (step != 0.0), size + abs(step)
        slope -= step * goal.alpha * _penalty_slope(ws, slot)
        curvature += goal.alpha * ws.l2[slot] * step * step
    change, residual = ws.scratch_vector, ws.residual
    curvature += combine(columns, moved[:count], amounts, change)
    # The slope is measured, so an inexact step can do no more harm than rounding.
    slope -= dot(change, 0, residual, columns.length)
    doubt = SUM_ROUNDING * size * math.sqrt(dot(residual, 0, residual, columns.length))
    length = 1.0 if slope + doubt >= 0.75 * curvature else slope / curvature
    if not (length > 0.0 and curvature < 1e300):
        return False
    for c in range(count):
        ws.coef[moved[c]] += length * amounts[c]
    add_multiple(change, 0, length, residual, columns.length)
    return length == 1.0
