"""Solve for one penalty on the working set, by whichever method promises to be cheaper.

Coordinate descent runs until it has cost what the exact finish is expected to, so neither choice
wastes much more than the other would have cost.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine.active_set import (
    EXCHANGED,
    OPTIMAL,
    OVERSHOT,
    advance,
    choose_entrants,
)
from fastsolve.solvers.regression.engine.certificate import Goal, Progress, measure
from fastsolve.solvers.regression.engine.columns import Columns, dots, settle
from fastsolve.solvers.regression.engine.conjugate import conjugate_gradients
from fastsolve.solvers.regression.engine.costs import largest_factor, sweeps_to_finish
from fastsolve.solvers.regression.engine.descent import revisit_movers, sweep
from fastsolve.solvers.regression.engine.extrapolation import (
    extrapolate,
    forecast_gradient,
    path_stride,
)
from fastsolve.solvers.regression.engine.history import (
    FINISHED,
    NEEDS_ROOM,
    STALLED,
    SWITCH,
    Allowance,
    History,
    reset_work,
)
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_STALE_RIDGE = 1.25  # the factor is rebuilt once its ridge is this many times too strong
_SLOW = 0.8  # conjugate gradients step in when a sweep moves this much of what the last one did
_STALLED_AFTER = 30  # iterations without progress that count as a stall


class Census(NamedTuple):
    """Counts over the working set."""

    support: int
    turnover: int  # since the last penalty
    free: int
    ridged: int
    rank_bound: int  # of the Hessian


@jit("step")
def _census(columns: Columns, ws: WorkingSet, alpha: float) -> Census:
    coef, earlier, l1, l2 = ws.coef, ws.earlier_coef, ws.l1, ws.l2
    support = turnover = free = ridged = 0
    for slot in range(ws.features.size):
        support += coef[slot] != 0.0
        turnover += (coef[slot] != 0.0) != (earlier[slot] != 0.0)
        free += alpha * (l1[slot] + l2[slot]) == 0.0
        ridged += alpha * l2[slot] > 0.0
    return Census(support, turnover, free, ridged, columns.length + ridged)


@jit("step")
def _refresh_gradient(columns: Columns, ws: WorkingSet, alpha: float, optimal: bool) -> None:
    """Where the support is known to be `optimal`, its gradient is known too."""
    chosen, count = ws.entrants, 0
    for slot in range(ws.features.size):
        ws.gradient[slot] = math.copysign(alpha * ws.l1[slot], ws.coef[slot])
        chosen[count] = slot
        count += not optimal or ws.coef[slot] == 0.0
    found = ws.scratch[2]
    dots(columns, chosen[:count], ws.residual, found)
    for c in range(count):
        ws.gradient[chosen[c]] = found[c]


@jit("step")
def _review(ws: WorkingSet, history: History, goal: Goal, square: float) -> Progress:
    """Measure the point, and keep count of iterations that achieve nothing."""
    progress = measure(ws.coef, ws.gradient, ws.l1, ws.l2, goal, square, 0.0, 0.0)
    history.idle += 1
    if (
        history.best_objective - progress.objective
        > SUM_ROUNDING * progress.objective + 1e-12 * progress.gap
    ):
        history.best_objective, history.idle = progress.objective, 0
    if progress.shortfall < 0.9 * history.best_shortfall:
        history.best_shortfall, history.idle = progress.shortfall, 0
    return progress


@jit("deferred")
def _descend(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    expected: float,
    stop: StopFlag,
) -> int:
    """Coordinate descent, with conjugate gradients where it is slow."""
    sweeps, last_moved, census = 0, math.inf, _census(columns, ws, goal.alpha)
    while history.iterations < allowance.iterations and not stop_requested(stop):
        changes, moved = sweep(columns, ws, goal, history.iterations)
        history.iterations, history.fresh, sweeps = history.iterations + 1, False, sweeps + 1
        if census.free:
            # The gap is small only once the residual is orthogonal to the free columns.
            sweeps += conjugate_gradients(columns, ws, goal, True, 1e-8, 10 + sweeps, stop) // 4
        if census.free or allowance.careful:
            settle(columns, ws.residual)
            _refresh_gradient(columns, ws, goal.alpha, False)
            history.fresh = True
        shortfall = _review(ws, history, goal, settle(columns, ws.residual)).shortfall
        if shortfall <= 1.0:
            history.expected_sweeps = sweeps
            break
        # Switch once the finish costs less than descent has, or than it will at its present rate.
        rate, last_moved = math.sqrt(moved / last_moved), moved
        remaining = min(math.log(shortfall) / -math.log(min(rate, 0.99)), 10.0 * sweeps)
        support = _census(columns, ws, goal.alpha).support
        finish = sweeps_to_finish(
            columns, support, census.rank_bound, factor.size[0], 2.0 * changes, allowance.reuses
        )
        stalled = history.idle > _STALLED_AFTER
        if finish <= max(expected, sweeps, remaining) or (stalled and finish < math.inf):
            history.expected_sweeps, history.idle = max(history.expected_sweeps, 3.0 * sweeps), 0
            return SWITCH
        if stalled:
            return STALLED
        if columns.sparse:
            revisit_movers(columns, ws, goal, moved)
            history.fresh = False
        if rate > _SLOW and sweeps >= 6:
            reduction = max(0.3 / shortfall, 0.03 if changes else 1e-6)
            most = min(
                finish - sweeps + 1.0,
                allowance.iterations - history.iterations,
                10.0 + 2.0 * sweeps,
            )
            taken = conjugate_gradients(columns, ws, goal, False, reduction, int(most), stop)
            history.iterations, history.fresh = history.iterations + taken, False
            sweeps, last_moved = sweeps + taken + 1, math.inf
    return FINISHED


@jit("step")
def _finish(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    forecast: Floats,
    stop: StopFlag,
) -> int:
    """Rounds of the active-set method."""
    census, outcome, overshoots = _census(columns, ws, goal.alpha), EXCHANGED, 0
    trusting = not (allowance.careful or census.ridged or census.free)
    rank_bound, room = census.rank_bound, factor.members.size - 2 * LANES
    while not stop_requested(stop):
        square = settle(columns, ws.residual)
        if not history.fresh:
            _refresh_gradient(columns, ws, goal.alpha, outcome == OPTIMAL and trusting)
            history.fresh = True
        shortfall = _review(ws, history, goal, square).shortfall
        if (
            shortfall <= 1.0
            or history.idle > _STALLED_AFTER
            or history.iterations >= allowance.iterations
        ):
            break
        count = choose_entrants(ws, factor, goal, forecast, math.sqrt(square))
        needed = min(factor.size[0] + count, rank_bound)
        if needed > room:
            return SWITCH if needed > largest_factor(columns) else NEEDS_ROOM
        outcome = advance(
            columns,
            ws,
            factor,
            goal,
            count,
            rank_bound,
            history.factor_alpha,
            allowance.rebuild,
            stop,
        )
        history.iterations, history.fresh, forecast = history.iterations + 1, False, ws.gradient
        trusting, overshoots = trusting and history.idle == 0, overshoots + (outcome == OVERSHOT)
        if overshoots > 2 and not allowance.rebuild:
            return STALLED
    return STALLED if history.idle > _STALLED_AFTER else FINISHED


@jit("step")
def solve_restricted(
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    stop: StopFlag,
) -> int:
    """Return FINISHED, STALLED or NEEDS_ROOM (in the factor). `history` counts the iterations."""
    census = _census(columns, ws, goal.alpha)
    if census.ridged:
        allowance = Allowance(
            allowance[0],
            allowance[1],
            allowance[2],
            allowance[3],
            min(allowance.reuses, 2),
            allowance.forced,
        )
        if not goal.alpha <= history.factor_alpha <= _STALE_RIDGE * goal.alpha:
            factor.size[0] = 0
    if factor.size[0] == 0 or allowance.rebuild:
        factor.size[0] = 0
        history.factor_alpha = goal.alpha
    history.best_objective = history.best_shortfall = math.inf
    history.idle = 0
    reset_work(history)

    stride, turnover = 0.0, 0.5 * (ws.features.size - census.support)
    if allowance.on_path:
        turnover = history.turnover
        stride = path_stride(history.earlier_alpha, history.alpha, goal.alpha)
    digits = -math.log10(min(goal.tol, 1.0) + SUM_ROUNDING)
    # Dense columns are usually correlated, which slows descent; along a path the factor is reused.
    per_digit = 1.0 if columns.sparse else 10.0 if allowance.on_path else 3.0
    expected = max(history.expected_sweeps, 1.0 + digits * per_digit)
    exact = expected >= sweeps_to_finish(
        columns, census.support, census.rank_bound, factor.size[0], turnover, allowance.reuses
    )
    extrapolate(columns, ws, 0.0 if exact else stride)
    forecast_gradient(ws, stride)
    forecast = ws.forecast if history.fresh and exact else ws.gradient

    status = SWITCH
    while status == SWITCH:
        if exact:
            status = _finish(columns, ws, factor, history, goal, allowance, forecast, stop)
        else:
            status = _descend(columns, ws, factor, history, goal, allowance, expected, stop)
        exact, forecast = not exact, ws.gradient
    settle(columns, ws.residual)
    history.earlier_alpha, history.alpha = history.alpha, goal.alpha
    history.turnover = _census(columns, ws, goal.alpha).turnover
    return status
