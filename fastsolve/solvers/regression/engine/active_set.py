"""The active-set method: Newton steps on the support, by a Cholesky factor kept along the path.

With the signs fixed the objective is a quadratic, so one step reaches its minimum. The active
columns are the factor's members. An iteration drops the members that are at zero, admits the worst
violators of the optimality conditions, and steps, dropping each member that reaches zero on the
way. See Osborne, Presnell and Turlach, "A new approach to variable selection in least squares
problems" (2000); here several columns enter at once.
"""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, splat, store
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, remove
from fastsolve.linalg.signed_newton import SignedPoint, newton_step
from fastsolve.linalg.vectors import fill, take_largest
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import Goal, slope_from_zero, slope_limit
from fastsolve.solvers.regression.engine.cholesky_insertion import (
    exchange,
    insert,
    insert_carefully,
)
from fastsolve.solvers.regression.engine.columns import Columns, dots, settle
from fastsolve.solvers.regression.engine.history import (
    FINISHED,
    NEEDS_ROOM,
    STALLED,
    SWITCH,
    Allowance,
    History,
)
from fastsolve.solvers.regression.engine.monitoring import review, take_census
from fastsolve.solvers.regression.engine.orthant import has_kink, penalty_slope, take_step
from fastsolve.solvers.regression.engine.solutions import ACTIVE_SET
from fastsolve.solvers.regression.engine.working_set import WorkingSet

SPARE_MEMBERS = 2 * LANES  # room in the factor for columns on trial, beyond the members

# How an iteration left the members: optimal, moved since, or short of a step that was too long.
_OPTIMAL, _EXCHANGED, _OVERSHOT = range(3)


@jit("step")
def _refresh_gradient(columns: Columns, ws: WorkingSet, alpha: float, optimal: bool) -> None:
    """On a support that is known to be `optimal`, the gradient equals the threshold."""
    unknown = ws.scratch_slots
    count = 0
    for slot in range(ws.features.size):
        ws.gradient[slot] = math.copysign(alpha * ws.l1[slot], ws.coef[slot])
        unknown[np.uint64(count)] = slot
        count += not optimal or ws.coef[slot] == 0.0
    products = ws.scratch[0]
    dots(columns, unknown[:count], ws.residual, products)
    for c in range(count):
        ws.gradient[np.uint64(unknown[c])] = products[c]


@jit("step")
def drop_zero_members(ws: WorkingSet, factor: Factor) -> int:
    """Take the columns whose coefficients are zero out of the factor, and count them."""
    size = factor.size[0]
    for position in range(size - 1, -1, -1):
        if ws.coef[factor.members[position]] == 0.0:
            remove(factor, position, ws.scratch[0])
    return int(size - factor.size[0])


@jit("step")
def _choose_entrants(
    ws: WorkingSet, factor: Factor, goal: Goal, gradient: Floats, norm: float
) -> int:
    """Fill `ws.entrants` and count them. `ws.sign` is set for them and the members, or else is 0.

    Columns that are nonzero or unpenalised come first, then the worst violators by `gradient`.
    `norm` is the residual's.
    """
    sign = ws.sign
    fill(sign, 0.0)
    for position in range(factor.size[0]):
        member = np.uint64(factor.members[position])
        sign[member] = math.copysign(1.0, ws.coef[member])

    count = 0
    for slot in range(ws.features.size):
        belongs = (ws.coef[slot] != 0.0) | (not has_kink(ws, slot, goal))
        if belongs & (sign[slot] == 0.0):
            sign[slot] = math.copysign(1.0, ws.coef[slot])
            ws.entrants[count] = slot
            count += 1

    excesses = ws.scratch[0]
    violators = ws.scratch_slots
    found = 0
    for slot in range(ws.features.size):
        limit = slope_limit(goal.alpha * ws.l1[slot], norm)
        excess = slope_from_zero(gradient[slot], goal.positive) - limit
        excesses[np.uint64(found)] = excess
        violators[np.uint64(found)] = slot
        found += (excess > 0.0) & (sign[slot] == 0.0)
    store(excesses, found, splat(0.0))  # `take_largest` reads whole lanes

    batches = 1 + factor.size[0] // costs.MEMBERS_PER_BATCH
    for _ in range(min(found, LANES * batches)):
        worst = violators[take_largest(excesses, found)]
        sign[worst] = math.copysign(1.0, gradient[worst])
        ws.entrants[count] = worst
        count += 1
    return count


