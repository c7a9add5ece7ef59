"""The duality gap, and the test for stopping.

With h the penalty, r the residual and θ any dual point, Fenchel duality gives the gap

    ½‖r − θ‖² + h(β) + h*(Aᵀθ) − βᵀAᵀθ.

θ is the residual that the solver carried along, shrunk until h* is finite. Unlike a recomputed
one, it can be made orthogonal to free (unpenalised) columns to the last digits, however large β is.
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


class PenaltyTerms(NamedTuple):
    """The penalty's side of a certificate, whatever the loss."""

    value: float  # h(β)
    size: float  # ‖β‖₁
    violation: float  # of the optimality conditions
    # Either shrink θ into the box where h* is zero, or pay h*, which a ridge term keeps finite.
    # Each choice is the share of θ kept, and h(β) + h*(Aᵀθ) − βᵀAᵀθ there.
    choices: tuple[tuple[float, float], ...]


@jit("inline")
def slope_from_zero(gradient: Lanes, positive: bool) -> Lanes:
    """How fast the loss falls as a coefficient leaves zero, in a direction that it may take."""
    return gradient if positive else abs(gradient)


@jit("inline")
def slope_limit(threshold: Lanes, norm: float) -> Lanes:
    """The greatest slope that meets `threshold` up to rounding, for a residual of this norm."""
    return max(threshold + SUM_ROUNDING * norm, ORTHOGONAL * norm + _TINY)


@jit("step")
def penalty_terms(
    coef: Floats, gradient: Floats, l1: Floats, l2: Floats, goal: Goal, norm: float, outside: float
) -> PenaltyTerms:
    """`gradient` is Aᵀθ on the working set, and `norm` is ‖θ‖.

    `outside` is the greatest gradient-to-threshold ratio of the columns left out.
    """
    sizes = penalties = products = conjugates = ratios = violations = splat(0.0)
    for i in range(0, coef.size, LANES):
        beta = load(coef, i)
        g = load(gradient, i)
        threshold = goal.alpha * load(l1, i)
        ridge = goal.alpha * load(l2, i)
        sizes += abs(beta)
        penalties += abs(beta) * (threshold + 0.5 * ridge * abs(beta))
        products += beta * g

        slope = slope_from_zero(g, goal.positive)
        limit = slope_limit(threshold, norm)
        excess = max(slope - limit, 0.0)
        ratios = max(ratios, slope / limit)
        # Past the limit, none of the slope is put down to rounding.
        paid = where_positive(excess, slope - threshold, excess)
        conjugates += paid * (paid / (2.0 * ridge + _TINY))

        imbalance = abs(where_positive(beta, g - threshold, g + threshold) - ridge * beta)
        violations = max(violations, where_positive(abs(beta), imbalance, excess))

    value = total(penalties)
    product = total(products)
    # The outside columns' part of h* is not known, so θ always shrinks until that part is zero.
    larger_share = 1.0 / max(1.0, outside)
    smaller_share = 1.0 / max(1.0, outside, largest(ratios))
    shrinking = smaller_share, value - smaller_share * product
    paying = larger_share, value - larger_share * product + total(conjugates)
    return PenaltyTerms(
        value=value, size=total(sizes), violation=largest(violations), choices=(shrinking, paying)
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
    objective = 0.5 * dual_square + terms.value
    gap = 0.5 * (norm + drift) ** 2 + terms.value  # the optimum is not negative
    for kept, penalty_gap in terms.choices:
        loss_gap = 0.5 * (drift + (1.0 - kept) * norm) ** 2
        # Only rounding can make the sum negative, and then its size measures that rounding.
        gap = min(gap, abs(loss_gap + penalty_gap))

    growth = min(terms.size, _LARGEST_TRUSTED_GROWTH * goal.target_norm)
    rounding = SUM_ROUNDING * (goal.target_norm + growth)
    allowed_gap = goal.tol * objective + rounding * (norm + rounding) + _TINY
    allowed_violation = goal.tol * norm + slope_limit(0.0, norm) + rounding
    return Progress(
        objective=objective,
        gap=gap,
        certified=gap <= allowed_gap,
        shortfall=max(gap / allowed_gap, terms.violation / allowed_violation),
    )
