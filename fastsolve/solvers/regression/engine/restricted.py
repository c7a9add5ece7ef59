"""Solve for one penalty on the working set, by whichever method promises to be cheaper.

Coordinate descent is cheap to start, but slow on correlated columns. The active-set method is
exact, but needs a Cholesky factor. Descent runs until it has cost what the active-set method is
expected to, so neither choice wastes much more than the other would have cost.
"""

import math

from fastsolve.arrays import StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.active_set import active_set
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns, settle
from fastsolve.solvers.regression.engine.descent import descend
from fastsolve.solvers.regression.engine.extrapolation import (
    extrapolate,
    forecast_gradient,
    path_stride,
)
from fastsolve.solvers.regression.engine.history import SWITCH, Allowance, History, reset_work
from fastsolve.solvers.regression.engine.monitoring import take_census
from fastsolve.solvers.regression.engine.working_set import WorkingSet


@jit("inline")
def _begin(
    factor: Factor, history: History, alpha: float, allowance: Allowance, has_ridge: bool
) -> Allowance:
    """Empty a factor that cannot serve this penalty, reset the counts, and settle the terms."""
    ridge_fits = alpha <= history.factor_alpha <= costs.STALE_RIDGE * alpha
    if allowance.rebuild or (has_ridge and not ridge_fits):
        factor.size[0] = 0
    if factor.size[0] == 0:
        history.factor_alpha = alpha
    history.best_objective = math.inf
    history.best_shortfall = math.inf
    history.idle = 0
    reset_work(history)
    return Allowance(
        iterations=allowance.iterations,
        on_path=allowance.on_path,
        careful=allowance.careful,
        rebuild=allowance.rebuild,
        reuses=min(allowance.reuses, costs.MOST_RIDGE_REUSES) if has_ridge else allowance.reuses,
        forced=allowance.forced,
    )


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
    """Return FINISHED, STALLED or NEEDS_ROOM, and leave this solve's work in `history`."""
    census = take_census(columns, ws, goal.alpha)
    terms = _begin(factor, history, goal.alpha, allowance, census.ridged > 0)
    if terms.on_path:
        turnover = history.turnover
        stride = path_stride(history.earlier_alpha, history.alpha, goal.alpha)
    else:
        turnover = costs.COLD_TURNOVER * (ws.features.size - census.support)
        stride = 0.0

    digits = -math.log10(min(goal.tol, 1.0) + SUM_ROUNDING)
    sweeps = max(history.expected_sweeps, costs.descent_cost(columns, digits, terms.on_path))
    use_active_set = sweeps >= costs.active_set_cost(
        columns, census.support, census.rank_bound, factor.size[0], turnover, terms
    )
    # Descent gains from a better start; the active-set method, from knowing which columns enter.
    extrapolate(columns, ws, 0.0 if use_active_set else stride)
    forecast_gradient(ws, stride)
    forecast = ws.forecast if history.fresh and use_active_set else ws.gradient

    status = SWITCH
    while status == SWITCH:
        if use_active_set:
            status = active_set(columns, ws, factor, history, goal, terms, forecast, stop)
        else:
            status = descend(columns, ws, factor, history, goal, terms, sweeps, stop)
        use_active_set = not use_active_set
        forecast = ws.gradient

    settle(columns, ws.residual)
    history.earlier_alpha = history.alpha
    history.alpha = goal.alpha
    history.turnover = take_census(columns, ws, goal.alpha).turnover
    return status
