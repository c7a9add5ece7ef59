"""The state of a proximal solve: how it begins, and what is read from it at the end."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.proximal.intercept import evaluate
from fastsolve.solvers.proximal.losses import Loss
from fastsolve.solvers.proximal.prox import TINY
from fastsolve.solvers.proximal.scaling import coefficient_scales, scale_rows

NO_MOMENTUM, NESTEROV, RESTARTED = range(3)

# The status. The loop returns to its caller at any from STALLED on.
RUNNING = 0
NEEDS_FULL_GRADIENT = 1  # stationary on the active columns, or slow
STALLED = 2  # stationary, or slow, but with no certificate
CONVERGED = 3
DIVERGED = 4

# What convergence means: a true bound; stationarity; or stationarity up to the scores' rounding.
BOUND, STATIONARY, ROUGHLY_STATIONARY = range(3)

_NEGLIGIBLE_OBJECTIVE = 1e-20  # as a share of the loss at zero


class Settings(NamedTuple):
    """How to iterate, and when to stop."""

    momentum: int
    step: float  # 0 is searched for
    tol: float
    max_iter: int
    test: int


_STATE = np.dtype(
    [
        ("momentum", "i8"),
        ("searches_step", "i8"),
        ("tol", "f8"),
        ("max_iter", "i8"),
        ("test", "i8"),
        ("status", "i8"),
        ("iterations", "i8"),
        ("products", "i8"),  # with A or its adjoint
        ("partial_gradients", "i8"),  # those that were taken on the active columns only
        ("next_stall", "i8"),  # the iteration from which the status may be STALLED
        ("step", "f8"),
        ("next_step", "f8"),
        ("inertia", "f8"),  # the share of the last move by which to extrapolate
        ("nesterov_t", "f8"),  # Beck and Teboulle's t
        ("null_loss", "f8"),  # the loss at zero
        ("extrapolated_loss", "f8"),
        ("tangent_base", "f8"),  # the value at zero of the tangent at the extrapolated point
        ("trial_loss", "f8"),
        ("objective", "f8"),  # at the current point
        ("best_objective", "f8"),
        ("bound", "f8"),  # the best so far; if the test has no bound, the latest estimate
        ("proven_bound", "f8"),  # for a classifier, a bound that owes nothing to `coef_scale`
    ]
)


class Iterates(NamedTuple):
    """The points of one iteration. A step goes from `extrapolated` to `trial`."""

    previous: Floats
    current: Floats
    extrapolated: Floats
    trial: Floats


class Workspace(NamedTuple):
    """Everything that lasts from one iteration to the next."""

    coefs: Iterates
    scores: Iterates  # A times each of `coefs`
    residual: Floats  # at the extrapolated point
    correlation: Floats  # Aᵀ·residual
    trial_residual: Floats
    best_coef: Floats
    coef_scale: Floats  # the size at which each coefficient's column could explain all of y
    state: Any  # one _STATE


class Outcome(NamedTuple):
    """The best point, flat and in the user's units, and its certificate."""

    coef: Floats
    objective: float
    gap: float
    stationarity: float  # what to judge by where `gap` is inf
    n_iter: int
    converged: bool


@jit("allocating")
def _vector(size: int) -> Floats:
    return zeros(size)[:size]


@jit("allocating")
def _iterates(size: int) -> Iterates:
    return Iterates(_vector(size), _vector(size), _vector(size), _vector(size))


@jit("entry")
def begin(loss: Loss, lengths: Floats, groups: Ints, settings: Settings) -> Workspace:
    """Start from zero. `lengths` are the columns' root mean squares; `groups` the penalty's."""
    n_coefs = lengths.size * loss.width
    n_scores = loss.target.size
    scores = _iterates(n_scores)
    residual = _vector(n_scores)
    null_loss = evaluate(loss, scores.current, residual)

    # The first step would be exact for the longest column alone.
    coef_scale = coefficient_scales(lengths, groups, n_coefs)
    least = math.inf
    for j in range(n_coefs):
        if coef_scale[j] > 0.0:
            least = min(least, coef_scale[j])
        coef_scale[j] *= math.sqrt(2.0 * null_loss)
    first_step = least * least if least < math.inf else 1.0

    states = np.zeros(1, _STATE)
    state = states[0]
    state.momentum = settings.momentum
    state.searches_step = settings.step == 0.0
    state.tol = settings.tol
    state.max_iter = settings.max_iter
    state.test = settings.test
    state.next_step = first_step if state.searches_step else settings.step
    state.nesterov_t = 1.0
    state.null_loss = null_loss
    state.objective = math.inf
    state.best_objective = math.inf
    return Workspace(
        coefs=_iterates(n_coefs),
        scores=scores,
        residual=residual,
        correlation=_vector(n_coefs),
        trial_residual=_vector(n_scores),
        best_coef=_vector(n_coefs),
        coef_scale=coef_scale,
        state=states,
    )


@jit("allocating")
def finish(states: Any, best_coef: Floats, scales: Floats) -> Outcome:
    """Read the result from these fields of a `Workspace`, whose columns had these `scales`.

    Python calls its `py_func`, which saves compiling it.
    """
    state = states[0]
    objective = float(state["best_objective"])
    shortfall = max(objective - float(state["bound"]), 0.0)
    gap = shortfall
    stationarity = 0.0
    if state["test"] != BOUND:
        gap = math.inf
        floor = _NEGLIGIBLE_OBJECTIVE * float(state["null_loss"]) + TINY
        stationarity = shortfall / (abs(objective) + floor)
    return Outcome(
        coef=scale_rows(best_coef, scales) if scales.size else best_coef,
        objective=objective,
        gap=gap,
        stationarity=stationarity,
        n_iter=int(state["iterations"]),
        converged=int(state["status"]) == CONVERGED,
    )
