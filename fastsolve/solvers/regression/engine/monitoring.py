"""What the methods watch as they go: the make-up of the working set, and their own progress."""

from typing import NamedTuple

from fastsolve.jit.kernel import jit
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import Goal, measure
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import History
from fastsolve.solvers.regression.engine.working_set import WorkingSet

_NEGLIGIBLE_GAIN = 1e-12  # closing this share of the gap is not progress


class Census(NamedTuple):
    """Counts over the working set."""

    support: int
    turnover: int  # columns that entered or left the support since the last penalty
    free: int  # columns with no penalty
    ridged: int  # columns with a ridge term
    rank_bound: int  # of the Hessian


@jit("step")
def take_census(columns: Columns, ws: WorkingSet, alpha: float) -> Census:
    support = turnover = free = ridged = 0
    for slot in range(ws.features.size):
        nonzero = ws.coef[slot] != 0.0
        support += nonzero
        turnover += nonzero != (ws.earlier_coef[slot] != 0.0)
        free += alpha * (ws.l1[slot] + ws.l2[slot]) == 0.0
        ridged += alpha * ws.l2[slot] > 0.0
    rank_bound = columns.length + ridged
    return Census(support, turnover, free, ridged, rank_bound)


@jit("step")
def review(ws: WorkingSet, history: History, goal: Goal, residual_square: float) -> float:
    """Return the point's shortfall, and keep count of the iterations that achieve nothing."""
    progress = measure(ws.coef, ws.gradient, ws.l1, ws.l2, goal, residual_square, 0.0, 0.0)
    history.idle += 1
    noise = SUM_ROUNDING * progress.objective + _NEGLIGIBLE_GAIN * progress.gap
    if history.best_objective - progress.objective > noise:
        history.best_objective = progress.objective
        history.idle = 0
    if progress.shortfall < costs.SHORTFALL_PROGRESS * history.best_shortfall:
        history.best_shortfall = progress.shortfall
        history.idle = 0
    return progress.shortfall
