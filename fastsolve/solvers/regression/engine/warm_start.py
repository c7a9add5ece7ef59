"""Start from the user's coefficients."""

import math
from typing import Any

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.products import add_multiple
from fastsolve.linalg.vectors import copy, fill
from fastsolve.solvers.regression.engine.columns import Columns, combine, settle
from fastsolve.solvers.regression.engine.loss import gain_over_zero
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, Problem
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("step")
def force_in(problem: Problem, screen: Screen, init: Floats) -> None:
    """Make sure that the first working set holds the support of `init`."""
    for j in range(init.size):
        if init[j] != 0.0 and problem.table[INVERSE_NORM, j] > 0.0:
            screen.distance[j] = -math.inf


@jit("deferred")
def start_from(
    loss: Any, problem: Problem, columns: Columns, ws: WorkingSet, init: Floats, alpha: float
) -> None:
    """Move from zero to `init`, unless zero has the lower objective."""
    penalty = 0.0
    for slot in range(ws.features.size):
        j = ws.features[slot]
        coef = init[j] / problem.table[INVERSE_NORM, j]
        if problem.positive:
            coef = max(coef, 0.0)
        ws.coef[slot] = coef
        penalty += ws.l1[slot] * abs(coef) + 0.5 * ws.l2[slot] * coef * coef
    change = ws.scratch_vector
    combine(columns, ws.all_slots, ws.coef, change)
    add_multiple(change, 0, 1.0, ws.residual, columns.length)
    settle(columns, ws.residual)
    # The test is negated so that a start whose loss overflows to NaN is refused too.
    if not gain_over_zero(loss, problem, ws.residual) > alpha * penalty:
        fill(ws.coef, 0.0)
        copy(problem.target, ws.residual)
