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
from fastsolve.solvers.graphical.component import Component, adopt_covariance, read_box

_SMALLEST_HALVED_WEIGHT = 0.2  # Tuned on the benchmark workloads: a smaller one drops to zero.


@jit("step")
def _try_extrapolation(component: Component, previous: Floats, weight: float, out: Floats) -> float:
    """Clip W + weight·(W − previous) into the lower triangle of `out`, and return its log det."""
    box = component.box
    for j in range(component.size):
        read_box(component, j, box)
        row = j * component.stride
        for i in range(0, component.size, LANES):
            low = load(box.centre, i) - load(box.radius, i)
            high = load(box.centre, i) + load(box.radius, i)
            current = load(component.covariance, row + i)
            ahead = max(current + weight * (current - load(previous, row + i)), low)
            store(out, row + i, where_positive(ahead - high, high, ahead))
    return log_determinant(out, component.size, component.stride)


@jit("step")
def clip_if_definite(component: Component) -> bool:
    """Clip W into the box, unless that leaves it indefinite."""
    definite = _try_extrapolation(component, component.covariance, 0.0, component.trial) > -math.inf
    if definite:
        adopt_covariance(component, component.trial)
    return definite


@jit("step")
def extrapolate(component: Component, previous: Floats, weight: float, floor: float) -> float:
    """Extrapolate W by `weight`, or by less if its log-determinant would fall to `floor`.

    `previous` becomes the W before the extrapolation. Returns the weight that was used.
    """
    while weight > 0.0:
        if _try_extrapolation(component, previous, weight, component.trial) > floor:
            break
        weight = 0.5 * weight if weight > _SMALLEST_HALVED_WEIGHT else 0.0
    copy(component.covariance, previous)
    if weight > 0.0:
        adopt_covariance(component, component.trial)
    return weight
