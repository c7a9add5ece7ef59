"""Coordinate descent on the working set."""

import math

import numpy as np

from fastsolve.arrays import Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine.certificate import Goal, pull
from fastsolve.solvers.regression.engine.columns import Columns, column_dot, subtract_column
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("step")
def _shuffle(order: Ints, seed: int) -> None:
    state = np.uint32(seed)
    for i in range(1, order.size):
        state = np.uint32(state * 1664525 + 1013904223)
        other = (np.uint64(state) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[other] = order[other], order[i]


@jit("step")
def _visit(columns: Columns, ws: WorkingSet, goal: Goal, slots: Ints) -> tuple[int, float]:
    """Minimise along each of `slots`; return the changes of support, and the squared moves' sum."""
    coef, gradient, l1, l2 = ws.coef, ws.gradient, ws.l1, ws.l2
    residual, moves, changes, moved = ws.residual, ws.squared_moves, 0, 0.0
    for slot in slots:
        old, threshold = coef[slot], goal.alpha * l1[slot]
        gradient[slot] = column_dot(columns, slot, residual)
        free = old + gradient[slot]
        force, new = pull(free, goal.positive), 0.0
        if force > threshold * (1.0 + SUM_ROUNDING):
            new = math.copysign(force - threshold, free) * (1.0 / (1.0 + goal.alpha * l2[slot]))
        moves[slot] = (new - old) ** 2
        if new != old:
            subtract_column(columns, slot, new - old, residual)
            coef[slot] = new
            changes, moved = changes + ((new == 0.0) | (old == 0.0)), moved + moves[slot]
    return changes, moved


@jit("step")
def sweep(columns: Columns, ws: WorkingSet, goal: Goal, seed: int) -> tuple[int, float]:
    """`_visit` every slot. The gradient is left as each met it, so it lags by up to a sweep."""
    order = ws.sweep_order[: ws.features.size]
    if not columns.sparse:
        _shuffle(order, seed)  # a fixed order crawls on columns that share a common factor
    return _visit(columns, ws, goal, order)


@jit("step")
def revisit_movers(columns: Columns, ws: WorkingSet, goal: Goal, moved: float) -> None:
    """Go back to the coordinates that moved most in the last sweep, if they are few.

    In sparse data, slow progress is mostly a few near-duplicate columns trading weight.
    """
    chosen, count, entries, moves = ws.entrants, 0, 0, ws.squared_moves
    typical = 3.0 * moved / max(ws.features.size, 1)
    for slot in range(ws.features.size):
        chosen[count] = slot
        count += moves[slot] > typical
        entries += (moves[slot] > typical) * (columns.starts[slot + 1] - columns.starts[slot] + 16)
    # Spend at most half a sweep.
    for _ in range(min(int(0.5 * columns.starts[-1] / (entries + 1)), 16)):
        if _visit(columns, ws, goal, chosen[:count])[1] < 0.005 * moved:
            break
