"""Minimise loss(A·x) + penalty(x) by proximal gradient steps, with or without momentum.

`advance` is compiled for a matrix and a built-in penalty. For anything else the same source runs
as Python, over the same compiled steps. A·x is extrapolated along with x, so an iteration takes
one forward and one adjoint product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, load_first, splat, total
from fastsolve.kernels.linear import forward
from fastsolve.kernels.proximal.losses import Loss, evaluate
from fastsolve.kernels.proximal.penalties import Tangent, lower_bound, prox
from fastsolve.kernels.proximal.shortcut import gradient, ration
from fastsolve.kernels.vectors import blend, copy, inner, zeros

NO_MOMENTUM, NESTEROV, RESTARTED = range(3)
_RUNNING, _UNCHECKED, CONVERGED, DIVERGED = range(4)  # unchecked: converged on some columns

# Rows of `Work.coefs` and of `Work.scores`. A step goes from POINT to TRIAL.
CURRENT, _PREVIOUS, _POINT, TRIAL = range(4)
_GRADIENT, BEST = 4, 5
_PULL, _TRIAL_PULL = 4, 5

_GROWTH = 1.25
_ROUNDING = 1e-14

_STATE = np.dtype(
    [(name, "i8") for name in ("iterations", "status", "momentum", "search")]
    + [(name, "f8") for name in ("tol", "null_loss", "step", "next_step", "inertia", "weight")]
    + [(name, "f8") for name in ("point_loss", "trial_loss", "objective", "best", "lower", "gap")]
)


class Work(NamedTuple):
    """Everything that lasts from one iteration to the next."""

    coefs: Floats
    scores: Floats
    reach: Floats  # how large each coefficient could plausibly be
    state: Any  # one _STATE


@jit("entry")
def begin(
    loss: Loss, init: Floats, image: Floats, reach: Floats, momentum: int, step: float, tol: float
) -> Work:
    """Start from `init`, whose scores are `image`. A `step` of 0 is searched for.

    `reach` comes as the reciprocals of the columns' root mean squares, and is rescaled in place.
    """
    coefs = zeros(6 * init.size)[: 6 * init.size].reshape((6, init.size))
    scores = zeros(6 * image.size)[: 6 * image.size].reshape((6, image.size))
    work = Work(coefs, scores, reach, np.zeros(1, _STATE))
    state, least = work.state[0], math.inf
    state.null_loss = evaluate(loss, scores[CURRENT], scores[_PULL])
    for j in range(reach.size):
        least = min(least, reach[j]) if reach[j] > 0.0 else least
        reach[j] *= math.sqrt(2.0 * state.null_loss)
    copy(init, coefs[CURRENT])
    copy(image, scores[CURRENT])
    state.momentum, state.search, state.tol, state.weight = momentum, step == 0.0, tol, 1.0
    state.next_step = step if step else least * least if least < math.inf else 1.0
    state.objective = state.best = state.gap = math.inf
    return work


@jit("step")
def _extrapolate(loss: Loss, work: Work) -> None:
    state = work.state[0]
    for rows in (work.coefs, work.scores):
        blend(1.0 + state.inertia, rows[CURRENT], -state.inertia, rows[_PREVIOUS], rows[_POINT])
    state.point_loss = evaluate(loss, work.scores[_POINT], work.scores[_PULL])


@jit("step")
def _descend(work: Work) -> float:
    state = work.state[0]
    state.step = state.next_step
    blend(1.0, work.coefs[_POINT], state.step, work.coefs[_GRADIENT], work.coefs[TRIAL])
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
    if not length > _ROUNDING**2 * inner(work.coefs[TRIAL], work.coefs[TRIAL]):
        return True
    bend = _along_step(scores, _PULL, _TRIAL_PULL)
    if bend > 1e-8 * state.point_loss:  # the losses themselves still have the digits
        slope = inner(scores[_PULL], scores[TRIAL]) - inner(scores[_PULL], scores[_POINT])
        bend = min(2.0 * (state.trial_loss - state.point_loss + slope), 2.0 * bend)
    safe = length / bend if bend > 0.0 else math.inf
    if safe < state.step * (1.0 - 1e-9):
        state.next_step = max(0.9 * safe, 1e-3 * state.step)
        return False
    if state.momentum != NESTEROV:  # whose rate is proved only for steps that never grow
        state.next_step = min(safe, state.step * (_GROWTH if state.momentum else 4.0))
    return True


@jit("allocating")
def _tangent(work: Work) -> Tangent:
    state, slope = work.state[0], work.coefs[_GRADIENT]
    base = state.point_loss + inner(slope, work.coefs[_POINT])
    return Tangent(base, slope, work.coefs[TRIAL], work.reach, _ROUNDING * state.null_loss)


@jit("step")
def _accept(work: Work, cost: float, lower: float, whole: bool) -> int:
    state, coefs = work.state[0], work.coefs
    objective = state.trial_loss + cost
    if not abs(objective) < 1e30 * (abs(state.best) + state.null_loss) + 1e-300:
        state.status = DIVERGED
        return DIVERGED
    if state.momentum == NESTEROV:
        weight = 0.5 + math.sqrt(0.25 + state.weight**2)
        state.inertia, state.weight = (state.weight - 1.0) / weight, weight
    elif state.momentum == RESTARTED:
        worse = objective > state.objective + _ROUNDING * abs(objective)
        state.inertia = 0.0 if worse or _along_step(coefs, TRIAL, CURRENT) < 0.0 else 1.0
    for rows in (coefs, work.scores):
        copy(rows[CURRENT], rows[_PREVIOUS])
        copy(rows[TRIAL], rows[CURRENT])
    state.objective, state.iterations = objective, state.iterations + 1

    state.status, state.lower = _RUNNING, lower if whole else state.lower
    size, floor = math.sqrt(abs(objective)), _ROUNDING * math.sqrt(state.null_loss)
    if (
        objective - lower
        <= state.tol * abs(objective) + floor * (size + 100.0 * floor) + 1e-90 * state.null_loss
    ):
        state.status = CONVERGED if whole else _UNCHECKED
    if objective <= state.best or state.status == CONVERGED:
        copy(coefs[TRIAL], coefs[BEST])
        state.best = objective
    state.gap = max(state.best - state.lower, 0.0)
    return int(state.status)


@jit("entry")
def advance(operator: Any, loss: Loss, penalty: Any, work: Work, width: int, count: int) -> int:
    """Take up to `count` iterations, and return the status."""
    coefs, scores, status = work.coefs, work.scores, work.state[0]["status"]
    for _ in range(count):
        _extrapolate(loss, work)
        whole = gradient(operator, scores[_PULL], width, coefs[_GRADIENT], status == _UNCHECKED)
        while True:
            cost = prox(penalty, coefs[TRIAL], _descend(work))
            if ration(operator, penalty, coefs[_POINT], coefs[TRIAL]):
                cost = prox(penalty, coefs[TRIAL], 0.0)
            forward(operator, coefs[TRIAL], width, scores[TRIAL])
            if _step_holds(loss, work):
                break
        status = _accept(work, cost, lower_bound(penalty, _tangent(work)), whole)
        if status >= CONVERGED:
            break
    return int(status)
