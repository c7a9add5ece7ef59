"""Minimise loss(A·x) + penalty(x) by proximal gradient steps, with or without momentum.

The iteration is Beck and Teboulle's, "A fast iterative shrinkage-thresholding algorithm for linear
inverse problems" (2009). By default it keeps all its momentum until that points uphill, which is
the test of O'Donoghue and Candès, "Adaptive restart for accelerated gradient schemes" (2015).

`advance` is compiled for a matrix and a built-in penalty. For anything else the same source runs
as Python, over the same compiled steps. A·x is extrapolated along with x, so an iteration takes
one forward and one adjoint product.
"""

import math
from typing import Any

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load_first, splat, total
from fastsolve.linalg.linear import forward
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING
from fastsolve.linalg.vectors import blend, copy, inner
from fastsolve.solvers.proximal.active_columns import correlate, limit_entrants
from fastsolve.solvers.proximal.bounds import Allowance, Tangent, lower_bound
from fastsolve.solvers.proximal.certificate import allowance_for, meets_tolerance, note_bound
from fastsolve.solvers.proximal.intercept import evaluate
from fastsolve.solvers.proximal.losses import SQUARED, Loss
from fastsolve.solvers.proximal.prox import TINY, prox
from fastsolve.solvers.proximal.workspace import (
    BOUND,
    CONVERGED,
    DIVERGED,
    NEEDS_FULL_GRADIENT,
    NESTEROV,
    RESTARTED,
    RUNNING,
    STALLED,
    Iterates,
    Workspace,
)

# The search for a step, and the patience of the loop. Tuned on the benchmark workloads.
_GROWTH = 1.25  # the most that the step grows in one iteration, with momentum
_GROWTH_WITHOUT_MOMENTUM = 4.0
_BACKTRACK = 0.9  # after a failure, the share of the longest safe step to try
_DEEPEST_CUT = 1e-3  # the least share of a failed step to try
SLOW_AFTER = 500  # iterations, after which the default schedule counts as stalled
_STALL_SPACING = (
    10  # a stall may follow another after this many iterations, plus half as many again
)

_STEP_ROUNDING = 1e-9  # the share by which a step may exceed the safe one
_LOSS_DIGITS = 1e-8  # a difference of losses has lost too many digits below this share of them
_DIVERGENCE = 1e30  # times the best objective


@jit("step")
def _extrapolate(loss: Loss, work: Workspace) -> bool:
    """Go on past the current point, and find the loss and the residual there.

    Return whether the gradient there has to be full.
    """
    state = work.state[0]
    inertia = state.inertia
    coefs = work.coefs
    scores = work.scores
    blend(1.0 + inertia, coefs.current, -inertia, coefs.previous, coefs.extrapolated)
    blend(1.0 + inertia, scores.current, -inertia, scores.previous, scores.extrapolated)
    state.extrapolated_loss = evaluate(loss, scores.extrapolated, work.residual)
    return bool(state.status == NEEDS_FULL_GRADIENT or state.iterations + 1 == state.max_iter)


@jit("step")
def _descend(states: Any, point: Floats, correlation: Floats, trial: Floats) -> float:
    """Take the next gradient step from `point` to `trial`, and return its length.

    This also records the tangent that `correlation` gives at `point`.
    """
    state = states[0]
    state.step = state.next_step
    blend(1.0, point, state.step, correlation, trial)
    state.tangent_base = state.extrapolated_loss + inner(correlation, point)
    return float(state.step)


@jit("step")
def _along_step(points: Iterates, first: Floats, second: Floats) -> float:
    """(trial − extrapolated)ᵀ(first − second)."""
    sums = splat(0.0)
    for i in range(0, first.size, LANES):
        rest = first.size - i
        step = load_first(points.trial, i, rest) - load_first(points.extrapolated, i, rest)
        sums += step * (load_first(first, i, rest) - load_first(second, i, rest))
    return float(total(sums))


@jit("step")
def _step_holds(loss: Loss, work: Workspace) -> bool:
    """Whether the loss stayed under the quadratic that the step assumed. Sets the next step."""
    state = work.state[0]
    coefs = work.coefs
    scores = work.scores
    state.trial_loss = evaluate(loss, scores.trial, work.trial_residual)
    if not state.searches_step:
        return True
    squared_length = _along_step(coefs, coefs.trial, coefs.extrapolated)
    if not squared_length > RESIDUAL_ROUNDING**2 * inner(coefs.trial, coefs.trial):
        return True
    # The change in the gradient gives the curvature even where the losses have no digits left.
    curvature = _along_step(scores, work.residual, work.trial_residual)
    if curvature > _LOSS_DIGITS * state.extrapolated_loss:
        fall = inner(work.residual, scores.trial) - inner(work.residual, scores.extrapolated)
        above_tangent = state.trial_loss - state.extrapolated_loss + fall
        curvature = 2.0 * min(above_tangent, curvature)
    safe_step = squared_length / curvature if curvature > 0.0 else math.inf
    if safe_step < state.step * (1.0 - _STEP_ROUNDING):
        state.next_step = max(_BACKTRACK * safe_step, _DEEPEST_CUT * state.step)
        return False
    # The rate of Nesterov's momentum is proved only for steps that never grow.
    if state.momentum != NESTEROV:
        growth = _GROWTH if state.momentum == RESTARTED else _GROWTH_WITHOUT_MOMENTUM
        state.next_step = min(safe_step, growth * state.step)
    return True


