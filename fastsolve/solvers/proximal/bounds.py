"""Lower bounds on loss plus penalty, which certify a solution.

A convex loss lies above each of its tangents. So the minimum of a tangent plus the penalty, which
the penalty's conjugate gives in closed form, is below the optimum (Fenchel's duality). No loss is
negative, so a tangent times a factor below 1 serves too.
"""

import math
from typing import Any, NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import LANES, largest, load_first, splat, total, where_positive
from fastsolve.solvers.proximal.prox import (
    AS_INFINITE,
    BALL,
    BOX,
    TINY,
    Penalty,
    group_norms,
    lanes_at,
)


class Tangent(NamedTuple):
    """The loss is at least ``base − correlationᵀx`` for every x."""

    base: float
    correlation: Floats  # Aᵀ·residual, the negative gradient
    coef: Floats  # the latest iterate
    coef_scale: Floats  # the size at which each coefficient's column could explain all of y


class Allowance(NamedTuple):
    """What a bound overlooks. The amounts are of a correlation times its `coef_scale`.

    An entry that no penalty restrains leaves a bound only if its correlation is as good as zero.
    Unless `strict`, such an entry is taken to end within ``|coef| + coef_scale`` instead, which
    gives a measure of stationarity rather than a bound.
    """

    rounding: float  # the error of a correlation
    orthogonal: float  # a correlation that is as good as zero
    strict: bool


@by_type
def lower_bound(penalty: Any, tangent: Tangent, allowance: Allowance) -> float:
    """A value that loss plus penalty is nowhere below."""
    raise NotImplementedError


@lower_bound.register(Penalty)
@jit("step")
def _lower_bound(penalty: Penalty, tangent: Tangent, allowance: Allowance) -> float:
    correlations = tangent.correlation
    x = tangent.coef
    if penalty.groups.size:
        correlations = penalty.scratch[0]
        x = penalty.scratch[1]
        group_norms(penalty.groups, tangent.correlation, correlations)
        group_norms(penalty.groups, tangent.coef, x)

    # `l1_terms` are the conjugates of the entries with an L1 weight, and `terms` are all others.
    dual_norm = terms = l1_terms = zero = splat(0.0)
    for i in range(0, x.size, LANES):
        correlation = load_first(correlations, i, x.size - i)
        scale = lanes_at(tangent.coef_scale, i)
        above_rounding = max(abs(correlation) - allowance.rounding / (scale + TINY), 0.0)
        size = where_positive(abs(correlation) * scale - allowance.orthogonal, above_rounding, zero)
        plausible = abs(load_first(x, i, x.size - i)) + scale
        farthest = splat(AS_INFINITE) if allowance.strict else plausible
        # Where one row dwarfs the rest, even a correlation that passes for zero may be a real one.
        terms += (above_rounding - size) * plausible
        if penalty.kind == BALL:
            dual_norm = max(dual_norm, size)
        elif penalty.kind == BOX:
            lower = lanes_at(penalty.first, i)
            upper = lanes_at(penalty.second, i)
            edge = where_positive(correlation, upper, 0.0 - lower)
            edge = where_positive(math.inf - edge, edge, farthest)
            terms += where_positive(edge, size, abs(correlation)) * edge
        else:
            l1 = lanes_at(penalty.first, i)
            ridge = lanes_at(penalty.second, i)
            excess = max(size - l1, 0.0)
            conjugate = excess * (excess / (2.0 * ridge + TINY))
            dual_norm = max(dual_norm, where_positive(l1, size / l1, zero))
            l1_terms += where_positive(l1, conjugate, zero)
            terms += where_positive(l1, zero, where_positive(ridge, conjugate, size * farthest))

    if penalty.kind == BALL:
        bound = tangent.base - penalty.first[0] * largest(dual_norm)
    else:
        # Either scale the tangent down until the L1 term outweighs it, or pay the conjugates.
        bound = max(tangent.base / max(largest(dual_norm), 1.0), tangent.base - total(l1_terms))
    return float(max(0.0, bound - total(terms)))
