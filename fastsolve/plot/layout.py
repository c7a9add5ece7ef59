"""Where to draw a graph's nodes."""

import numpy as np

from fastsolve.arrays import Floats, Ints

_STEPS = 300


def graph_layout(count: int, edges: Ints, strengths: Floats) -> Floats:
    """Points in the plane, by a force model: nodes repel, edges pull, and gravity holds the rest.

    `strengths` are at most 1. The result is the same on every call.
    """
    rng = np.random.default_rng(0)
    points = np.sqrt(count) * (rng.standard_normal(count) + 1j * rng.standard_normal(count))
    first, second = edges.T
    load = np.bincount(edges.ravel(), strengths.repeat(2), count) + 1e-9
    stiffness = strengths / np.sqrt(load[first] * load[second])  # so that hubs do not collapse
    for step in range(_STEPS):
        apart = (points[:, None] - points).astype(np.complex64)
        force = (apart / (apart.real**2 + apart.imag**2 + 1e-6)).sum(axis=1) - 0.8 * points
        along = points[second] - points[first]
        pull = 2.0 * stiffness * along * np.abs(along)
        np.add.at(force, first, pull)
        np.add.at(force, second, -pull)
        reach = 0.5 * np.sqrt(count) * (1 - step / _STEPS) ** 3
        points += force * np.minimum(0.5, reach / (np.abs(force) + 1e-12))
    return np.column_stack([points.real, points.imag])
