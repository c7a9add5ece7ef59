"""Conjugate gradients on the support, for when descent is slow and a factor is too large."""

import math

from fastsolve.arrays import Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns, combine, dots, settle
from fastsolve.solvers.regression.engine.orthant import descent_rate, has_kink, take_step
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("inline")
def _preconditioner(ridge: float, typical_ridge: float) -> float:
    """With more columns than rows, the ridge alone is left on most of the spectrum.

    Columns with less of it are few, and trade weight with the rest, so they feel the typical ridge.
    Otherwise that is 0.
    """
    return 1.0 / (max(ridge, typical_ridge) if typical_ridge > 0.0 else 1.0 + ridge)


@jit("step")
def _typical_ridge(columns: Columns, ws: WorkingSet, face: Ints, alpha: float) -> float:
    """Within a factor of two, the ridge that only as many columns as there are rows fall below."""
    if face.size <= columns.length:
        return 0.0
    ridge = 0.0
    for slot in face:
        ridge = max(ridge, alpha * ws.l2[slot])
    while ridge > 0.0:
        weaker = unridged = 0
        for slot in face:
            weaker += alpha * ws.l2[slot] <= 0.5 * ridge
            unridged += ws.l2[slot] == 0.0
        if unridged >= columns.length:
            return 0.0
        if weaker < columns.length:
            break
        ridge *= 0.5
    return ridge


@jit("step")
def conjugate_gradients(
    columns: Columns,
    ws: WorkingSet,
    goal: Goal,
    free_only: bool,
    reduction: float,
    budget: int,
    stop: StopFlag,
) -> int:
    """Cut the slope on the support by `reduction`, and return the iterations taken.

    Signs are ignored until the coefficients that crossed zero put much of the gain at risk.
    """
    change = ws.scratch_vector
    direction, slope, product = ws.scratch[0], ws.scratch[1], ws.scratch[2]
    count = 0
    for slot in range(ws.features.size):
        free = goal.alpha * (ws.l1[slot] + ws.l2[slot]) == 0.0
        ws.entrants[count] = slot
        count += ws.coef[slot] != 0.0 and (free or not free_only)
    face = ws.entrants[:count]
    typical_ridge = _typical_ridge(columns, ws, face, goal.alpha)

    fill(ws.step, 0.0)
    settle(columns, ws.residual)
    dots(columns, face, ws.residual, product)
    energy = 0.0
    for c in range(count):
        slot = face[c]
        ws.gradient[slot], ws.sign[slot] = product[c], math.copysign(1.0, ws.coef[slot])
        slope[c] = descent_rate(ws, slot, goal)
        direction[c] = slope[c] * _preconditioner(goal.alpha * ws.l2[slot], typical_ridge)
        energy += slope[c] * direction[c]

    enough, gain, iterations = energy * reduction**2, 0.0, 0
    while energy > enough and iterations < budget and not stop_requested(stop):
        iterations += 1
        curvature, size = combine(columns, face, direction, change), 0.0
        dots(columns, face, change, product)
        for c in range(count):
            curvature += goal.alpha * ws.l2[face[c]] * direction[c] ** 2
            size += direction[c] ** 2
        if curvature <= 1e-22 * size:
            break
        length, previous = energy / curvature, energy
        gain += length * energy
        energy = at_risk = 0.0
        for c in range(count):
            slot, ridge = face[c], goal.alpha * ws.l2[face[c]]
            ws.step[slot] += length * direction[c]
            slope[c] += length * (product[c] - ridge * direction[c])
            product[c] = slope[c] * _preconditioner(ridge, typical_ridge)
            energy += slope[c] * product[c]
            if has_kink(ws, slot, goal):
                at_risk += min(ws.sign[slot] * (ws.coef[slot] + ws.step[slot]), 0.0) ** 2
        if at_risk > 0.5 * gain:
            break
        for c in range(count):
            direction[c] = product[c] + energy / previous * direction[c]

    for slot in face:
        crossed = ws.sign[slot] * (ws.coef[slot] + ws.step[slot]) < 0.0
        if crossed and has_kink(ws, slot, goal):
            ws.step[slot] = -ws.coef[slot]
    take_step(columns, ws, goal)
    return iterations
