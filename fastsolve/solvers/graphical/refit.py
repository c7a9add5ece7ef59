"""Recover the precision from a covariance that is all but singular.

The sweeps estimate each row of the precision on its own, and a condition number of 1e10 magnifies
their disagreement beyond the tolerance. Fitting all the entries together does not.
"""

import numpy as np
from scipy import linalg

from fastsolve.arrays import Floats
from fastsolve.solvers.graph import Graph

_LARGEST_SYSTEM = 2e7  # entries


def refitted_precision(graph: Graph) -> Floats | None:
    """The Θ on the graph's edges that minimises ‖LᵀΘL − I‖, for W = LLᵀ; None if that is too large.

    Half the square of that norm is the duality gap, to second order.
    """
    p, deviations = len(graph.precision), np.sqrt(graph.covariance.diagonal())
    if np.count_nonzero(graph.precision) * p * p / 4 > _LARGEST_SYSTEM:
        return None
    units = np.outer(deviations, deviations)
    root, failed = linalg.lapack.dpotrf(graph.covariance / units, lower=True)
    if failed:
        return None
    (first, second), (a, b) = np.nonzero(np.triu(graph.precision)), np.triu_indices(p)
    system = root[first][:, a] * root[second][:, b]
    system += root[second][:, a] * root[first][:, b]
    system *= np.where(a == b, 1.0, np.sqrt(2.0))
    projected, upper = linalg.qr_multiply(system.T, (a == b).astype(float), overwrite_a=True)
    half = np.zeros((p, p))
    half[first, second] = linalg.solve_triangular(upper, projected)
    return np.asarray((half + half.T) / units)
