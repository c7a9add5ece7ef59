"""Draw the error of a trained linear discriminant, without drawing its training data.

The classes are N(∓μ, I) with 2‖μ‖ = γ. A rule is a unit direction v and a point m on its boundary.
With a = vᵀ2μ and b = vᵀm, its class errors are Φ(−a/2 − b) and Φ(−a/2 + b), so a trial needs only
the law of (a, b). Sample means and the sample covariance are independent, and are drawn in turn.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested

KNOWN, POOLED, DIAGONAL = range(3)

_RARE = 0.1  # below this chance of surviving, skip from one survivor to the next


class Experiment(NamedTuple):
    """The classes, the training set and the rule. A threshold of 0 is none."""

    d: int
    n0: int
    n1: int
    gamma: float
    sparsity: int
    covariance: int
    shrinkage: float
    threshold0: float
    threshold1: float


class _Survival(NamedTuple):
    """One class's sample mean in one group of coordinates, and its odds against the threshold."""

    centre: float
    deviation: float
    threshold: float
    upper: float  # the chance of surviving above it
    chance: float
    rate: float  # of the exponential whose floor is the gap between survivors


@jit("inline")
def _normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x * math.sqrt(0.5))


@jit("step")
def _chi_square(rng: Generator, freedom: int) -> float:
    return 2.0 * rng.standard_gamma(0.5 * freedom) if freedom > 0 else 0.0


@jit("step")
def _shrunken_tangent(rng: Generator, e: Experiment, squares: Floats) -> float:
    """`_tangent` under shrinkage, in O(d).

    In a basis that starts with the mean difference, a Wishart matrix is BBᵀ with B bidiagonal and
    its entries independent χ variables (Dumitriu and Edelman, 2002). One tridiagonal solve, written
    as a continued fraction from the far end, then gives the rule.
    """
    freedom = e.n0 + e.n1 - 2
    size, trace = min(e.d, freedom), 0.0
    for i in range(size):
        squares[2 * i], squares[2 * i + 1] = (
            _chi_square(rng, freedom - i),
            _chi_square(rng, e.d - 1 - i),
        )
        trace += squares[2 * i] + squares[2 * i + 1]
    ridge = e.shrinkage / (1.0 - e.shrinkage) * trace / e.d
    excess, tail = ridge, 0.0  # the pivot below, less its share of B; the squared tangent there
    for i in range(size - 1, -1, -1):
        diagonal, below = squares[2 * i], squares[2 * i + 1]
        pivot = below + excess
        tail = diagonal / pivot * below / pivot * (1.0 + tail) if below > 0.0 else 0.0
        excess = ridge + diagonal * (excess / pivot if below > 0.0 else 1.0)
    return math.sqrt(tail)


@jit("step")
def _tangent(rng: Generator, e: Experiment, scratch: Floats) -> float:
    """The tangent of the angle by which the pooled covariance turns the mean difference."""
    if e.covariance != POOLED or e.shrinkage == 1.0:
        return 0.0
    if e.shrinkage > 0.0:
        return _shrunken_tangent(rng, e, scratch)
    return math.sqrt(_chi_square(rng, e.d - 1) / _chi_square(rng, e.n0 + e.n1 - e.d))


@jit("step")
def _turn(rng: Generator, d: int, tangent: float) -> tuple[float, float, float]:
    """The first three coordinates of the first axis, turned through an angle in a random plane."""
    if tangent == 0.0:
        return 1.0, 0.0, 0.0
    second, third = rng.standard_normal(), rng.standard_normal() if d > 2 else 0.0
    cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
    scale = tangent * cosine / math.sqrt(second**2 + third**2 + _chi_square(rng, d - 3))
    return cosine, scale * second, scale * third


@jit("step")
def _invariant_rule(rng: Generator, e: Experiment, scratch: Floats) -> tuple[float, float]:
    """(a, b) for a rule that no rotation changes."""
    variance, total = 1.0 / e.n0 + 1.0 / e.n1, e.n0 + e.n1
    along = e.gamma + math.sqrt(variance) * rng.standard_normal()
    across = math.sqrt(variance * _chi_square(rng, e.d - 1))
    length = math.sqrt(along * along + across * across)
    cosine, second, _ = _turn(rng, e.d, _tangent(rng, e, scratch))
    a = e.gamma * (cosine * along + second * across) / length
    # With unequal classes, the midpoint's noise is correlated with the difference's.
    b = (e.n0 - e.n1) / (2.0 * total) * (length * cosine - a)
    return a, b + rng.standard_normal() / math.sqrt(total)


@jit("step")
def _survival(centre: float, n: int, threshold: float) -> _Survival:
    deviation = 1.0 / math.sqrt(n)
    upper = _normal_cdf((centre - threshold) / deviation)
    chance = min(upper + _normal_cdf((-centre - threshold) / deviation), 1.0)
    return _Survival(centre, deviation, threshold, upper, chance, -math.log1p(-chance))


