"""Steps that keep the coefficients' signs, along which the objective is a quadratic."""

from fastsolve.kernels.jit import jit
from fastsolve.kernels.lasso.certificate import Goal
from fastsolve.kernels.lasso.columns import Columns, combine
from fastsolve.kernels.lasso.working_set import (
    CHANGE, COEF, GRADIENT, L1, L2, MOVED, OFFSETS, RESIDUAL, SCRATCH, SIGN, SLOPE, STEP, WorkingSet,
)  # fmt: skip
from fastsolve.kernels.products import add_multiple
from fastsolve.arrays import Floats


@jit("inline")
def has_kink(table: Floats, slot: int, goal: Goal) -> bool:
    """Whether the coefficient has to stop at zero."""
    return bool(goal.positive or goal.alpha * table[L1, slot] > 0.0)


@jit("inline")
def set_slope(table: Floats, slot: int, goal: Goal) -> None:
    """Record how fast the objective falls as the coefficient rises, given its SIGN."""
    penalty = table[L1, slot] * table[SIGN, slot] + table[L2, slot] * table[COEF, slot]
    table[SLOPE, slot] = table[GRADIENT, slot] - goal.alpha * penalty


@jit("step")
def take_step(columns: Columns, ws: WorkingSet, goal: Goal) -> None:
    """Move by STEP, or by less if that overshoots."""
    table, amounts, moved = ws.table, ws.table[SCRATCH], ws.indices[MOVED]
    count, slope, curvature = 0, 0.0, 0.0
    for slot in range(ws.features.size):
        step = table[STEP, slot]
        moved[count], amounts[count] = slot, step
        count += step != 0.0
        slope += step * table[SLOPE, slot]
        curvature += goal.alpha * table[L2, slot] * step * step
    change = ws.vectors[CHANGE]
    curvature += combine(columns, moved[:count], amounts, change, ws.indices[OFFSETS])
    if not (slope > 0.0 and curvature < 1e300):
        return
    length = 1.0 if slope > 0.75 * curvature else slope / curvature
    for c in range(count):
        table[COEF, moved[c]] += length * amounts[c]
    add_multiple(change, 0, length, ws.vectors[RESIDUAL], columns.length)
