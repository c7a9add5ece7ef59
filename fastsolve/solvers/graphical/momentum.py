"""Momentum across sweeps.

Variables that are nearly dependent can only move together, which a column at a time does in tiny
steps. Extrapolating W along its last move lets those steps build up.
"""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, store, where_positive
from fastsolve.linalg.lapack import log_determinant
from fastsolve.linalg.vectors import copy
from fastsolve.solvers.graphical.component import LIMIT, SAMPLE, Component, mirror_lower, read_box


@jit("step")
def _extrapolated(c: Component, previous: Floats, weight: float) -> float:
    """Put W + weight·(W − previous), clipped, in the scratch matrix; return its log-determinant."""
    size = c.variables.size
    for j in range(size):
        read_box(c, j)
        for i in range(0, size, LANES):
            at, sample, limit = (
                j * c.stride + i,
                load(c.vectors[SAMPLE], i),
                load(c.vectors[LIMIT], i),
            )
            now = load(c.dual, at)
            ahead = max(now + weight * (now - load(previous, at)), sample - limit)
            store(c.scratch, at, where_positive(ahead - (sample + limit), sample + limit, ahead))
    return log_determinant(c.scratch, size, c.stride)


@jit("step")
def _adopt_scratch(c: Component) -> None:
    for j in range(c.variables.size):
        copy(c.scratch[j * c.stride : j * c.stride + j], c.dual[j * c.stride :])
    mirror_lower(c, c.dual)


@jit("step")
def clip_if_definite(c: Component) -> bool:
    """Clip W into the box, unless that leaves it indefinite."""
    definite = _extrapolated(c, c.dual, 0.0) > -math.inf
    if definite:
        _adopt_scratch(c)
    return definite


@jit("step")
def push(c: Component, previous: Floats, weight: float, floor: float) -> float:
    """Extrapolate W by `weight`, or by less if its log-determinant would fall to `floor`.

    `previous` becomes the W before the push. Returns the weight used.
    """
    while weight > 0.0 and not _extrapolated(c, previous, weight) > floor:
        weight = 0.5 * weight if weight > 0.2 else 0.0
    copy(c.dual, previous)
    if weight > 0.0:
        _adopt_scratch(c)
    return weight
