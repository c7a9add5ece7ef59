"""The problem as the kernels see it, and its split into independent parts.

The solution has no edge between connected components of the graph that links i and j when
|Sᵢⱼ| > alphaᵢⱼ, so each component can be solved alone (Witten, Friedman and Simon, 2011; Mazumder
and Hastie, 2012).
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load_at, load_first, splat, total

# Beyond these variances, the precision could overflow or underflow.
SMALLEST_VARIANCE = 1e-250
LARGEST_VARIANCE = 1e250
# Asymmetry up to this, such as float32 input has, is averaged away. More is refused.
LARGEST_ASYMMETRY = 1e-5


class Problem(NamedTuple):
    """The problem in the user's units. Matrices are flat, read-only and symmetric."""

    sample: Floats  # S
    penalties: Floats  # a matrix, or empty if every pair has `alpha`
    alpha: float
    deviations: Floats  # roots of W's diagonal, which is that of S plus any penalty on it


class Matrices(NamedTuple):
    """W and Θ in the user's units, flat. As a guess, empty matrices ask for a cold start."""

    covariance: Floats
    precision: Floats


@jit("entry")
def asymmetry(values: Floats, inverse_deviations: Floats) -> float:
    """The greatest |Sᵢⱼ − Sⱼᵢ| on the scale of a correlation; inf if a value is not finite."""
    p = inverse_deviations.size
    last = p - 1
    worst = splat(0.0)
    zero_if_finite = splat(0.0)
    for left in range(0, p, LANES):
        scales = load_first(inverse_deviations, left, p - left)
        row_starts = (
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
            along_row = load_first(values, i * p + left, p - left)
            difference = along_row - load_at(values, row_starts, i)
            zero_if_finite += 0.0 * difference
            worst = max(worst, abs(difference) * scales * inverse_deviations[i])
    return float(largest(worst)) if total(zero_if_finite) == 0.0 else math.inf


@jit("step")
def _label_components(problem: Problem, labels: Ints, queue: Ints, unseen: Ints) -> int:
    """Fill `labels` by breadth-first search, and return the number of components.

    `queue` and `unseen` are room for p variables each.
    """
    p = labels.size
    for j in range(p):
        unseen[j] = p - 1 - j
    n_queued = 0
    n_components = 0
    for head in range(p):
        if head == n_queued:  # The last component is complete, so start another.
            queue[head] = unseen[p - 1 - n_queued]
            n_queued += 1
            n_components += 1
        labels[queue[head]] = n_components - 1
        row = queue[head] * p
        n_kept = 0
        for j in unseen[: p - n_queued]:
            entry = np.uint64(row + j)
            penalty = problem.penalties[entry] if problem.penalties.size else problem.alpha
            if abs(problem.sample[entry]) > penalty:
                queue[n_queued] = j
                n_queued += 1
            else:
                unseen[np.uint64(n_kept)] = j
                n_kept += 1
    return n_components


@jit("entry")
def connected_components(problem: Problem) -> tuple[Ints, Ints]:
    """Return `order` and `bounds`: component k is ``order[bounds[k, 0]:bounds[k, 1]]``.

    Each component's variables ascend, which keeps its rows contiguous in memory where possible.
    """
    p = problem.deviations.size
    labels = np.empty(p, np.int64)
    order = np.empty(p, np.int64)
    n_components = _label_components(problem, labels, order, np.empty(p, np.int64))

    # This is a counting sort by label. The second column holds the sizes, and then the ends.
    bounds = np.empty((n_components, 2), np.int64)
    for k in range(n_components):
        bounds[k, 1] = 0
    for j in range(p):
        bounds[labels[j], 1] += 1
    start = 0
    for k in range(n_components):
        bounds[k, 0] = start
        start += bounds[k, 1]
        bounds[k, 1] = bounds[k, 0]
    for j in range(p):
        order[bounds[labels[j], 1]] = j
        bounds[labels[j], 1] += 1
    return order, bounds