@jit("step")
def _admit(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    entrants: Ints,
    alpha: float,
    rank_bound: int,
    carefully: bool,
    stop: StopFlag,
) -> int:
    """Insert `entrants`. Those that the factor passed over move to the front; return how many."""
    passed_over = 0
    for first in range(0, entrants.size, LANES):
        if stop_requested(stop):
            break
        batch = entrants[first : first + LANES]
        position = factor.size[0]
        if carefully:
            insert_carefully(columns, ws, factor, batch, alpha, rank_bound)
        elif position < rank_bound:
            insert(columns, ws, factor, batch, alpha)
        for slot in batch:
            if position < factor.size[0] and factor.members[position] == slot:
                position += 1
            else:
                entrants[passed_over] = slot
                passed_over += 1
    return passed_over


@jit("step")
def _newton_step(ws: WorkingSet, factor: Factor, goal: Goal, stop: StopFlag) -> None:
    """Fill `ws.step` with a move to the minimum over the members that survive it."""
    slopes = ws.scratch[0]
    for position in range(factor.size[0]):
        member = factor.members[position]
        slopes[position] = ws.gradient[member] - penalty_slope(ws, member, goal)
    if goal.positive:
        kink_above = -1.0  # every coefficient stops at zero
    elif goal.alpha > 0.0:
        kink_above = 0.0  # those with an L1 weight do
    else:
        kink_above = math.inf
    point = SignedPoint(coef=ws.coef, sign=ws.sign, weight=ws.l1, kink_above=kink_above)
    newton_step(factor, point, slopes, ws.step, ws.scratch[1], stop)


@jit("step")
def _advance(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    entrants: Ints,
    rank_bound: int,
    carefully: bool,
    stop: StopFlag,
) -> int:
    """Admit `entrants`, move to the best point on the new support, and return the outcome.

    If the factor's ridge term is above the goal's, the step falls a little short, and the next
    iteration makes up for it.
    """
    size_before = factor.size[0]
    alpha = history.factor_alpha
    passed_over = _admit(columns, ws, factor, entrants, alpha, rank_bound, carefully, stop)
    entered = factor.size[0] - size_before
    _newton_step(ws, factor, goal, stop)
    dropped = size_before + entered - factor.size[0]
    history.factor_updates += entered + dropped
    outcome = _OPTIMAL if take_step(columns, ws, goal) else _OVERSHOT

    # A step that only freed room leaves the next iteration able to admit the plain way.
    only_freed_room = entered == 0 and dropped > 0
    stuck = dropped >= entered and not only_freed_room
    for slot in entrants[:passed_over]:
        if (stuck or ws.coef[slot] != 0.0) and not stop_requested(stop):
            history.factor_updates += exchange(columns, ws, factor, goal, slot, rank_bound)
            outcome = max(outcome, _EXCHANGED)
    return outcome


@jit("step")
def active_set(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    forecast: Floats,
    stop: StopFlag,
) -> int:
    """Return a status. The first entrants are chosen by `forecast`, in place of the gradient."""
    census = take_census(columns, ws, goal.alpha)
    exact_steps = not (allowance.careful or census.ridged or census.free)
    outcome = _EXCHANGED
    overshoots = 0
    while not stop_requested(stop):
        square = settle(columns, ws.residual)
        if not history.fresh:
            _refresh_gradient(columns, ws, goal.alpha, outcome == _OPTIMAL and exact_steps)
            history.fresh = True
        solved = review(ws, history, goal, square) <= 1.0
        stalled = history.idle > costs.STALLED_AFTER
        if solved or stalled or history.iterations >= allowance.iterations:
            return STALLED if stalled else FINISHED

        history.factor_updates += drop_zero_members(ws, factor)
        entrants = ws.entrants[: _choose_entrants(ws, factor, goal, forecast, math.sqrt(square))]
        forecast = ws.gradient
        needed = min(factor.size[0] + entrants.size, census.rank_bound)
        if needed > factor.members.size - SPARE_MEMBERS:
            return SWITCH if needed > costs.largest_factor(columns) else NEEDS_ROOM

        outcome = _advance(
            columns, ws, factor, history, goal, entrants, census.rank_bound, allowance.rebuild, stop
        )
        history.iterations += 1
        history.methods |= ACTIVE_SET
        history.fresh = False
        exact_steps = exact_steps and history.idle == 0
        overshoots += outcome == _OVERSHOT
        if overshoots > costs.MOST_OVERSHOOTS and not allowance.rebuild:
            return STALLED
    return FINISHED
