"""Proximal Newton on the working set: each step is a LASSO on the loss's quadratic model."""

import math

from fastsolve.arrays import StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, splat, store, total, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.products import add_multiple, dot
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
from fastsolve.solvers.regression.newton.model import (
    DIRECTION,
    DUAL,
    MARGIN,
    ROOT,
    SIGN,
    TILT,
    WEIGHT,
    WRONG,
    Logistic,
    evaluate,
    mean_bend,
    pose,
    set_margins,
    take_curvatures,
)

_MOST_STEPS = 400  # margins grow by about one a step, and stop counting at 230
_COLUMNS_PER_STEP = 24  # refactoring this many columns costs about one step


@jit("inline")
def small_enough(tol: float) -> float:
    """A gap is of second order in the error, so `tol` would leave the coefficients few digits."""
    return max(tol * min(0.3, 100.0 * tol), 1e-26)


@jit("step")
def _start(
    loss: Logistic, columns: Columns, ws: WorkingSet, stride: float, alpha: float, lane: int
) -> float:
    """Extrapolate along the path, and return the loss there."""
    state = loss.state[0]
    extrapolate(columns, ws, stride)
    now = loss.lanes[1, lane] if loss.lanes[0, lane] == alpha else state.intercept
    state.intercept, state.earlier_intercept = now + stride * (now - state.earlier_intercept), now
    combine_nonzeros(columns, ws, ws.coef, ws.scratch_vector)
    set_margins(loss.rows, columns.root_weights, state.intercept, ws.scratch_vector, -1.0)
    return evaluate(loss.rows, 0.0)[0]


@jit("step")
def _penalty(ws: WorkingSet, alpha: float, length: float) -> float:
    """After a step of this length."""
    value = splat(0.0)
    for i in range(0, ws.features.size, LANES):
        size = abs(load(ws.coef, i) + length * load(ws.step, i))
        value += size * (load(ws.l1, i) + 0.5 * size * load(ws.l2, i))
    return float(alpha * total(value))


@jit("step")
def _read_step(loss: Logistic, columns: Columns, ws: WorkingSet, shift: float) -> float:
    """Take the model's solution as STEP, DIRECTION and the dual point; return the loss's slope."""
    rows, model, mass, slope = loss.rows, loss.ws, loss.state[0].mass, splat(0.0)
    for slot in range(ws.features.size):
        coef = model.coef[slot]
        change = (coef - model.earlier_coef[slot]) / loss.norms[slot]
        ws.step[slot] = change if coef != 0.0 else -ws.coef[slot]
    for i in range(0, rows.shape[1], LANES):
        root, tilt, sign = load(rows[ROOT], i), load(rows[TILT], i), load(rows[SIGN], i)
        residual, wrong = load(model.residual, i), load(rows[WRONG], i)
        fitted = load(model.earlier_residual, i) - residual
        direction = where_positive(root, sign * (shift + fitted / root), root)
        store(rows[DIRECTION], i, direction)
        store(rows[DUAL], i, wrong - mass * tilt * tilt * direction)
        store(ws.residual, i, mass * tilt * residual)
        slope -= load(rows[WEIGHT], i) * wrong * direction
    return float(total(slope))


@jit("step")
def _line_search(
    loss: Logistic, ws: WorkingSet, alpha: float, value: float, slope: float
) -> tuple[float, float, float]:
    """Halve the step until it pays; return its length, the new loss, and the dual's doubt."""
    rows, before, length = loss.rows, _penalty(ws, alpha, 0.0), 1.0
    slope = min(slope + _penalty(ws, alpha, 1.0) - before, 0.0)
    while True:
        trial, doubt = evaluate(rows, length)
        if (
            trial + _penalty(ws, alpha, length)
            <= (value + before) * (1.0 + 1e-13) + 0.01 * length * slope
        ):
            break
        if length < 1e-12:
            return 0.0, evaluate(rows, 0.0)[0], math.inf
        length *= 0.5
    add_multiple(rows[DIRECTION], 0, length, rows[MARGIN], rows.shape[1])
    add_multiple(ws.step, 0, length, ws.coef, ws.coef.size)
    return length, trial, doubt


