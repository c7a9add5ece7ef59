"""A Newton step for the squared loss, by conjugate gradients on the face that the iterate is on.

A gradient that is computed afresh has the rounding error of y. That is too much to certify a
near-perfect fit, or to show that the residual is orthogonal to the free columns. The residual that
these steps carry along keeps its digits. They also cross the narrow valleys between nearly equal
columns, in which proximal steps crawl.

Like the loop, `refine` is compiled for a matrix, and runs as Python for an operator.
"""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.linear import adjoint, forward
from fastsolve.linalg.vectors import blend, copy, inner
from fastsolve.solvers.proximal.loop import (
    BEST,
    CONVERGED,
    GRADIENT,
    TRIAL,
    Work,
    note_bound,
    offer,
    tangent_at,
)
from fastsolve.solvers.proximal.losses import Loss, centre, evaluate
from fastsolve.solvers.proximal.prox import Penalty, Tangent, find_face, lower_bound, prox


@jit("inline")
def budget(iterations: int) -> int:
    """The most steps to take: about as many as the loop has taken so far."""
    return 50 + iterations


@jit("step")
def _precondition(
    tangent: Tangent, slopes: Floats, moves: Floats, groups: Any, out: Floats
) -> float:
    """Scale the objective's rate of descent on the face for unit columns; return its energy.

    The energy is zero once every rate is rounding error.
    """
    energy, settled = 0.0, True
    for j in range(out.size):
        unit = tangent.reach[min(groups[j] if groups.size else j, tangent.reach.size - 1)]
        rate = moves[j] * (tangent.gradient[j] - slopes[j]) * unit
        out[j] = rate * unit
        energy += rate * rate
        settled &= abs(rate) <= tangent.noise
    return 0.0 if settled else energy


@jit("entry")
def refine(operator: Any, loss: Loss, penalty: Penalty, work: Work, width: int) -> None:
    """Improve the bound, and the best point if it can."""
    state, x, gradient = work.state[0], work.coefs[BEST], work.coefs[GRADIENT]
    size = loss.target.size
    image, first, pull = np.empty(size), np.empty(size), np.empty(size)
    slopes, moves = np.empty(x.size), np.empty(x.size)
    way, scaled = np.zeros(x.size), np.empty(x.size)
    trial, n = work.coefs[TRIAL], pull.size // loss.width
    copy(x, trial)
    forward(operator, x, width, image)
    evaluate(loss, image, first)
    copy(first, pull)
    last = math.inf
    for step in range(budget(state["iterations"])):
        adjoint(operator, pull, width, gradient)
        if step == 0:
            find_face(penalty, x, gradient, slopes, moves)
        # The squared loss has a tangent with any gradient Aᵀ·pull; this is its value at zero.
        base = n * (inner(pull, first) - 0.5 * inner(pull, pull)) + inner(gradient, x)
        tangent = tangent_at(work, base, x, pull)
        note_bound(work, lower_bound(penalty, tangent))
        if state["status"] == CONVERGED:
            return
        energy = _precondition(tangent, slopes, moves, penalty.groups, scaled)
        blend(1.0, scaled, energy / last, way, way)
        forward(operator, way, width, image)
        centre(loss, image)
        curvature = inner(image, image) / n
        if not (0.0 < energy < 1e300 * min(curvature, 1.0) and curvature < math.inf):
            break
        blend(1.0, trial, energy / curvature, way, trial)
        blend(1.0, pull, -energy / curvature / n, image, pull)
        centre(loss, pull)
        last = energy

    cost = prox(penalty, trial, 0.0)
    forward(operator, trial, width, image)
    offer(work, trial, image, evaluate(loss, image, pull) + cost)
