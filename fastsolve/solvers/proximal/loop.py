"""Minimise loss(A·x) + penalty(x) by proximal gradient steps, with or without momentum.

`advance` is compiled for a matrix and a built-in penalty. For anything else the same source runs
as Python, over the same compiled steps. A·x is extrapolated along with x, so an iteration takes
one forward and one adjoint product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load_first, splat, total
from fastsolve.linalg.linear import forward
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, SUM_ROUNDING
from fastsolve.linalg.vectors import blend, copy, inner, zeros
from fastsolve.solvers.proximal.active_columns import gradient, ration
from fastsolve.solvers.proximal.losses import SQUARED, Loss, evaluate
from fastsolve.solvers.proximal.prox import Tangent, lower_bound, prox
from fastsolve.solvers.regression.engine.certificate import ORTHOGONAL

NO_MOMENTUM, NESTEROV, RESTARTED = range(3)
# Unchecked: stationary on some columns. In doubt: stationary, or slow, but with no certificate.
RUNNING, _UNCHECKED, IN_DOUBT, CONVERGED, DIVERGED = range(5)
# What convergence means: a true bound; stationarity; or stationarity up to the scores' rounding.
BOUND, STATIONARY, ROUGHLY_STATIONARY = range(3)

# Rows of `Work.coefs` and of `Work.scores`. A step goes from POINT to TRIAL.
CURRENT, _PREVIOUS, _POINT, TRIAL = range(4)
GRADIENT, BEST = 4, 5
PULL, _TRIAL_PULL = 4, 5

_GROWTH = 1.25
SLOW_AFTER = 500  # iterations, after which a free choice of steps gets the help of `refine`

_STATE = np.dtype(
    [
        ("iterations", "i8"),
        ("max_iter", "i8"),
        ("next_doubt", "i8"),  # the iteration from which the status may be IN_DOUBT
        ("status", "i8"),
        ("momentum", "i8"),
        ("search", "i8"),  # for the step
        ("test", "i8"),
        *[(name, "f8") for name in ("tol", "null_loss", "step", "next_step", "inertia", "weight")],
        *[(name, "f8") for name in ("point_loss", "trial_loss", "objective", "best")],
        ("lower", "f8"),  # the best bound so far; if the test has none, the latest estimate
        ("proven", "f8"),  # for a classifier, a bound that owes nothing to `Work.reach`
    ]
)


class Terms(NamedTuple):
    """How to iterate, and when to stop."""

    momentum: int
    step: float  # 0 is searched for
    tol: float
    max_iter: int
    test: int


class Work(NamedTuple):
    """Everything that lasts from one iteration to the next."""

    coefs: Floats
    scores: Floats
    reach: Floats  # how large each coefficient could plausibly be
    state: Any  # one _STATE


@jit("entry")
def begin(loss: Loss, init: Floats, image: Floats, reach: Floats, terms: Terms) -> Work:
    """Start from `init`, whose scores are `image`.

    `reach` comes as the reciprocals of the columns' root mean squares, and is rescaled in place.
    """
    coefs = zeros(6 * init.size)[: 6 * init.size].reshape((6, init.size))
    scores = zeros(6 * image.size)[: 6 * image.size].reshape((6, image.size))
    work = Work(coefs, scores, reach, np.zeros(1, _STATE))
    state, least = work.state[0], math.inf
    state.null_loss = evaluate(loss, scores[CURRENT], scores[PULL])
    for j in range(reach.size):
        least = min(least, reach[j]) if reach[j] > 0.0 else least
        reach[j] *= math.sqrt(2.0 * state.null_loss)
    copy(init, coefs[CURRENT])
    copy(image, scores[CURRENT])
    state.momentum, state.tol, state.max_iter = terms.momentum, terms.tol, terms.max_iter
    state.search, state.test, state.weight = terms.step == 0.0, terms.test, 1.0
    state.next_step = terms.step if terms.step else least * least if least < math.inf else 1.0
    state.objective = state.best = math.inf
    return work


@jit("step")
def _extrapolate(loss: Loss, work: Work) -> None:
    state = work.state[0]
    for rows in (work.coefs, work.scores):
        blend(1.0 + state.inertia, rows[CURRENT], -state.inertia, rows[_PREVIOUS], rows[_POINT])
    state.point_loss = evaluate(loss, work.scores[_POINT], work.scores[PULL])


@jit("step")
def _descend(work: Work) -> float:
    state = work.state[0]
    state.step = state.next_step
    blend(1.0, work.coefs[_POINT], state.step, work.coefs[GRADIENT], work.coefs[TRIAL])
    return float(state.step)


@jit("step")
def _along_step(rows: Floats, first: int, second: int) -> float:
    """(TRIAL − POINT)ᵀ(first − second)."""
    sums, size = splat(0.0), rows.shape[1]
    for i in range(0, size, LANES):
        step = load_first(rows[TRIAL], i, size - i) - load_first(rows[_POINT], i, size - i)
        sums += step * (
            load_first(rows[first], i, size - i) - load_first(rows[second], i, size - i)
        )
    return float(total(sums))


@jit("step")
def _step_holds(loss: Loss, work: Work) -> bool:
    """Whether the loss stayed under the quadratic that the step assumed. Sets the next step."""
    state, scores = work.state[0], work.scores
    state.trial_loss = evaluate(loss, scores[TRIAL], scores[_TRIAL_PULL])
    if not state.search:
        return True
    length = _along_step(work.coefs, TRIAL, _POINT)
    if not length > RESIDUAL_ROUNDING**2 * inner(work.coefs[TRIAL], work.coefs[TRIAL]):
        return True
    bend = _along_step(scores, PULL, _TRIAL_PULL)
    if bend > 1e-8 * state.point_loss:  # the losses themselves still have the digits
        slope = inner(scores[PULL], scores[TRIAL]) - inner(scores[PULL], scores[_POINT])
        bend = min(2.0 * (state.trial_loss - state.point_loss + slope), 2.0 * bend)
    safe = length / bend if bend > 0.0 else math.inf
    if safe < state.step * (1.0 - 1e-9):
        state.next_step = max(0.9 * safe, 1e-3 * state.step)
        return False
    if state.momentum != NESTEROV:  # whose rate is proved only for steps that never grow
        state.next_step = min(safe, state.step * (_GROWTH if state.momentum else 4.0))
    return True


@jit("allocating")
def tangent_at(work: Work, base: float, x: Floats, pull: Floats) -> Tangent:
    """The tangent whose gradient is GRADIENT, forgiven only the rounding of Aᵀ·`pull`."""
    state = work.state[0]
    unit = math.sqrt(2.0 * state.null_loss * pull.size * inner(pull, pull))  # a cosine of 1
    gradient = work.coefs[GRADIENT]
    return Tangent(
        base, gradient, x, work.reach, SUM_ROUNDING * unit, ORTHOGONAL * unit, state.test == BOUND
    )


@jit("allocating")
def last_tangent(work: Work, hopeful: bool) -> Tangent:
    """At the point of the last step. A `hopeful` one is forgiven the rounding of the scores too."""
    state, gradient = work.state[0], work.coefs[GRADIENT]
    base = state.point_loss + inner(gradient, work.coefs[_POINT])
    if not hopeful and state.test != ROUGHLY_STATIONARY:
        return tangent_at(work, base, work.coefs[TRIAL], work.scores[PULL])
    noise = RESIDUAL_ROUNDING * state.null_loss
    return Tangent(base, gradient, work.coefs[TRIAL], work.reach, noise, noise, False)


@jit("allocating")
def _unforgiving(tangent: Tangent) -> Tangent:
    return Tangent(tangent.base, tangent.gradient, tangent.x, tangent.reach, 0.0, 0.0, True)


@jit("step")
def meets_tolerance(work: Work, objective: float, lower: float) -> bool:
    state = work.state[0]
    floor = RESIDUAL_ROUNDING * math.sqrt(state.null_loss)
    rounding = floor * (math.sqrt(abs(objective)) + 100.0 * floor) + 1e-90 * state.null_loss
    return bool(objective - lower <= state.tol * abs(objective) + rounding)


@jit("step")
def note_bound(work: Work, lower: float) -> None:
    state = work.state[0]
    state.lower = max(state.lower, lower) if state.test == BOUND else lower
    if meets_tolerance(work, state.best, state.lower):
        state.status = CONVERGED


@jit("step")
def offer(work: Work, x: Floats, scores: Floats, objective: float) -> None:
    """Start again from `x`, whose scores are given, if it is the best point so far."""
    state = work.state[0]
    if not objective < state.best:
        return
    copy(x, work.coefs[BEST])
    for row in (CURRENT, _PREVIOUS):
        copy(x, work.coefs[row])
        copy(scores, work.scores[row])
    state.objective = state.best = objective
    state.inertia, state.weight = 0.0, 1.0
    if state.test == BOUND:
        note_bound(work, state.lower)


@jit("step")
def _accept(work: Work, cost: float, hope: float, whole: bool) -> bool:
    """Take the step; say if it is time for a true bound. `hope` is the hopeful tangent's."""
    state, coefs = work.state[0], work.coefs
    objective = state.trial_loss + cost
    if not abs(objective) < 1e30 * (abs(state.best) + state.null_loss) + 1e-300:
        state.status = DIVERGED
        return False
    if state.momentum == NESTEROV:
        weight = 0.5 + math.sqrt(0.25 + state.weight**2)
        state.inertia, state.weight = (state.weight - 1.0) / weight, weight
    elif state.momentum == RESTARTED:
        worse = objective > state.objective + RESIDUAL_ROUNDING * abs(objective)
        state.inertia = 0.0 if worse or _along_step(coefs, TRIAL, CURRENT) < 0.0 else 1.0
    for rows in (coefs, work.scores):
        copy(rows[CURRENT], rows[_PREVIOUS])
        copy(rows[TRIAL], rows[CURRENT])
    state.objective, state.iterations = objective, state.iterations + 1

    stationary = meets_tolerance(work, objective, hope)
    if objective <= state.best or (stationary and whole):
        copy(coefs[TRIAL], coefs[BEST])
        state.best = objective
    slow = state.search and state.momentum == RESTARTED
    slow = slow and state.iterations >= SLOW_AFTER + 2 * state.next_doubt
    state.status = RUNNING
    if not whole:
        state.status = _UNCHECKED if stationary or slow else RUNNING
        return False
    if slow or (stationary and state.iterations >= state.next_doubt):
        state.status, state.next_doubt = IN_DOUBT, 10 + state.iterations * 3 // 2
    return bool(stationary or state.iterations == state.max_iter)