@jit("step")
def _update_momentum(work: Workspace, objective: float) -> None:
    """Set the next extrapolation, given the `objective` at the trial point."""
    state = work.state[0]
    if state.momentum == NESTEROV:
        next_t = 0.5 + math.sqrt(0.25 + state.nesterov_t**2)
        state.inertia = (state.nesterov_t - 1.0) / next_t
        state.nesterov_t = next_t
    elif state.momentum == RESTARTED:
        coefs = work.coefs
        is_worse = objective > state.objective + RESIDUAL_ROUNDING * abs(objective)
        restarts = is_worse or _along_step(coefs, coefs.trial, coefs.current) < 0.0
        state.inertia = 0.0 if restarts else 1.0


@jit("step")
def _move_to_trial(points: Iterates) -> None:
    copy(points.current, points.previous)
    copy(points.trial, points.current)


@jit("step")
def _accept(work: Workspace, penalty_value: float, estimate: float, is_full: bool) -> bool:
    """Take the step and set the status. Return whether it is time for a true bound.

    `estimate` is the optimum as judged by stationarity, from a gradient that `is_full` or not.
    """
    state = work.state[0]
    objective = state.trial_loss + penalty_value
    if not abs(objective) < _DIVERGENCE * (abs(state.best_objective) + state.null_loss) + TINY:
        state.status = DIVERGED
        return False
    _update_momentum(work, objective)
    _move_to_trial(work.coefs)
    _move_to_trial(work.scores)
    state.objective = objective
    state.iterations += 1

    is_stationary = meets_tolerance(work.state, objective, estimate)
    if objective <= state.best_objective or (is_stationary and is_full):
        copy(work.coefs.trial, work.best_coef)
        state.best_objective = objective
    is_default = state.searches_step != 0 and state.momentum == RESTARTED
    is_slow = is_default and state.iterations >= SLOW_AFTER + 2 * state.next_stall
    state.status = RUNNING
    if not is_full:
        state.partial_gradients += 1
        if is_stationary or is_slow:
            state.status = NEEDS_FULL_GRADIENT
        return False
    if is_slow or (is_stationary and state.iterations >= state.next_stall):
        state.status = STALLED
        state.next_stall = _STALL_SPACING + state.iterations * 3 // 2
    return bool(is_stationary or state.iterations == state.max_iter)


@jit("entry")
def advance(
    operator: Any, loss: Loss, penalty: Any, work: Workspace, width: int, count: int
) -> int:
    """Take up to `count` iterations; return the status. Each column has `width` coefficients."""
    states = work.state
    state = states[0]
    point = work.coefs.extrapolated
    trial = work.coefs.trial
    trial_scores = work.scores.trial
    residual = work.residual
    correlation = work.correlation
    coef_scale = work.coef_scale
    score_rounding = RESIDUAL_ROUNDING * float(state["null_loss"])
    lenient = Allowance(rounding=score_rounding, orthogonal=score_rounding, strict=False)
    products = 0
    for _ in range(min(count, state["max_iter"] - state["iterations"])):
        needs_full = _extrapolate(loss, work)
        is_full = correlate(operator, residual, width, correlation, needs_full)
        products += 1
        while True:
            step = _descend(states, point, correlation, trial)
            penalty_value = prox(penalty, trial, step)
            if limit_entrants(operator, penalty, point, trial):
                penalty_value = prox(penalty, trial, 0.0)
            forward(operator, trial, width, trial_scores)
            products += 1
            if _step_holds(loss, work):
                break

        tangent = Tangent(float(state["tangent_base"]), correlation, trial, coef_scale)
        if _accept(work, penalty_value, lower_bound(penalty, tangent, lenient), is_full):
            allowance = allowance_for(states, residual)
            note_bound(states, lower_bound(penalty, tangent, allowance))
            if loss.kind != SQUARED and state["status"] == CONVERGED and state["test"] == BOUND:
                exact = Allowance(rounding=0.0, orthogonal=0.0, strict=True)
                proven = lower_bound(penalty, tangent, exact)
                state["proven_bound"] = max(state["proven_bound"], proven)
        if state["status"] >= STALLED:
            break
    state["products"] += products
    return int(state["status"])
