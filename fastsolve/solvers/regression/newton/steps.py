"""Minimise a family's mean loss plus the penalty, for one penalty on the working set.

This is the proximal Newton method of Lee, Sun and Saunders (2014). Each step solves a LASSO on
the loss's quadratic model, loosely at first, and a line search follows.
"""

import math

from fastsolve.arrays import StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.products import dot
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.extrapolation import extrapolate, path_stride
from fastsolve.solvers.regression.engine.history import (
    FINISHED,
    NEEDS_ROOM,
    STALLED,
    Allowance,
    History,
    add_work,
    reset_work,
)
from fastsolve.solvers.regression.engine.loss import solve_penalty
from fastsolve.solvers.regression.engine.restricted import solve_restricted
from fastsolve.solvers.regression.engine.solutions import PROXIMAL_NEWTON
from fastsolve.solvers.regression.engine.working_set import WorkingSet, combine_nonzeros
from fastsolve.solvers.regression.newton.line_search import (
    SMALL_DRIFT,
    free_drift,
    line_search,
    penalty_after,
)
from fastsolve.solvers.regression.newton.model import (
    Newton,
    mean_curvature,
    pose_model,
    read_step,
    renew_curvatures,
)
from fastsolve.solvers.regression.newton.rows import evaluate, set_scores

_MOST_STEPS = 400  # a logistic score grows by about one a step, and stops counting at 230
_ROUNDING_GAP = 1e-18  # a relative gap term below this that does not fall is rounding error

# These were tuned on the benchmark workloads.
_COLUMNS_PER_STEP = 24  # refactoring this many columns costs about one step
_GOOD_RATE = 0.25  # a step that leaves more of the gap term than this is slow
_SLOW_STEP_COST = 4.0  # the extra steps that a slow one predicts
_COLD_TOL, _WARM_TOL = 0.1, 1e-3  # of the first model, off the path and on it
_MOST_REUSES = 10  # of a Cholesky factor, that its cost is spread over


@jit("inline")
def gap_goal(tol: float) -> float:
    """The relative gap to aim at. It is of second order, so `tol` would leave β few digits."""
    return max(tol * min(0.3, 100.0 * tol), 1e-26)


@jit("step")
def _start(
    newton: Newton, columns: Columns, ws: WorkingSet, stride: float, alpha: float, lane: int
) -> float:
    """Extrapolate along the path, and return the loss there."""
    state = newton.state[0]
    extrapolate(columns, ws, stride)
    intercept = state.intercept
    if newton.lane_alphas[lane] == alpha:  # this is a second attempt
        intercept = newton.lane_intercepts[lane]
    state.intercept = intercept + stride * (intercept - state.earlier_intercept)
    state.earlier_intercept = intercept
    minus_fitted = ws.scratch_vector
    combine_nonzeros(columns, ws, ws.coef, minus_fitted)
    set_scores(newton.rows, columns.root_weights, state.intercept, minus_fitted, -1.0)
    loss, _ = evaluate(newton.loss, newton.rows, 0.0)
    state.mean_curvature = mean_curvature(newton.rows)
    return loss


@jit("inline")
def _first_tolerance(factor: Factor, allowance: Allowance) -> float:
    """With a factor in hand, an exact solve costs no more than a loose one."""
    if not allowance.on_path:
        return _COLD_TOL
    return 0.0 if factor.size[0] else _WARM_TOL


@jit("inline")
def _renewal_pays(newton: Newton, factor: Factor) -> bool:
    """Whether fresh curvatures are worth the loss of the factor."""
    state = newton.state[0]
    if not state.has_columns and factor.size[0] == 0:  # the columns need reweighting anyway
        return True
    return bool(state.extra_steps * _COLUMNS_PER_STEP > max(factor.size[0], _COLUMNS_PER_STEP))


