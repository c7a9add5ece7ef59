"""The duality gap, and the test for stopping.

With h the penalty, r the residual and any θ, the gap is

    ½‖r − θ‖² + h(β) + h*(Aᵀθ) − βᵀAᵀθ.

θ is the residual that the solver carried along, shrunk until h* is finite. Unlike a recomputed
one, it can be made orthogonal to free columns to the last digits, however large β is.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, Lanes, largest, load, splat, total, where_positive
from fastsolve.linalg.rounding import SUM_ROUNDING

# A column whose cosine with θ is below this counts as orthogonal to it.
ORTHOGONAL = 1e-12
_LARGEST_TRUSTED_GROWTH = 1e6  # huge coefficients must not buy a huge rounding allowance
_TINY = 1e-300


class Goal(NamedTuple):
    """One penalty, and how well to solve for it."""

    alpha: float
    tol: float
    positive: bool
    target_norm: float


class Progress(NamedTuple):
    """How close a point is to the optimum."""

    objective: float
    gap: float
    certified: bool  # the gap meets the tolerance
    shortfall: float  # at most 1 once the optimality conditions meet it too


@jit("inline")
def pull(gradient: Lanes, positive: bool) -> Lanes:
    """How hard a gradient pulls a zero coefficient in a direction that it may take."""
    return gradient if positive else abs(gradient)


@jit("inline")
def bound(threshold: Lanes, norm: float) -> Lanes:
    """The greatest pull that is within `threshold`, up to rounding, for a residual of this norm."""
    return max(threshold + SUM_ROUNDING * norm, ORTHOGONAL * norm + _TINY)


class PenaltyTerms(NamedTuple):
    """The penalty's side of a certificate, whatever the loss."""

    value: float
    size: float  # ‖β‖₁
    violation: float  # of the optimality conditions
    # Either shrink θ into the box where h* is zero, or pay h*, which a ridge term keeps finite.
    # Each choice is the share of θ kept, and h(β) + h*(Aᵀθ) − βᵀAᵀθ there.
    choices: tuple[tuple[float, float], ...]


@jit("step")
def penalty_terms(
    coef: Floats, gradient: Floats, l1: Floats, l2: Floats, goal: Goal, norm: float, outside: float
) -> PenaltyTerms:
    """`gradient` is Aᵀθ on the working set, and `norm` is ‖θ‖.

    `outside` is the greatest gradient-to-threshold ratio of the columns left out.
    """
    size = penalty = inner = conjugate = ratio = violation = splat(0.0)
    for i in range(0, coef.size, LANES):
        w, g = load(coef, i), load(gradient, i)
        threshold, ridge = goal.alpha * load(l1, i), goal.alpha * load(l2, i)
        force, limit = pull(g, goal.positive), bound(threshold, norm)
        excess = max(force - limit, 0.0)
        size += abs(w)
        penalty += abs(w) * (threshold + 0.5 * ridge * abs(w))
        inner += w * g
        paid = where_positive(excess, force - threshold, excess)  # past the limit, none is forgiven
        conjugate += paid * (paid / (2.0 * ridge + _TINY))
        ratio = max(ratio, force / limit)
        imbalance = abs(where_positive(w, g - threshold, g + threshold) - ridge * w)
        violation = max(violation, where_positive(abs(w), imbalance, excess))
    value, whole = total(penalty), 1.0 / max(1.0, outside)
    shrunk = 1.0 / max(1.0, outside, largest(ratio))
    paying = whole, value - whole * total(inner) + total(conjugate)
    return PenaltyTerms(
        value, total(size), largest(violation), ((shrunk, value - shrunk * total(inner)), paying)
    )


@jit("step")
def measure(
    coef: Floats,
    gradient: Floats,
    l1: Floats,
    l2: Floats,
    goal: Goal,
    dual_square: float,
    drift: float,
    outside_ratio: float,
) -> Progress:
    """Score `coef` against θ. `drift` is ‖r − θ‖. The objective is reported for θ in place of r."""
    norm = math.sqrt(dual_square)
    terms = penalty_terms(coef, gradient, l1, l2, goal, norm, outside_ratio)
    objective, gap = 0.5 * dual_square + terms.value, 0.5 * (norm + drift) ** 2 + terms.value
    for kept, cost in terms.choices:
        # Only rounding can make this negative, and then its size is the doubt.
        gap = min(gap, abs(0.5 * (drift + (1.0 - kept) * norm) ** 2 + cost))

    growth = min(terms.size, _LARGEST_TRUSTED_GROWTH * goal.target_norm)
    rounding = SUM_ROUNDING * (goal.target_norm + growth)
    allowed = goal.tol * objective + rounding * (norm + rounding) + _TINY
    slack = goal.tol * norm + bound(0.0, norm) + rounding
    return Progress(objective, gap, gap <= allowed, max(gap / allowed, terms.violation / slack))
