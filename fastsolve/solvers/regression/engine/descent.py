"""Coordinate descent on the working set.

With the other coefficients held fixed, the objective is least at

    βⱼ = soft_threshold(βⱼ + Aⱼᵀr, alpha·l1ⱼ) / (1 + alpha·l2ⱼ),

since each column has unit length. See Friedman, Hastie and Tibshirani, "Regularization paths for
generalized linear models via coordinate descent" (2010).
"""

import math

import numpy as np

from fastsolve.arrays import Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import Goal, slope_from_zero
from fastsolve.solvers.regression.engine.columns import (
    Columns,
    column_dot,
    dots,
    settle,
    subtract_column,
)
from fastsolve.solvers.regression.engine.conjugate import (
    FREE_COLUMNS,
    WHOLE_SUPPORT,
    conjugate_gradients,
)
from fastsolve.solvers.regression.engine.history import (
    FINISHED,
    STALLED,
    SWITCH,
    Allowance,
    History,
)
from fastsolve.solvers.regression.engine.monitoring import review, take_census
from fastsolve.solvers.regression.engine.solutions import CONJUGATE_GRADIENTS, DESCENT
from fastsolve.solvers.regression.engine.working_set import WorkingSet, support_size


@jit("step")
def _shuffle(order: Ints, seed: int) -> None:
    """A Fisher–Yates shuffle, driven by a linear congruential generator."""
    state = np.uint32(seed)
    for i in range(1, order.size):
        state = np.uint32(state * 1664525 + 1013904223)
        other = (np.uint64(state) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[other] = order[other], order[i]


@jit("step")
def _visit(columns: Columns, ws: WorkingSet, goal: Goal, slots: Ints) -> tuple[int, float]:
    """Minimise along each of `slots`; return the changes of support, and the squared moves' sum."""
    changes = 0
    moved = 0.0
    for signed_slot in slots:
        slot = np.uint64(signed_slot)
        old = ws.coef[slot]
        gradient = column_dot(columns, signed_slot, ws.residual)
        unpenalised = old + gradient
        slope = slope_from_zero(unpenalised, goal.positive)
        threshold = goal.alpha * ws.l1[slot]
        new = 0.0
        if slope > threshold * (1.0 + SUM_ROUNDING):
            shrinkage = 1.0 / (1.0 + goal.alpha * ws.l2[slot])
            new = math.copysign(slope - threshold, unpenalised) * shrinkage
        ws.gradient[slot] = gradient
        ws.squared_moves[slot] = (new - old) ** 2
        if new != old:
            subtract_column(columns, signed_slot, new - old, ws.residual)
            ws.coef[slot] = new
            changes += (new == 0.0) | (old == 0.0)
            moved += ws.squared_moves[slot]
    return changes, moved


@jit("step")
def _sweep(columns: Columns, ws: WorkingSet, history: History, goal: Goal) -> tuple[int, float]:
    """`_visit` every slot. The gradient is left as each met it, so it lags by up to a sweep."""
    if not columns.sparse:
        # A fixed order crawls on columns that share a common factor.
        _shuffle(ws.sweep_order, history.iterations)
    history.iterations += 1
    history.sweeps += 1
    history.methods |= DESCENT
    history.fresh = False
    return _visit(columns, ws, goal, ws.sweep_order)


@jit("step")
def _revisit_movers(columns: Columns, ws: WorkingSet, goal: Goal, moved: float) -> None:
    """Go back to the coordinates that moved most in the last sweep, if they are few.

    In sparse data, slow progress is mostly a few near-duplicate columns trading weight.
    """
    movers = ws.scratch_slots
    large = costs.LARGE_MOVE * moved / max(ws.features.size, 1)
    count = entries = 0
    for slot in range(ws.features.size):
        is_mover = ws.squared_moves[slot] > large
        movers[count] = slot
        count += is_mover
        size = columns.starts[slot + 1] - columns.starts[slot]
        entries += is_mover * (size + costs.VISIT_ENTRIES)
    affordable = int(costs.REVISIT_SHARE * columns.starts[-1] / (entries + 1))
    for _ in range(min(affordable, costs.MOST_REVISITS)):
        still_moved = _visit(columns, ws, goal, movers[:count])[1]
        if still_moved < costs.SETTLED_MOVES * moved:
            break


@jit("inline")
def _accelerate(
    columns: Columns,
    ws: WorkingSet,
    history: History,
    goal: Goal,
    shortfall: float,
    changes: int,
    budget: float,
    stop: StopFlag,
) -> int:
    """Run conjugate gradients on the support, and return their cost in sweeps."""
    furthest = costs.CG_UNSETTLED_REDUCTION if changes else costs.CG_SETTLED_REDUCTION
    reduction = max(costs.CG_AIM / shortfall, furthest)
    taken = conjugate_gradients(columns, ws, goal, WHOLE_SUPPORT, reduction, int(budget), stop)
    history.iterations += taken
    history.methods |= CONJUGATE_GRADIENTS
    history.fresh = False
    return taken + 1


@jit("inline")
def _fit_free_columns(
    columns: Columns, ws: WorkingSet, history: History, goal: Goal, spent: int, stop: StopFlag
) -> int:
    """Make the residual orthogonal to the free columns, as a small gap needs; return the cost."""
    budget = costs.CG_BUDGET + spent
    reduction = costs.CG_FREE_REDUCTION
    taken = conjugate_gradients(columns, ws, goal, FREE_COLUMNS, reduction, budget, stop)
    history.methods |= CONJUGATE_GRADIENTS
    return taken // costs.CG_FREE_ITERATIONS_PER_SWEEP


@jit("deferred")
def descend(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    expected: float,
    stop: StopFlag,
) -> int:
    """Return FINISHED, STALLED or SWITCH. Descent was `expected` to take so many sweeps."""
    census = take_census(columns, ws, goal.alpha)
    spent = 0  # in sweeps
    last_moved = math.inf
    while history.iterations < allowance.iterations and not stop_requested(stop):
        changes, moved = _sweep(columns, ws, history, goal)
        spent += 1
        if census.free:
            spent += _fit_free_columns(columns, ws, history, goal, spent, stop)
        square = settle(columns, ws.residual)
        if census.free or allowance.careful:
            dots(columns, ws.all_slots, ws.residual, ws.gradient)
            history.fresh = True
        shortfall = review(ws, history, goal, square)
        if shortfall <= 1.0:
            history.expected_sweeps = spent
            break

        # Switch once the alternative costs less than descent has, or will at its present rate.
        rate = math.sqrt(moved / last_moved)
        last_moved = moved
        remaining = math.log(shortfall) / -math.log(min(rate, costs.SLOWEST_RATE))
        remaining = min(remaining, costs.LONGEST_FORECAST * spent)
        turnover = costs.TURNOVER_PER_CHANGE * changes
        alternative = costs.active_set_cost(
            columns, support_size(ws), census.rank_bound, factor.size[0], turnover, allowance
        )
        stalled = history.idle > costs.STALLED_AFTER
        if alternative <= max(expected, spent, remaining) or (stalled and alternative < math.inf):
            history.expected_sweeps = max(history.expected_sweeps, costs.UNFINISHED_SWEEPS * spent)
            history.idle = 0
            return SWITCH
        if stalled:
            return STALLED

        if columns.sparse:
            _revisit_movers(columns, ws, goal, moved)
            history.fresh = False
        if rate > costs.SLOW_RATE and spent >= costs.SWEEPS_BEFORE_CG:
            earned = costs.CG_BUDGET + costs.CG_BUDGET_PER_SWEEP * spent
            left = allowance.iterations - history.iterations
            budget = min(alternative - spent + 1.0, left, earned)
            spent += _accelerate(columns, ws, history, goal, shortfall, changes, budget, stop)
            last_moved = math.inf
    return FINISHED
