"""Keep the best point and the best bound of a solve, and decide when they have met."""

import math
from typing import Any

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, SUM_ROUNDING
from fastsolve.linalg.vectors import copy, inner
from fastsolve.solvers.proximal.bounds import Allowance
from fastsolve.solvers.proximal.workspace import BOUND, CONVERGED, ROUGHLY_STATIONARY, Workspace
from fastsolve.solvers.regression.engine.certificate import ORTHOGONAL

_PERFECT_FIT = 100.0  # a residual within about ten times its rounding error is as good as zero
_UNDERFLOW = 1e-90  # of the loss at zero; the exponential stops falling at about 1e-100


@jit("step")
def allowance_for(states: Any, residual: Floats) -> Allowance:
    """What a certificate may overlook in Aᵀ·`residual`: the rounding of that product alone.

    Only a user's penalty, which has no bound, is allowed the rounding of the scores too.
    """
    state = states[0]
    if state.test == ROUGHLY_STATIONARY:
        rounding = RESIDUAL_ROUNDING * state.null_loss
        return Allowance(rounding=rounding, orthogonal=rounding, strict=False)
    cosine_of_one = math.sqrt(2.0 * state.null_loss * residual.size * inner(residual, residual))
    return Allowance(
        rounding=SUM_ROUNDING * cosine_of_one,
        orthogonal=ORTHOGONAL * cosine_of_one,
        strict=state.test == BOUND,
    )


@jit("step")
def meets_tolerance(states: Any, objective: float, bound: float) -> bool:
    """Whether the gap is within the tolerance, or is rounding error."""
    state = states[0]
    error = RESIDUAL_ROUNDING * math.sqrt(state.null_loss)
    rounding = error * (math.sqrt(abs(objective)) + _PERFECT_FIT * error)
    rounding += _UNDERFLOW * state.null_loss
    return bool(objective - bound <= state.tol * abs(objective) + rounding)


@jit("step")
def note_bound(states: Any, bound: float) -> None:
    """Record a lower bound, and with it convergence if the best point is near enough."""
    state = states[0]
    state.bound = max(state.bound, bound) if state.test == BOUND else bound
    if meets_tolerance(states, state.best_objective, state.bound):
        state.status = CONVERGED


@jit("step")
def offer_point(work: Workspace, coef: Floats, scores: Floats, objective: float) -> None:
    """Start again from `coef`, with no momentum, if it is the best point so far."""
    state = work.state[0]
    if not objective < state.best_objective:
        return
    copy(coef, work.best_coef)
    copy(coef, work.coefs.current)
    copy(coef, work.coefs.previous)
    copy(scores, work.scores.current)
    copy(scores, work.scores.previous)
    state.objective = objective
    state.best_objective = objective
    state.inertia = 0.0
    state.nesterov_t = 1.0
    if state.test == BOUND:
        note_bound(work.state, state.bound)
