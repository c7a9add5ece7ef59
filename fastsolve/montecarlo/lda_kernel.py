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

# A sample mean survives if it exceeds the threshold. Below this chance of that, it is cheaper to
# skip from one survivor to the next than to draw them all. A change would change a seed's numbers.
_RARE = 0.1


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
    chance_above: float  # of surviving with a positive sign
    chance: float  # of surviving
    rate: float  # of the exponential whose floor is the gap between survivors


class _Survivors(NamedTuple):
    """Room for the coordinates in which either class's sample mean survives."""

    direction: Floats  # the difference of the sample means; a diagonal rule then scales it
    midpoint: Floats
    truth: Floats  # the difference of the true means
    variance: Floats  # times its degrees of freedom


@jit("inline")
def _normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x * math.sqrt(0.5))


@jit("step")
def _chi_square(rng: Generator, freedom: int) -> float:
    return 2.0 * rng.standard_gamma(0.5 * freedom) if freedom > 0 else 0.0


@jit("step")
def _shrunken_tangent(rng: Generator, e: Experiment, squares: Floats) -> float:
    """`_tangent` under shrinkage, in O(d). `squares` is room for the squares of B's entries.

    In a basis that starts with the mean difference, a Wishart matrix is BBᵀ with B bidiagonal and
    its entries independent χ variables (Dumitriu and Edelman, 2002). One tridiagonal solve, written
    as a continued fraction from the far end, then gives the rule.
    """
    freedom = e.n0 + e.n1 - 2
    size = min(e.d, freedom)
    diagonal = squares[:size]
    below = squares[size:]
    trace = 0.0
    for i in range(size):
        diagonal[i] = _chi_square(rng, freedom - i)
        below[i] = _chi_square(rng, e.d - 1 - i)
        trace += diagonal[i] + below[i]

    ridge = e.shrinkage / (1.0 - e.shrinkage) * trace / e.d
    excess = ridge  # the pivot of the row below, less its share of B
    squared_tangent = 0.0  # of the solution from that row on
    for i in range(size - 1, -1, -1):
        if below[i] > 0.0:
            pivot = below[i] + excess
            squared_tangent = diagonal[i] / pivot * below[i] / pivot * (1.0 + squared_tangent)
            excess = ridge + diagonal[i] * (excess / pivot)
        else:
            squared_tangent = 0.0
            excess = ridge + diagonal[i]
    return math.sqrt(squared_tangent)


@jit("step")
def _tangent(rng: Generator, e: Experiment, squares: Floats) -> float:
    """The tangent of the angle by which the pooled covariance turns the mean difference."""
    if e.covariance != POOLED or e.shrinkage == 1.0:
        return 0.0
    if e.shrinkage > 0.0:
        return _shrunken_tangent(rng, e, squares)
    return math.sqrt(_chi_square(rng, e.d - 1) / _chi_square(rng, e.n0 + e.n1 - e.d))


@jit("step")
def _turn(rng: Generator, d: int, tangent: float) -> tuple[float, float, float]:
    """The first three coordinates of the first axis, turned through an angle in a random plane."""
    if tangent == 0.0:
        return 1.0, 0.0, 0.0
    second = rng.standard_normal()
    third = rng.standard_normal() if d > 2 else 0.0
    cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
    scale = tangent * cosine / math.sqrt(second**2 + third**2 + _chi_square(rng, d - 3))
    return cosine, scale * second, scale * third


@jit("step")
def _invariant_rule(rng: Generator, e: Experiment, squares: Floats) -> tuple[float, float]:
    """(a, b) for a rule that no rotation changes."""
    # The difference of the sample means is needed only along the true difference, and across it.
    variance = 1.0 / e.n0 + 1.0 / e.n1
    along = e.gamma + math.sqrt(variance) * rng.standard_normal()
    across = math.sqrt(variance * _chi_square(rng, e.d - 1))
    length = math.sqrt(along * along + across * across)
    cosine, second, _ = _turn(rng, e.d, _tangent(rng, e, squares))
    a = e.gamma * (cosine * along + second * across) / length
    # With unequal classes, the midpoint's noise is correlated with the difference's.
    n = e.n0 + e.n1
    expected_b = (e.n0 - e.n1) / (2.0 * n) * (length * cosine - a)
    return a, expected_b + rng.standard_normal() / math.sqrt(n)


@jit("step")
def _survival(centre: float, n: int, threshold: float) -> _Survival:
    deviation = 1.0 / math.sqrt(n)
    above = _normal_cdf((centre - threshold) / deviation)
    below = _normal_cdf((-centre - threshold) / deviation)
    chance = min(above + below, 1.0)
    return _Survival(centre, deviation, threshold, above, chance, rate=-math.log1p(-chance))


@jit("step")
def _next_survivor(rng: Generator, law: _Survival, first: int, stop: int) -> tuple[int, float]:
    """The first coordinate from `first` whose sample mean survives, and that mean; else `stop`."""
    if law.chance >= _RARE:
        for j in range(first, stop):
            mean = law.centre + law.deviation * rng.standard_normal()
            if abs(mean) > law.threshold:
                return j, mean
        return stop, 0.0

    wait = rng.standard_exponential()
    if wait >= law.rate * (stop - first):
        return stop, 0.0
    j = min(first + int(wait / law.rate), stop - 1)
    side = 1.0 if rng.random() * law.chance < law.chance_above else -1.0
    # Draw a normal beyond `edge`, by rejection from an exponential (Marsaglia, 1964).
    edge = (law.threshold - side * law.centre) / law.deviation
    while True:
        beyond = rng.standard_exponential() / edge
        if beyond * beyond <= 2.0 * rng.standard_exponential():
            return j, side * (law.threshold + law.deviation * beyond)