@jit("step")
def _model_goal(newton: Newton, goal: Goal, loss: float, penalty: float, tol: float) -> Goal:
    """The model's objective can be far larger than the true one, which `tol` is relative to."""
    curvature = newton.state[0].mean_curvature
    square = dot(newton.ws.residual, 0, newton.ws.residual, newton.columns.length)
    share = min((loss + penalty) / (0.5 * curvature * square + penalty), 1.0)
    return Goal(
        alpha=goal.alpha / curvature,
        tol=share * max(tol, 0.5 * goal.tol),
        positive=goal.positive,
        target_norm=math.sqrt(square),
    )


@jit("step")
def _iterate(
    newton: Newton,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    loss: float,
    stop: StopFlag,
) -> int:
    """Take Newton steps from a point with this `loss`, and return the last model's status."""
    state = newton.state[0]
    inner = state.history
    status = FINISHED
    model_tol = _first_tolerance(factor, allowance)
    last_gap = math.inf
    must_renew = allowance.careful
    for step in range(_MOST_STEPS):
        if state.unbounded or history.iterations >= allowance.iterations or stop_requested(stop):
            break
        is_renewed = must_renew or _renewal_pays(newton, factor)
        if is_renewed:
            renew_curvatures(newton, columns.root_weights)
            factor.size[0] = 0

        intercept_step = pose_model(newton, columns, ws)
        penalty = penalty_after(ws, goal.alpha, 0.0)
        model_goal = _model_goal(newton, goal, loss, penalty, model_tol)
        terms = Allowance(
            iterations=allowance.iterations - history.iterations,
            on_path=allowance.on_path or (step > 0 and not is_renewed),
            careful=allowance.careful,
            rebuild=allowance.rebuild or status == STALLED,
            reuses=min(allowance.reuses + 2, _MOST_REUSES),
            forced=allowance.forced,
        )
        inner.fresh = False
        inner.earlier_alpha = inner.alpha  # the models form no path to extrapolate along
        status = solve_restricted(newton.columns, newton.ws, factor, inner, model_goal, terms, stop)
        add_work(history, inner)
        history.turnover += inner.turnover

        move = line_search(newton, ws, goal.alpha, loss, read_step(newton, ws, intercept_step))
        loss = move.loss
        gap = move.gap_term / (loss + penalty)
        drift = free_drift(newton, ws, goal)
        state.unbounded = drift == math.inf
        is_still = drift < SMALL_DRIFT
        is_solved = move.length == 1.0 and gap <= gap_goal(goal.tol) and model_tol <= goal.tol
        if status == NEEDS_ROOM or (is_solved and is_still):
            break
        if is_renewed and (move.length == 0.0 or (last_gap <= gap < _ROUNDING_GAP and is_still)):
            return STALLED

        must_renew = move.length < 1.0
        state.extra_steps += 1.0 if gap < _GOOD_RATE * last_gap else _SLOW_STEP_COST
        last_gap = gap
        model_tol = min(model_tol, 0.1 * math.sqrt(gap))
    return status


@solve_penalty.register(Newton)
@jit("step")
def _solve_penalty(
    newton: Newton,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    lane: int,
    stop: StopFlag,
) -> int:
    stride = 0.0
    if allowance.on_path:
        stride = path_stride(history.earlier_alpha, history.alpha, goal.alpha)
    loss = _start(newton, columns, ws, stride, goal.alpha, lane)
    reset_work(history)
    history.methods = PROXIMAL_NEWTON
    history.turnover = 0.0
    status = _iterate(newton, columns, ws, factor, history, goal, allowance, loss, stop)

    state = newton.state[0]
    state.intercept = 0.0
    if columns.centred:  # the columns are centred, so the intercept is the mean score
        state.intercept = dot(newton.rows.weight, 0, newton.rows.score, columns.length)
    newton.lane_alphas[lane] = goal.alpha
    newton.lane_intercepts[lane] = state.intercept
    history.earlier_alpha = history.alpha
    history.alpha = goal.alpha
    if state.unbounded:
        history.iterations = allowance.iterations + 1  # there is nothing to converge to
    return status
