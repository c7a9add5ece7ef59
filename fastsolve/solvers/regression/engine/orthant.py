"""Steps that keep the coefficients' signs, along which the objective is a quadratic."""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns, combine
from fastsolve.solvers.regression.engine.working_set import (
    CHANGE,
    COEF,
    GRADIENT,
    L1,
    L2,
    MOVED,
    OFFSETS,
    RESIDUAL,
    SCRATCH,
    SIGN,
    SLOPE,
    STEP,
    WorkingSet,
)


@jit("inline")
def has_kink(table: Floats, slot: int, goal: Goal) -> bool:
    """Whether the coefficient has to stop at zero."""
    return bool(goal.positive or goal.alpha * table[L1, slot] > 0.0)


@jit("inline")
def _penalty_slope(table: Floats, slot: int) -> float:
    return float(table[L1, slot] * table[SIGN, slot] + table[L2, slot] * table[COEF, slot])


@jit("inline")
def set_slope(table: Floats, slot: int, goal: Goal) -> None:
    """Record how fast the objective falls as the coefficient rises, given its SIGN."""
    table[SLOPE, slot] = table[GRADIENT, slot] - goal.alpha * _penalty_slope(table, slot)


@jit("step")
def take_step(columns: Columns, ws: WorkingSet, goal: Goal) -> bool:
    """Move by STEP, or by less if that overshoots; return whether it was all of STEP."""
    table, amounts, moved = ws.table, ws.table[SCRATCH], ws.indices[MOVED]
    count, slope, curvature, size = 0, 0.0, 0.0, 0.0
    for slot in range(ws.features.size):
        step = table[STEP, slot]
        moved[count], amounts[count] = slot, step
        count, size = count + (step != 0.0), size + abs(step)
        slope -= step * goal.alpha * _penalty_slope(table, slot)
        curvature += goal.alpha * table[L2, slot] * step * step
    change, residual = ws.vectors[CHANGE], ws.vectors[RESIDUAL]
    curvature += combine(columns, moved[:count], amounts, change, ws.indices[OFFSETS])
    # The slope is measured, so an inexact step can do no more harm than rounding.
    slope -= dot(change, 0, residual, columns.length)
    doubt = SUM_ROUNDING * size * math.sqrt(dot(residual, 0, residual, columns.length))
    length = 1.0 if slope + doubt >= 0.75 * curvature else slope / curvature
    if not (length > 0.0 and curvature < 1e300):
        return False
    for c in range(count):
        table[COEF, moved[c]] += length * amounts[c]
    add_multiple(change, 0, length, residual, columns.length)
    return length == 1.0
