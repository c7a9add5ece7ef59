"""The exact finish: Newton steps on the support, through a Cholesky factor kept along the path.

A round drops the members that reached zero, admits the worst violators, and solves with the signs
fixed, stopping at each sign change to drop that column.
"""

import math

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, splat, store
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, remove
from fastsolve.linalg.signed_newton import SignedPoint, newton_step
from fastsolve.linalg.vectors import fill, take_largest
from fastsolve.solvers.regression.engine.certificate import Goal, bound, pull
from fastsolve.solvers.regression.engine.cholesky_insertion import admit, admit_carefully, exchange
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.orthant import descent_rate, has_kink, take_step
from fastsolve.solvers.regression.engine.working_set import WorkingSet

# How a round left the members: optimal, moved since, or short of a step that the factor got wrong.
OPTIMAL, EXCHANGED, OVERSHOT = range(3)


@jit("step")
def choose_entrants(
    ws: WorkingSet, factor: Factor, goal: Goal, forecast: Floats, norm: float
) -> int:
    """Drop members at zero, and list in CHOSEN the slots to admit; return how many.

    Those already nonzero come first, then the worst violators of the gradient in `forecast_row`.
    `norm` is the residual's.
    """
    chosen = ws.entrants
    coef, sign = ws.coef, ws.sign
    fill(sign, 0.0)
    for position in range(factor.size[0] - 1, -1, -1):
        slot = factor.members[position]
        if coef[slot] == 0.0:
            remove(factor, position, ws.scratch[1])
        else:
            sign[slot] = math.copysign(1.0, coef[slot])

    count = 0
    for slot in range(ws.features.size):
        if (sign[slot] == 0.0) & ((coef[slot] != 0.0) | (not has_kink(ws, slot, goal))):
            sign[slot], chosen[count] = math.copysign(1.0, coef[slot]), slot
            count += 1
    excesses, slots, violators = ws.scratch[1], ws.scratch[2], 0
    for slot in range(ws.features.size):
        excess = pull(forecast[slot], goal.positive) - bound(goal.alpha * ws.l1[slot], norm)
        excesses[violators], slots[violators] = excess, slot
        violators += (excess > 0.0) & (sign[slot] == 0.0)
    store(excesses, violators, splat(0.0))
    for _ in range(min(violators, LANES * (1 + factor.size[0] // 64))):
        chosen[count] = slot = int(slots[take_largest(excesses, violators)])
        sign[slot] = math.copysign(1.0, forecast[slot])
        count += 1
    return count


@jit("step")
def _newton_step(ws: WorkingSet, factor: Factor, goal: Goal, stop: StopFlag) -> None:
    """Fill STEP with a move to the minimum over the members that survive it."""
    slopes = ws.scratch[1]
    for position in range(factor.size[0]):
        slopes[position] = descent_rate(ws, factor.members[position], goal)
    kink_above = -1.0 if goal.positive else 0.0 if goal.alpha > 0.0 else math.inf
    point = SignedPoint(ws.coef, ws.sign, ws.l1, kink_above)
    newton_step(factor, point, slopes, ws.step, ws.scratch[0], stop)


@jit("step")
def advance(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    goal: Goal,
    count: int,
    rank_bound: int,
    factor_alpha: float,
    careful: bool,
    stop: StopFlag,
) -> int:
    """Admit the first `count` CHOSEN slots and move to the best point on the new support.

    The factor holds the ridge term of `factor_alpha`. If that is above the goal's, the step falls a
    little short, and the next round makes up for it. Returns OPTIMAL, EXCHANGED or OVERSHOT.
    """
    entrants, passed_over, before = ws.entrants[:count], 0, factor.size[0]
    for first in range(0, count, LANES):
        batch, position = entrants[first : first + LANES], factor.size[0]
        if stop_requested(stop):
            return EXCHANGED
        if careful:
            admit_carefully(columns, ws, factor, batch, factor_alpha, rank_bound)
        elif position < rank_bound:
            admit(columns, ws, factor, batch, factor_alpha)
        for slot in batch:
            if position < factor.size[0] and factor.members[position] == slot:
                position += 1
            else:
                entrants[passed_over] = slot
                passed_over += 1

    admitted = factor.size[0]
    _newton_step(ws, factor, goal, stop)
    outcome = OPTIMAL if take_step(columns, ws, goal) else OVERSHOT
    # A step that only freed room leaves the next round able to admit the plain way.
    stuck = factor.size[0] <= before and (admitted > before or factor.size[0] == before)
    for c in range(passed_over):
        if (stuck or ws.coef[entrants[c]] != 0.0) and not stop_requested(stop):
            exchange(columns, ws, factor, goal, entrants[c], rank_bound)
            outcome = max(outcome, EXCHANGED)
    return outcome
