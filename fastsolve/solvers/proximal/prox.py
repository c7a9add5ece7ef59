"""Proximal operators: the u that minimises step·penalty(u) + ½‖u − x‖².

Every penalty acts on magnitudes: those of the entries, of groups of them (a complex number is a
group of two), or the singular values. See Parikh and Boyd, "Proximal algorithms" (2014).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import LANES, Lanes, load_first, splat, store_first, total, where_positive
from fastsolve.linalg.vectors import blend, copy, fill, magnitudes

ELASTIC, BALL, BOX = range(3)
TINY = 1e-300  # added to a divisor that may be zero
AS_INFINITE = 1e300  # stands for an infinite weight or distance, but times zero is zero


class Penalty(NamedTuple):
    """A built-in penalty. Its arrays run over the magnitudes, or hold one value for them all.

    =======  ===========  =============
    `kind`   `first`      `second`
    =======  ===========  =============
    ELASTIC  L1 weights   ridge weights
    BALL     the radius   zero
    BOX      lower bounds upper bounds
    =======  ===========  =============
    """

    kind: int
    first: Floats
    second: Floats
    groups: Ints  # of each entry; empty if each stands alone
    scratch: Floats  # room for two vectors of group norms, which no call leaves for another


@by_type
def prox(penalty: Any, x: Floats, step: float) -> float:
    """Replace `x` with the minimiser of ``step·penalty(u) + ½‖u − x‖²``; return its penalty."""
    raise NotImplementedError


@jit("inline")
def lanes_at(values: Floats, i: int) -> Lanes:
    """The values from position i on, where a single value stands for all."""
    return splat(values[0]) if values.size == 1 else load_first(values, i, values.size - i)


@jit("inline")
def value_at(values: Floats, i: int) -> float:
    """The value at position i, where a single value stands for all."""
    return float(values[min(i, values.size - 1)])


@jit("step")
def group_norms(groups: Ints, x: Floats, out: Floats) -> None:
    fill(out, 0.0)
    for i in range(groups.size):
        out[np.uint64(groups[i])] += x[i] * x[i]
    for g in range(out.size):
        out[g] = math.sqrt(out[g])


@jit("step")
def _ball_threshold(x: Floats, radius: float) -> float:
    """The soft threshold that brings ‖x‖₁ down to `radius`, by Michelot's iteration (1986)."""
    threshold = 0.0
    last_count = math.inf
    while True:
        excesses = counts = splat(0.0)
        for i in range(0, x.size, LANES):
            excess = max(abs(load_first(x, i, x.size - i)) - threshold, 0.0)
            excesses += excess
            counts += where_positive(excess, splat(1.0), excess)
        norm = total(excesses)
        count = total(counts)
        if not (norm > radius and count < last_count):
            return threshold
        threshold += (norm - radius) / count
        last_count = count


@jit("step")
def shrink(penalty: Penalty, x: Floats, step: float) -> float:
    """`prox` with no groups."""
    radius = penalty.first[0]
    ball_threshold = _ball_threshold(x, radius) if penalty.kind == BALL else 0.0
    value = splat(0.0)
    for i in range(0, x.size, LANES):
        entry = load_first(x, i, x.size - i)
        if penalty.kind == BOX:
            lower = lanes_at(penalty.first, i)
            upper = lanes_at(penalty.second, i)
            entry = min(max(entry, lower), upper)
        else:
            l1 = lanes_at(penalty.first, i)
            ridge = lanes_at(penalty.second, i)
            threshold = splat(ball_threshold) if penalty.kind == BALL else step * l1
            thresholded = entry - min(max(entry, 0.0 - threshold), threshold)
            entry = thresholded / (1.0 + step * ridge)
            value += abs(entry) * (l1 + 0.5 * ridge * abs(entry))
        store_first(x, i, x.size - i, entry)
    if ball_threshold > 0.0:
        norm = magnitudes(x)[0]
        if norm > radius:  # Rounding has left x just outside the ball.
            blend(radius / norm, x, 0.0, x, x)
    return total(value) if penalty.kind == ELASTIC else 0.0


@prox.register(Penalty)
@jit("step")
def _prox(penalty: Penalty, x: Floats, step: float) -> float:
    if penalty.groups.size == 0:
        return shrink(penalty, x, step)
    norms = penalty.scratch[0]
    factors = penalty.scratch[1]
    group_norms(penalty.groups, x, norms)
    copy(norms, factors)
    value = shrink(penalty, factors, step)
    for g in range(factors.size):
        factors[g] /= norms[g] + TINY
    for i in range(x.size):
        x[i] *= factors[np.uint64(penalty.groups[i])]
    return value


@jit("entry")
def shrink_spectrum(penalty: Penalty, matrix: Any, step: float) -> tuple[Any, float]:
    """`shrink` the singular values of a real or complex matrix; return it and its penalty."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    value = shrink(penalty, values, step)
    for i in range(left.shape[0]):
        for k in range(values.size):
            left[i, k] *= values[k]
    return left @ right, value