@jit("step")
def _drift_of_free_columns(loss: Logistic, ws: WorkingSet, goal: Goal) -> float:
    """With free columns, the last step's largest move of a margin; inf if they separate."""
    rows, free, blocked = loss.rows, False, 0.0
    for slot in range(ws.features.size):
        if goal.alpha * (ws.l1[slot] + ws.l2[slot]) > 0.0:
            blocked += abs(ws.step[slot])
        else:
            free, blocked = True, blocked + goal.positive * max(-ws.step[slot], 0.0)
    if not free:
        return 0.0
    gained = lost = zero = splat(0.0)
    worst = splat(-math.inf)
    for i in range(0, rows.shape[1], LANES):
        direction = load(rows[DIRECTION], i)
        gained, lost = max(gained, direction), max(lost, zero - direction)
        worst = where_positive(
            load(rows[WEIGHT], i), max(worst, zero - load(rows[MARGIN], i)), worst
        )
    overlap = max(largest(lost), blocked) / largest(gained)
    endless = largest(gained) > 0.1 and overlap < loss.state[0].overlap
    perfect = largest(worst) < -1e-6 and _penalty(ws, goal.alpha, 0.0) == 0.0
    return math.inf if endless or perfect else max(largest(gained), largest(lost))


@solve_penalty.register(Logistic)
@jit("step")
def _solve_penalty(
    loss: Logistic,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    history: History,
    goal: Goal,
    allowance: Allowance,
    lane: int,
    stop: StopFlag,
) -> int:
    state, rows, residual, status = loss.state[0], loss.rows, loss.ws.residual, FINISHED
    stride = (
        path_stride(history.earlier_alpha, history.alpha, goal.alpha) if allowance.on_path else 0.0
    )
    value, own = _start(loss, columns, ws, stride, goal.alpha, lane), state.history
    state.mass = mean_bend(rows)
    reset_work(history)
    history.methods = PROXIMAL_NEWTON
    enough = small_enough(goal.tol)
    loose = 0.1 if not allowance.on_path else 0.0 if factor.size[0] else 1e-3
    last, stale, turnover = math.inf, allowance.careful, 0.0
    for steps in range(_MOST_STEPS):
        if state.separable or history.iterations >= allowance.iterations or stop_requested(stop):
            break
        free = not state.built and factor.size[0] == 0  # the columns need reweighting anyway
        renewed = (
            stale
            or free
            or state.extra_steps * _COLUMNS_PER_STEP > max(factor.size[0], _COLUMNS_PER_STEP)
        )
        if renewed:
            take_curvatures(loss, columns.root_weights)
            factor.size[0] = 0
        shift, penalty = pose(loss, columns, ws), _penalty(ws, goal.alpha, 0.0)
        square = dot(residual, 0, residual, columns.length)
        share = min((value + penalty) / (0.5 * state.mass * square + penalty), 1.0)
        model_goal = Goal(
            goal.alpha / state.mass,
            share * max(loose, 0.5 * goal.tol),
            goal.positive,
            math.sqrt(square),
        )
        own.fresh, own.earlier_alpha = False, own.alpha
        terms = Allowance(
            allowance.iterations - history.iterations,
            allowance.on_path or (steps > 0 and not renewed),
            allowance.careful,
            allowance.rebuild or status == STALLED,
            min(allowance.reuses + 2, 10),
            allowance.forced,
        )
        status = solve_restricted(loss.columns, loss.ws, factor, own, model_goal, terms, stop)
        add_work(history, own)
        turnover += own.turnover
        length, value, doubt = _line_search(
            loss, ws, goal.alpha, value, _read_step(loss, columns, ws, shift)
        )
        drift = _drift_of_free_columns(loss, ws, goal)
        state.separable, doubt = drift == math.inf, doubt / (value + penalty)
        settled = length == 1.0 and doubt <= enough and drift < 0.1
        if status == NEEDS_ROOM or (settled and loose <= goal.tol):
            break
        if renewed and (length == 0.0 or (doubt >= last and doubt < 1e-18 and drift < 0.1)):
            status = STALLED
            break
        slow, stale = not doubt < 0.25 * last, length < 1.0
        state.extra_steps, last = state.extra_steps + (4.0 if slow else 1.0), doubt
        loose = min(loose, 0.1 * math.sqrt(doubt))
    state.intercept = 0.0
    for i in range(columns.length * columns.centred):
        state.intercept += rows[WEIGHT, i] * rows[SIGN, i] * rows[MARGIN, i]
    loss.lanes[0, lane], loss.lanes[1, lane] = goal.alpha, state.intercept
    history.earlier_alpha, history.alpha, history.turnover = history.alpha, goal.alpha, turnover
    if state.separable:
        history.iterations = allowance.iterations + 1  # there is nothing to converge to
    return status
