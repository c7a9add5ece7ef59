"""A Newton step for the squared loss, on the face of the penalty that the best point is on.

The step is found by preconditioned conjugate gradients for least squares (Hestenes and Stiefel,
1952). A gradient that is computed afresh has the rounding error of y. That is too much to certify
a near-perfect fit, or to show that the residual is orthogonal to the free columns. The residual
that these steps carry along keeps its digits. They also cross the narrow valleys between nearly
equal columns, in which proximal steps crawl.

Like the loop, `refine` is compiled for a matrix, and runs as Python for an operator.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.linear import adjoint, forward
from fastsolve.linalg.vectors import blend, inner, magnitudes
from fastsolve.solvers.proximal.bounds import Tangent, lower_bound
from fastsolve.solvers.proximal.certificate import allowance_for, note_bound, offer_point
from fastsolve.solvers.proximal.intercept import evaluate, remove_means
from fastsolve.solvers.proximal.losses import Loss
from fastsolve.solvers.proximal.prox import (
    AS_INFINITE,
    BALL,
    BOX,
    Penalty,
    group_norms,
    prox,
    value_at,
)
from fastsolve.solvers.proximal.workspace import CONVERGED, Workspace

_LEAST_STEPS = 50  # tuned on the benchmark workloads
_ON_BALL = 1.0 - 1e-12  # a 1-norm above this share of the radius is on the ball's surface


class Face(NamedTuple):
    """The entries along which the penalty is smooth at a point."""

    is_free: Floats  # 1 for those entries, and 0 for the rest
    penalty_gradient: Floats


@jit("inline")
def most_steps(iterations: int) -> int:
    """A refinement may cost about as much as the loop has so far."""
    return _LEAST_STEPS + iterations


@jit("step")
def _find_face(penalty: Penalty, x: Floats, correlation: Floats, face: Face) -> None:
    """Fill in the `face` at `x`. An entry at a bound is free if the loss would move it inward."""
    sizes = x
    correlation_sizes = correlation
    if penalty.groups.size:
        sizes = penalty.scratch[0]
        correlation_sizes = penalty.scratch[1]
        group_norms(penalty.groups, x, sizes)
        group_norms(penalty.groups, correlation, correlation_sizes)
    on_ball = penalty.kind == BALL and magnitudes(sizes)[0] > _ON_BALL * penalty.first[0]
    multiplier = magnitudes(correlation_sizes)[1] if on_ball else 0.0
    for j in range(x.size):
        k = penalty.groups[j] if penalty.groups.size else j
        face.penalty_gradient[j] = 0.0
        if penalty.kind == BOX:
            lower = value_at(penalty.first, k)
            upper = value_at(penalty.second, k)
            held_low = x[j] <= lower and correlation[j] < 0.0
            held_high = x[j] >= upper and correlation[j] > 0.0
            face.is_free[j] = lower < upper and not (held_low or held_high)
        else:
            l1 = multiplier if penalty.kind == BALL else value_at(penalty.first, k)
            size = abs(sizes[k])
            face.is_free[j] = size > 0.0 or l1 == 0.0
            if size > 0.0:
                face.penalty_gradient[j] = l1 * (x[j] / size) + value_at(penalty.second, k) * x[j]


@jit("step")
def _precondition(
    tangent: Tangent, face: Face, groups: Ints, rounding: float, out: Floats
) -> float:
    """Write the steepest descent on the face, for columns of unit length, to `out`.

    Return the squared norm of the gradient in those units, or zero if it is all `rounding`.
    """
    squared_norm = 0.0
    is_rounding = True
    for j in range(out.size):
        scale = value_at(tangent.coef_scale, groups[j] if groups.size else j)
        descent = face.is_free[j] * (tangent.correlation[j] - face.penalty_gradient[j]) * scale
        out[j] = descent * scale
        squared_norm += descent * descent
        is_rounding &= abs(descent) <= rounding
    return 0.0 if is_rounding else squared_norm


@jit("entry")
def refine(operator: Any, loss: Loss, penalty: Penalty, work: Workspace, width: int) -> None:
    """Improve the bound, and the best point if it can."""
    states = work.state
    state = states[0]
    start = work.best_coef
    n = loss.target.size // loss.width
    scores = np.empty(loss.target.size)
    start_residual = np.empty(loss.target.size)
    forward(operator, start, width, scores)
    evaluate(loss, scores, start_residual)

    coef = start.copy()
    residual = start_residual.copy()
    correlation = np.empty(coef.size)
    descent = np.empty(coef.size)
    direction = np.zeros(coef.size)
    face = Face(is_free=np.empty(coef.size), penalty_gradient=np.empty(coef.size))
    last_norm = math.inf
    for step in range(most_steps(state["iterations"])):
        adjoint(operator, residual, width, correlation)
        state["products"] += 2  # Each adjoint product follows a forward one.
        if step == 0:
            _find_face(penalty, start, correlation, face)
        # Any residual gives a tangent of the squared loss.
        at_start = n * (inner(residual, start_residual) - 0.5 * inner(residual, residual))
        tangent = Tangent(at_start + inner(correlation, start), correlation, start, work.coef_scale)
        allowance = allowance_for(states, residual)
        note_bound(states, lower_bound(penalty, tangent, allowance))
        if state["status"] == CONVERGED:
            return

        squared_norm = _precondition(tangent, face, penalty.groups, allowance.rounding, descent)
        blend(1.0, descent, squared_norm / last_norm, direction, direction)
        forward(operator, direction, width, scores)
        remove_means(loss, scores)
        curvature = inner(scores, scores) / n
        if not (0.0 < squared_norm < AS_INFINITE * min(curvature, 1.0) and curvature < math.inf):
            break
        length = squared_norm / curvature
        blend(1.0, coef, length, direction, coef)
        blend(1.0, residual, -length / n, scores, residual)
        remove_means(loss, residual)
        last_norm = squared_norm

    penalty_value = prox(penalty, coef, 0.0)
    forward(operator, coef, width, scores)
    state["products"] += 2  # This one, and that of the last direction.
    offer_point(work, coef, scores, evaluate(loss, scores, residual) + penalty_value)
