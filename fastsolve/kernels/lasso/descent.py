"""Coordinate descent on the working set."""

import math

import numpy as np

from fastsolve.arrays import Ints
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, load, store
from fastsolve.kernels.lasso.certificate import ROUNDING, Goal, pull
from fastsolve.kernels.lasso.columns import Columns, column_dot, subtract_column
from fastsolve.kernels.lasso.working_set import (
    COEF, EARLIER_COEF, EARLIER_RESIDUAL, GRADIENT, L1, L2, ORDER, RESIDUAL, WorkingSet,
)  # fmt: skip


@jit("step")
def _shuffle(order: Ints, seed: int) -> None:
    state = np.uint32(seed)
    for i in range(1, order.size):
        state = np.uint32(state * 1664525 + 1013904223)
        other = (np.uint64(state) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[other] = order[other], order[i]


@jit("step")
def sweep(columns: Columns, ws: WorkingSet, goal: Goal, seed: int) -> int:
    """Minimise along each coordinate once; return how many entered or left the support.

    The gradient is left as each coordinate met it, so it lags behind by up to one sweep.
    """
    coef, gradient, l1, l2 = ws.table[COEF], ws.table[GRADIENT], ws.table[L1], ws.table[L2]
    residual, order = ws.vectors[RESIDUAL], ws.indices[ORDER, : ws.features.size]
    if not columns.sparse:
        _shuffle(order, seed)  # a fixed order crawls on columns that share a common factor
    changes = 0
    for i in range(order.size):
        slot = np.uint64(order[i])
        old = coef[slot]
        gradient[slot] = column_dot(columns, order[i], residual)
        free = old + gradient[slot]
        force, threshold = pull(free, goal.positive), goal.alpha * l1[slot]
        new = 0.0
        if force > threshold * (1.0 + ROUNDING):
            new = math.copysign(force - threshold, free) * (1.0 / (1.0 + goal.alpha * l2[slot]))
        if new != old:
            subtract_column(columns, order[i], new - old, residual)
            coef[slot] = new
            changes += (new == 0.0) | (old == 0.0)
    return changes


@jit("step")
def extrapolate(columns: Columns, ws: WorkingSet, stride: float) -> None:
    """Go on in the direction of the path's last step, `stride` times as far, without crossing 0."""
    coef, earlier = ws.table[COEF], ws.table[EARLIER_COEF]
    residual, earlier_residual = ws.vectors[RESIDUAL], ws.vectors[EARLIER_RESIDUAL]
    for i in range(0, residual.size, LANES):
        now = load(residual, i)
        store(residual, i, now + stride * (now - load(earlier_residual, i)))
        store(earlier_residual, i, now)
    for slot in range(ws.features.size):
        now_coef = coef[slot]
        guess = now_coef + stride * (now_coef - earlier[slot])
        if guess != 0.0 and guess * now_coef <= 0.0:
            subtract_column(columns, slot, -guess, residual)
            guess = 0.0
        coef[slot], earlier[slot] = guess, now_coef
