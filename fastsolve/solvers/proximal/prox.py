"""Proximal operators, and the lower bounds that certify a solution.

Every penalty acts on magnitudes: those of the entries, of groups of them (a complex number is a
group of two), or the singular values.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import by_type, jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    largest,
    load_first,
    splat,
    store_first,
    total,
    where_positive,
)
from fastsolve.linalg.vectors import blend, copy, fill, magnitudes

ELASTIC, BALL, BOX = range(3)
_TINY = 1e-300
_UNBOUNDED = 1e300  # as good as infinite, but times zero is zero


class Penalty(NamedTuple):
    """Arrays over the magnitudes; one of a single value stands for all."""

    kind: int
    first: Floats  # the L1 weights, the radius or the lower bounds
    second: Floats  # the ridge weights or the upper bounds
    groups: Ints  # of each entry; empty if each stands alone
    scratch: Floats  # two rows over the groups


class Tangent(NamedTuple):
    """The loss is at least ``base − gradientᵀx`` everywhere; `x` is the latest iterate.

    An entry that no penalty restrains leaves a bound only if its gradient is as good as zero.
    Unless the tangent is `strict`, such an entry is taken to end within ``|x| + reach`` instead,
    which gives a measure of stationarity rather than a bound.
    """

    base: float
    gradient: Floats
    x: Floats
    reach: Floats
    noise: float  # over `reach`, the gradient's rounding error
    orthogonal: float  # over `reach`, a gradient that is as good as zero
    strict: bool


@by_type
def prox(penalty: Any, x: Floats, step: float) -> float:
    """Replace `x` with the minimiser of ``step·penalty(u) + ½‖u − x‖²``; return its penalty."""
    raise NotImplementedError


@by_type
def lower_bound(penalty: Any, tangent: Tangent) -> float:
    """A value that loss plus penalty is nowhere below."""
    raise NotImplementedError


@jit("inline")
def _at(values: Floats, i: int) -> Lanes:
    return splat(values[0]) if values.size == 1 else load_first(values, i, values.size - i)


@jit("step")
def _ball_threshold(x: Floats, radius: float) -> float:
    """Michelot's iteration: the mean excess of the entries that the last threshold left."""
    threshold, last = 0.0, math.inf
    while True:
        sums = counts = splat(0.0)
        for i in range(0, x.size, LANES):
            excess = max(abs(load_first(x, i, x.size - i)) - threshold, 0.0)
            sums, counts = sums + excess, counts + where_positive(excess, splat(1.0), excess)
        if not (total(sums) > radius and total(counts) < last):
            return threshold
        last = total(counts)
        threshold += (total(sums) - radius) / last


@jit("step")
def shrink(penalty: Penalty, x: Floats, step: float) -> float:
    """`prox` with no groups."""
    level = _ball_threshold(x, penalty.first[0]) if penalty.kind == BALL else 0.0
    value = splat(0.0)
    for i in range(0, x.size, LANES):
        entry, first, second = (
            load_first(x, i, x.size - i),
            _at(penalty.first, i),
            _at(penalty.second, i),
        )
        if penalty.kind == BOX:
            entry = min(max(entry, first), second)
        else:
            threshold = splat(level) if penalty.kind == BALL else step * first
            entry = (entry - min(max(entry, 0.0 - threshold), threshold)) / (1.0 + step * second)
            value += abs(entry) * (first + 0.5 * second * abs(entry))
        store_first(x, i, x.size - i, entry)
    if level > 0.0 and magnitudes(x)[0] > penalty.first[0]:  # by rounding
        blend(penalty.first[0] / magnitudes(x)[0], x, 0.0, x, x)
    return total(value) if penalty.kind == ELASTIC else 0.0


@jit("step")
def group_norms(groups: Ints, x: Floats, out: Floats) -> None:
    fill(out, 0.0)
    for i in range(groups.size):
        out[groups[i]] += x[i] * x[i]
    for g in range(out.size):
        out[g] = math.sqrt(out[g])


@jit("entry")
def group_reach(groups: Ints, reach: Floats) -> Floats:
    """Each group's greatest: a gradient is forgiven only the rounding of its shortest column."""
    greatest = np.zeros(reach.size)
    for i in range(groups.size):
        greatest[groups[i]] = max(greatest[groups[i]], reach[i])
    return greatest


