"""Steps that keep the coefficients' signs, along which the objective is a quadratic."""

import math

from fastsolve.jit.kernel import jit
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.working_set import WorkingSet, combine_nonzeros

_WHOLE_STEP = 0.75  # a step is taken whole if the minimum along it is at least this far
_OVERFLOW = 1e300


@jit("inline")
def has_kink(ws: WorkingSet, slot: int, goal: Goal) -> bool:
    """Whether the coefficient has to stop at zero."""
    return bool(goal.positive or goal.alpha * ws.l1[slot] > 0.0)


@jit("inline")
def penalty_slope(ws: WorkingSet, slot: int, goal: Goal) -> float:
    """How fast the penalty rises with the coefficient, on the side of zero that `ws.sign` gives."""
    return float(goal.alpha * (ws.l1[slot] * ws.sign[slot] + ws.l2[slot] * ws.coef[slot]))


@jit("step")
def take_step(columns: Columns, ws: WorkingSet, goal: Goal) -> bool:
    """Move by `ws.step`, or by less if that overshoots; return whether it was the whole step.

    The slope and the curvature are measured, so an inexact step does no more harm than rounding.
    """
    slope = curvature = size = 0.0
    for slot in range(ws.features.size):
        step = ws.step[slot]
        size += abs(step)
        slope -= step * penalty_slope(ws, slot, goal)
        curvature += goal.alpha * ws.l2[slot] * step * step
    change = ws.scratch_vector  # of the residual
    curvature += combine_nonzeros(columns, ws, ws.step, change)
    slope -= dot(change, 0, ws.residual, columns.length)

    rounding = SUM_ROUNDING * size * math.sqrt(dot(ws.residual, 0, ws.residual, columns.length))
    length = 1.0 if slope + rounding >= _WHOLE_STEP * curvature else slope / curvature
    if not (length > 0.0 and curvature < _OVERFLOW):
        return False
    add_multiple(ws.step, 0, length, ws.coef, ws.coef.size)
    add_multiple(change, 0, length, ws.residual, columns.length)
    return length == 1.0
