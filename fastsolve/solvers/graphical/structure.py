"""Passes over the whole covariance matrix, before any solving."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load_at, load_first, splat, total


class Data(NamedTuple):
    """The problem in the user's units. Matrices are flat, read-only and symmetric."""

    covariance: Floats
    penalties: Floats  # a matrix, or empty if every pair has `alpha`
    alpha: float
    deviations: Floats  # roots of the variances plus their penalties


@jit("entry")
def asymmetry(values: Floats, inverse_deviations: Floats) -> float:
    """The greatest |Sᵢⱼ − Sⱼᵢ| on the scale of a correlation; inf if a value is not finite."""
    p, worst, poison = inverse_deviations.size, splat(0.0), splat(0.0)
    for left in range(0, p, LANES):
        last, scales = p - 1, load_first(inverse_deviations, left, p - left)
        at = (
            left * p,
            min(left + 1, last) * p,
            min(left + 2, last) * p,
            min(left + 3, last) * p,
            min(left + 4, last) * p,
            min(left + 5, last) * p,
            min(left + 6, last) * p,
            min(left + 7, last) * p,
        )
        for i in range(left, p):
            difference = load_first(values, i * p + left, p - left) - load_at(values, at, i)
            poison += 0.0 * difference
            worst = max(worst, abs(difference) * scales * inverse_deviations[i])
    return float(largest(worst)) if total(poison) == 0.0 else math.inf


@jit("entry")
def connected_components(data: Data) -> tuple[Ints, Ints]:
    """Group the variables linked by |Sᵢⱼ| > alphaᵢⱼ; the solution has no edge between groups.

    Returns the variables group by group, and where each group starts, with the end.
    """
    p = data.deviations.size
    order, starts, unseen = np.empty(p, np.int64), np.empty(p + 1, np.int64), np.empty(p, np.int64)
    labels = np.empty(p, np.int64)
    for j in range(p):
        unseen[j] = p - 1 - j
    left, found, groups = p, 0, 0
    for head in range(p):
        if head == found:
            left, starts[groups] = left - 1, head
            order[found], found, groups = unseen[left], found + 1, groups + 1
        row, kept, labels[order[head]] = order[head] * p, 0, groups - 1
        for j in unseen[:left]:
            limit = data.penalties[row + j] if data.penalties.size else data.alpha
            if abs(data.covariance[row + j]) > limit:
                order[found], found = j, found + 1
            else:
                unseen[kept], kept = j, kept + 1
        left = kept
    starts[groups] = p
    # Ascending order within a group keeps its rows contiguous in memory.
    for group in range(groups):
        unseen[group] = starts[group]
    for j in range(p):
        order[unseen[labels[j]]] = j
        unseen[labels[j]] += 1
    return order, starts[: groups + 1]