@prox.register(Penalty)
@jit("step")
def _prox(penalty: Penalty, x: Floats, step: float) -> float:
    if penalty.groups.size == 0:
        return shrink(penalty, x, step)
    before, after = penalty.scratch[0], penalty.scratch[1]
    group_norms(penalty.groups, x, before)
    copy(before, after)
    value = shrink(penalty, after, step)
    for g in range(after.size):
        after[g] /= before[g] + _TINY
    for i in range(x.size):
        x[i] *= after[penalty.groups[i]]
    return value


@lower_bound.register(Penalty)
@jit("step")
def _lower_bound(penalty: Penalty, tangent: Tangent) -> float:
    gradient, x = tangent.gradient, tangent.x
    if penalty.groups.size:
        gradient, x = penalty.scratch[0], penalty.scratch[1]
        group_norms(penalty.groups, tangent.gradient, gradient)
        group_norms(penalty.groups, tangent.x, x)
    top = smooth = kinked = forgiven = zero = splat(0.0)
    for i in range(0, x.size, LANES):
        g, first, second = (
            load_first(gradient, i, x.size - i),
            _at(penalty.first, i),
            _at(penalty.second, i),
        )
        reach = _at(tangent.reach, i)
        counted = abs(g) * reach - tangent.orthogonal
        discounted = max(abs(g) - tangent.noise / (reach + _TINY), 0.0)
        force = where_positive(counted, discounted, zero)
        near = abs(load_first(x, i, x.size - i)) + reach
        far = splat(_UNBOUNDED) if tangent.strict else near
        # Where one row dwarfs the rest, even a gradient that passes for zero may be a real one.
        forgiven += (discounted - force) * near
        if penalty.kind == BALL:
            top = max(top, force)
        elif penalty.kind == BOX:
            edge = where_positive(g, second, 0.0 - first)
            edge = where_positive(math.inf - edge, edge, far)
            smooth += where_positive(edge, force, abs(g)) * edge
        else:
            excess = max(force - first, 0.0)
            conjugate = excess * (excess / (2.0 * second + _TINY))
            top = max(top, where_positive(first, force / first, zero))
            kinked += where_positive(first, conjugate, zero)
            smooth += where_positive(first, zero, where_positive(second, conjugate, force * far))
    if penalty.kind == BALL:
        return float(max(0.0, tangent.base - penalty.first[0] * largest(top) - total(forgiven)))
    # Either shrink the tangent until the L1 term outweighs it, or pay the ridge term's conjugate.
    best = max(tangent.base / max(largest(top), 1.0), tangent.base - total(kinked))
    return float(max(0.0, best - total(smooth + forgiven)))


@jit("entry")
def find_face(penalty: Penalty, x: Floats, gradient: Floats, slopes: Floats, moves: Floats) -> None:
    """Mark in `moves` the entries along which the penalty is smooth at `x`, and give its `slopes`.

    Entries at a bound or a kink count too, if `gradient` pulls them off it.
    """
    sizes, forces = x, gradient
    if penalty.groups.size:
        sizes, forces = penalty.scratch[0], penalty.scratch[1]
        group_norms(penalty.groups, x, sizes)
        group_norms(penalty.groups, gradient, forces)
    on_ball = penalty.kind == BALL and magnitudes(sizes)[0] > (1.0 - 1e-12) * penalty.first[0]
    multiplier = magnitudes(forces)[1] if on_ball else 0.0
    for j in range(x.size):
        k = penalty.groups[j] if penalty.groups.size else j
        first = penalty.first[min(k, penalty.first.size - 1)]
        second = penalty.second[min(k, penalty.second.size - 1)]
        if penalty.kind == BOX:
            held = (x[j] <= first and gradient[j] < 0.0) or (x[j] >= second and gradient[j] > 0.0)
            slopes[j], moves[j] = 0.0, not held and first < second
        else:
            weight = multiplier if penalty.kind == BALL else first
            size = abs(sizes[k])
            slopes[j] = weight * (x[j] / size) + second * x[j] if size > 0.0 else 0.0
            moves[j] = size > 0.0 or weight == 0.0


@jit("entry")
def shrink_spectrum(penalty: Penalty, matrix: Any, step: float) -> tuple[Any, float]:
    """`shrink` the singular values of a real or complex matrix; return it and its penalty."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    cost = shrink(penalty, values, step)
    for i in range(left.shape[0]):
        for k in range(values.size):
            left[i, k] *= values[k]
    return left @ right, cost