@jit("inline")
def _draw_means(
    rng: Generator, laws: tuple[_Survival, ...], first: int, stop: int, out: _Survivors, count: int
) -> int:
    """Add the survivors from `first` to `stop` to the `count` in `out`; return the new count."""
    class0, class1 = laws
    # Each class has its own next survivor, and the two sequences are merged.
    j = j0 = j1 = first - 1
    mean0 = mean1 = 0.0
    while True:
        if j0 == j:
            j0, mean0 = _next_survivor(rng, class0, j + 1, stop)
        if j1 == j:
            j1, mean1 = _next_survivor(rng, class1, j + 1, stop)
        j = min(j0, j1)
        if j == stop:
            return count
        kept0 = mean0 if j0 == j else 0.0
        kept1 = mean1 if j1 == j else 0.0
        out.direction[count] = kept1 - kept0
        out.midpoint[count] = 0.5 * (kept0 + kept1)
        out.truth[count] = 2.0 * class1.centre
        count += 1


@jit("step")
def _divide_by_variances(rng: Generator, e: Experiment, survivors: _Survivors, count: int) -> None:
    freedom = e.n0 + e.n1 - 2
    trace = _chi_square(rng, freedom * (e.d - count))  # the other coordinates' share
    for c in range(count):
        survivors.variance[c] = _chi_square(rng, freedom)
        trace += survivors.variance[c]
    for c in range(count):
        shrunken = (1.0 - e.shrinkage) * survivors.variance[c] + e.shrinkage * trace / e.d
        survivors.direction[c] /= shrunken / freedom


@jit("step")
def _coordinate_rule(
    rng: Generator, e: Experiment, survivors: _Survivors, count: int, squares: Floats
) -> tuple[float, float]:
    """(a, b) for a rule that depends on the axes, through thresholds or a diagonal covariance."""
    if count == 0:
        return 0.0, 0.0
    if e.covariance == DIAGONAL:
        _divide_by_variances(rng, e, survivors, count)
    # These are inner products of the direction v, the midpoint m and the true difference t.
    vv = vm = vt = mm = mt = 0.0
    for c in range(count):
        v = survivors.direction[c]
        m = survivors.midpoint[c]
        t = survivors.truth[c]
        vv += v * v
        vm += v * m
        vt += v * t
        mm += m * m
        mt += m * t
    if vv == 0.0:
        return 0.0, 0.0

    # Write t and m in an orthonormal basis that starts with v, which the covariance then turns.
    t1 = vt / math.sqrt(vv)
    t2 = math.sqrt(max(e.gamma**2 - t1 * t1, 0.0))
    m1 = vm / math.sqrt(vv)
    m_across = math.sqrt(max(mm - m1 * m1, 0.0))
    m2 = min(max((mt - m1 * t1) / t2, -m_across), m_across) if t2 > 0.0 else m_across
    m3 = math.sqrt(max(m_across**2 - m2 * m2, 0.0))
    v1, v2, v3 = _turn(rng, e.d, _tangent(rng, e, squares))
    return v1 * t1 + v2 * t2, v1 * m1 + v2 * m2 + v3 * m3


@jit("inline")
def _error(a: float, b: float) -> float:
    return 0.5 * (_normal_cdf(-0.5 * a - b) + _normal_cdf(-0.5 * a + b))


@jit("entry")
def draw_errors(rng: Generator, e: Experiment, trials: int, stop: StopFlag) -> Floats:
    """The exact error probabilities of `trials` independently trained rules."""
    errors = np.empty(trials)
    is_shrunken = e.covariance == POOLED and e.shrinkage > 0.0
    squares = np.empty(2 * min(e.d, e.n0 + e.n1) if is_shrunken else 0)
    if e.covariance != DIAGONAL and e.threshold0 == 0.0 and e.threshold1 == 0.0:
        for trial in range(trials):
            if stop_requested(stop):
                break
            a, b = _invariant_rule(rng, e, squares)
            errors[trial] = _error(a, b)
        return errors

    survivors = _Survivors(np.empty(e.d), np.empty(e.d), np.empty(e.d), np.empty(e.d))
    # The true means are ∓centre in the leading `sparsity` coordinates, and 0 in the rest.
    centre = 0.5 * e.gamma / math.sqrt(e.sparsity)
    signal = _survival(-centre, e.n0, e.threshold0), _survival(centre, e.n1, e.threshold1)
    noise = _survival(0.0, e.n0, e.threshold0), _survival(0.0, e.n1, e.threshold1)
    for trial in range(trials):
        if stop_requested(stop):
            break
        count = _draw_means(rng, signal, 0, e.sparsity, survivors, 0)
        count = _draw_means(rng, noise, e.sparsity, e.d, survivors, count)
        a, b = _coordinate_rule(rng, e, survivors, count, squares)
        errors[trial] = _error(a, b)
    return errors