@jit("entry")
def advance(operator: Any, loss: Loss, penalty: Any, work: Work, width: int, count: int) -> int:
    """Take up to `count` iterations, and return the status."""
    coefs, scores, state = work.coefs, work.scores, work.state[0]
    for _ in range(min(count, state["max_iter"] - state["iterations"])):
        _extrapolate(loss, work)
        needs_whole = state["status"] == _UNCHECKED or state["iterations"] + 1 == state["max_iter"]
        whole = gradient(operator, scores[PULL], width, coefs[GRADIENT], needs_whole)
        while True:
            cost = prox(penalty, coefs[TRIAL], _descend(work))
            if ration(operator, penalty, coefs[_POINT], coefs[TRIAL]):
                cost = prox(penalty, coefs[TRIAL], 0.0)
            forward(operator, coefs[TRIAL], width, scores[TRIAL])
            if _step_holds(loss, work):
                break
        if _accept(work, cost, lower_bound(penalty, last_tangent(work, True)), whole):
            tangent = last_tangent(work, False)
            note_bound(work, lower_bound(penalty, tangent))
            if loss.kind != SQUARED and state["status"] == CONVERGED and state["test"] == BOUND:
                state["proven"] = max(state["proven"], lower_bound(penalty, _unforgiving(tangent)))
        if state["status"] >= IN_DOUBT:
            break
    return int(state["status"])
