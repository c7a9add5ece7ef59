"""Decide which penalties a round takes on, and how many new columns it needs for them.

Solving far below the last penalty would fill the support with columns that do not belong. So the
driver approaches such a penalty by leading rounds, which solve roughly at penalties in between.
"""

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, any_above, load, splat
from fastsolve.linalg.design import SPARSE
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.extrapolation import path_stride
from fastsolve.solvers.regression.engine.job import Job, State
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.screening import Screen, promote_violators, rank_columns
from fastsolve.solvers.regression.engine.working_set import WorkingSet, support_size


@jit("step")
def _aim_at(problem: Problem, screen: Screen, state: State, alpha: float) -> int:
    """Make `alpha` the round's last penalty, rank the columns for it, and count the likely ones."""
    state.last_alpha = alpha
    stride = path_stride(state.earlier_alpha, state.checked_alpha, alpha)
    shrink = alpha / state.checked_alpha if state.checked_alpha > 0.0 else 1.0
    return rank_columns(problem, screen, stride, shrink, alpha)


@jit("inline")
def _is_too_far(state: State, alpha: float, likely: int, n: int, cheap: int) -> bool:
    """Whether `alpha`, with its `likely` columns, calls for a leading round."""
    crowded = likely > costs.CROWDED_PER_ROW * max(n, cheap)
    if alpha < costs.FAR_PENALTY * state.checked_alpha:
        crowded |= likely > max(n, costs.FEWEST_CROWDED)
    leading_alpha = state.approach * state.checked_alpha
    return bool(crowded and 0.0 < alpha < costs.LEADING_MARGIN * leading_alpha)


@jit("step")
def plan_round(problem: Problem, screen: Screen, ws: WorkingSet, job: Job, spent: float) -> int:
    """Choose the round's penalties and rank the columns; return how many new ones to take.

    `spent` is the count of iterations so far on the round's first penalty.
    """
    state = job.state[0]
    first_alpha = job.alphas[state.done]
    furthest = min(state.done + LANES, job.alphas.size)
    state.end = state.done + 1
    while state.end < furthest and job.alphas[state.end] >= costs.ROUND_SPAN * first_alpha:
        state.end += 1
    likely = _aim_at(problem, screen, state, job.alphas[state.end - 1])

    n = problem.rows.size
    cheap = costs.CHEAP_COLUMNS + costs.CHEAP_ENTRIES // n
    may_lead = state.tried == state.done and spent + 1 < job.max_iter
    state.leading = may_lead and _is_too_far(state, first_alpha, likely, n, cheap)
    if state.leading:
        state.end = state.done + 1
        likely = _aim_at(problem, screen, state, state.approach * state.checked_alpha)
    if any_above(load(job.lanes.outside_ratios, 0), splat(1.0)):
        promote_violators(problem, screen, load(job.lanes.alphas, 0))

    support = support_size(ws)
    alone = state.end == state.done + 1
    spare_share = costs.SPARE_PER_NONZERO
    if problem.design.layout == SPARSE:
        most = int(costs.SPARSE_NEW_PER_ROW * n)
        if alone:
            # Short sparse columns are cheap insurance against a second round.
            spare_share = costs.SPARSE_SPARE_PER_NONZERO
    else:
        most = problem.design.n_columns // costs.COLUMNS_PER_DENSE_NEW
        most = min(most, int(costs.DENSE_NEW_PER_ROW * n))
    most = max(most, cheap, support)
    entering = max(likely - support, 0)
    if entering > most and may_lead and alone and first_alpha < state.checked_alpha:
        # Precision is wasted on a working set that is sure to lack columns.
        state.leading = True
    spare = spare_share * support + costs.SPARE_PER_ROUND * (1 + state.failures)
    return int(min(costs.PER_LIKELY_COLUMN * entering + spare, most))


@jit("inline")
def adapt_approach(state: State, lacked_columns: bool) -> None:
    """Set how far the next leading round may go, from how the last one went."""
    if lacked_columns:
        state.approach = costs.ROUND_SPAN
    elif state.history.turnover < costs.SETTLED_TURNOVER:
        state.approach = max(state.approach**2, costs.SMALLEST_APPROACH)
    else:
        state.approach = costs.ROUND_SPAN**2