@jit("step")
def _next_survivor(rng: Generator, s: _Survival, first: int, stop: int) -> tuple[int, float]:
    """The first coordinate from `first` whose sample mean survives, and that mean; else `stop`."""
    if s.chance >= _RARE:
        for j in range(first, stop):
            mean = s.centre + s.deviation * rng.standard_normal()
            if abs(mean) > s.threshold:
                return j, mean
        return stop, 0.0
    wait = rng.standard_exponential()
    if wait >= s.rate * (stop - first):
        return stop, 0.0
    side = 1.0 if rng.random() * s.chance < s.upper else -1.0
    edge = (s.threshold - side * s.centre) / s.deviation
    while True:  # a normal beyond `edge`, by rejection from an exponential
        beyond = rng.standard_exponential() / edge
        if beyond * beyond <= 2.0 * rng.standard_exponential():
            return min(first + int(wait / s.rate), stop - 1), side * (
                s.threshold + s.deviation * beyond
            )


@jit("step")
def _draw_means(rng: Generator, e: Experiment, groups: tuple[_Survival, ...], out: Floats) -> int:
    """Write (difference, midpoint, true difference) where either mean survives; count them."""
    count = 0
    for group in range(2):
        first, stop = (0, e.sparsity) if group == 0 else (e.sparsity, e.d)
        class0, class1 = groups[2 * group], groups[2 * group + 1]
        j0 = j1 = j = first - 1
        next0 = next1 = 0.0
        while True:
            if j0 == j:
                j0, next0 = _next_survivor(rng, class0, j + 1, stop)
            if j1 == j:
                j1, next1 = _next_survivor(rng, class1, j + 1, stop)
            j = min(j0, j1)
            if j == stop:
                break
            mean0, mean1 = next0 if j0 == j else 0.0, next1 if j1 == j else 0.0
            out[3 * count], out[3 * count + 1] = mean1 - mean0, 0.5 * (mean0 + mean1)
            out[3 * count + 2] = 2.0 * class1.centre
            count += 1
    return count


@jit("step")
def _divide_by_variances(rng: Generator, e: Experiment, count: int, means: Floats) -> None:
    freedom, variances = e.n0 + e.n1 - 2, means[3 * count :]
    trace = _chi_square(rng, freedom * (e.d - count))
    for c in range(count):
        variances[c] = _chi_square(rng, freedom)
        trace += variances[c]
    for c in range(count):
        means[3 * c] /= ((1.0 - e.shrinkage) * variances[c] + e.shrinkage * trace / e.d) / freedom


@jit("step")
def _coordinate_rule(
    rng: Generator, e: Experiment, groups: tuple[_Survival, ...], scratch: Floats
) -> tuple[float, float]:
    """(a, b) for a rule that depends on the axes, through thresholds or a diagonal covariance."""
    count = _draw_means(rng, e, groups, scratch)
    if count == 0:
        return 0.0, 0.0
    if e.covariance == DIAGONAL:
        _divide_by_variances(rng, e, count, scratch)
    vv = vm = vt = mm = mt = 0.0
    for c in range(count):
        v, m, t = scratch[3 * c], scratch[3 * c + 1], scratch[3 * c + 2]
        vv, vm, vt, mm, mt = vv + v * v, vm + v * m, vt + v * t, mm + m * m, mt + m * t
    if vv == 0.0:
        return 0.0, 0.0
    # The truth and the midpoint in an orthonormal basis that starts with the direction.
    t1, m1 = vt / math.sqrt(vv), vm / math.sqrt(vv)
    t2 = math.sqrt(max(e.gamma**2 - t1 * t1, 0.0))
    m_across = math.sqrt(max(mm - m1 * m1, 0.0))
    m2 = min(max((mt - m1 * t1) / t2, -m_across), m_across) if t2 > 0.0 else m_across
    m3 = math.sqrt(max(m_across**2 - m2 * m2, 0.0))
    first, second, third = _turn(rng, e.d, _tangent(rng, e, scratch))
    return first * t1 + second * t2, first * m1 + second * m2 + third * m3


@jit("entry")
def draw_errors(rng: Generator, e: Experiment, trials: int, stop: StopFlag) -> Floats:
    """The exact error probabilities of `trials` independently trained rules."""
    invariant = e.covariance != DIAGONAL and e.threshold0 == 0.0 and e.threshold1 == 0.0
    wishart = 2 * min(e.d, e.n0 + e.n1) if e.covariance == POOLED and e.shrinkage > 0.0 else 0
    errors, scratch = np.empty(trials), np.empty(wishart if invariant else 4 * e.d)
    centre = 0.5 * e.gamma / math.sqrt(e.sparsity)
    groups = (
        _survival(-centre, e.n0, e.threshold0),
        _survival(centre, e.n1, e.threshold1),
        _survival(0.0, e.n0, e.threshold0),
        _survival(0.0, e.n1, e.threshold1),
    )
    for trial in range(trials):
        if stop_requested(stop):
            break
        if invariant:
            a, b = _invariant_rule(rng, e, scratch)
        else:
            a, b = _coordinate_rule(rng, e, groups, scratch)
        errors[trial] = 0.5 * (_normal_cdf(-0.5 * a - b) + _normal_cdf(-0.5 * a + b))
    return errors
