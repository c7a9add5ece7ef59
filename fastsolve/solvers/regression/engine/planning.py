"""Decide which penalties a round takes on, and how many columns it needs for them."""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, any_above, load, splat
from fastsolve.linalg.design import SPARSE
from fastsolve.solvers.regression.engine.extrapolation import path_stride
from fastsolve.solvers.regression.engine.history import HISTORY
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.screening import Screen, flag_violators, forecast
from fastsolve.solvers.regression.engine.verification import Round
from fastsolve.solvers.regression.engine.working_set import WorkingSet, support_size

REACH = 0.5  # a round spans penalties down to this share of its first

# The driver's place on the path. Penalty number t lives in lane t % LANES.
STATE = np.dtype(
    [
        ("history", HISTORY),
        ("done", "i8"),  # penalties recorded
        ("solved", "i8"),  # penalties tried; those past `done` have a point saved in their lane
        ("end", "i8"),  # of this round's penalties
        ("leading", "i8"),  # the round only leads the way to the next penalty
        ("failures", "i8"),  # rounds since a penalty was last recorded
        ("capacity", "i8"),  # the most columns that the factor may hold for now
        ("passes", "i8"),  # over X, to check the columns outside the working set
        ("sketches", "i8"),  # passes over its sketch
        ("horizon", "f8"),  # the round's last penalty
        ("checked", "f8"),  # the penalties of the screen's two gradients
        ("earlier", "f8"),
        ("approach", "f8"),  # the share of `checked` that a leading round goes down to
    ]
)


class Job(NamedTuple):
    """What was asked for, and the state that lasts from round to round."""

    alphas: Floats
    tol: float
    max_iter: int
    target_norm: float
    state: Any  # one STATE
    lanes: Round
    stop: StopFlag


@jit("step")
def _rank_for(problem: Problem, screen: Screen, state: Any, horizon: float) -> int:
    state.horizon, stride = horizon, path_stride(state.earlier, state.checked, horizon)
    shrink = horizon / state.checked if state.checked > 0.0 else 1.0
    return forecast(problem, screen, stride, shrink, horizon)


@jit("step")
def plan_round(problem: Problem, screen: Screen, ws: WorkingSet, job: Job, spent: float) -> int:
    """Choose the round's penalties and rank the columns; return how many new ones to take."""
    state, alphas, n, p = job.state[0], job.alphas, problem.rows.size, problem.design.n_columns
    first, state.end = alphas[state.done], state.done + 1
    while state.end < min(state.done + LANES, alphas.size) and alphas[state.end] >= REACH * first:
        state.end += 1
    likely = _rank_for(problem, screen, state, alphas[state.end - 1])

    # So many columns cost no more than another round's bookkeeping.
    cheap = 16 + 4000 // n
    # Solving far below the last penalty would fill the support with columns that do not belong.
    lead = state.approach * state.checked
    crowded = likely > 2 * max(n, cheap) or (likely > max(n, 50) and first < 0.03 * state.checked)
    crowded = crowded and 0.0 < first < 0.7 * lead
    may_lead = state.solved == state.done and spent + 1 < job.max_iter
    state.leading = crowded and may_lead
    if state.leading:
        state.end, likely = state.done + 1, _rank_for(problem, screen, state, lead)
    if any_above(load(job.lanes.outside_ratios, 0), splat(1.0)):
        flag_violators(problem, screen, job.lanes.alphas)

    support = support_size(ws)
    # Short sparse columns are cheap insurance against a second round for a lone penalty.
    is_sparse, alone = problem.design.layout == SPARSE, state.end == state.done + 1
    spare = (1.8 if is_sparse and alone else 0.6) * support + 8 * (1 + state.failures)
    wanted = 1.5 * max(likely - support, 0) + spare
    most = n // 2 if is_sparse else min(2 * n // 3, p // 12)
    most = max(most, cheap, support)
    if may_lead and alone and first < state.checked:
        # Precision is wasted on a working set that is sure to lack columns.
        state.leading |= likely - support > most
    return int(min(wanted, most))
