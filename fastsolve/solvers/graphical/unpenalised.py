"""With no penalty, the solution is maximum likelihood: Θ is the inverse of S."""

import numpy as np
from scipy.linalg import lapack

from fastsolve.arrays import Floats
from fastsolve.inputs.tables import Names
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.certificate import GAP_ROUNDING
from fastsolve.solvers.graphical.start import SINGULAR


def maximum_likelihood(S: Floats, tol: float, names: Names) -> tuple[Graph, float]:
    """Return the graph and log det Θ. The work is on correlations, so units do not matter."""
    p = len(S)
    scales = S.diagonal() ** -0.5
    pair_scales = np.outer(scales, scales)
    correlations = S * pair_scales
    root, failed = lapack.dpotrf(correlations)
    if failed or lapack.dpocon(root, np.linalg.norm(correlations, 1))[0] < SINGULAR:
        raise ValueError(
            "S is singular or indefinite, so alpha=0 has no solution; "
            "use a positive alpha, more observations, or drop collinear variables"
        )
    precision = lapack.dpotri(root)[0]
    precision += np.triu(precision, 1).T

    # S is the only dual point.
    linear = float((correlations * precision).sum())
    log_det = float(np.linalg.slogdet(precision)[1])
    dual_log_det = float(2 * np.log(root.diagonal()).sum())
    rounding = GAP_ROUNDING * float(np.abs(precision).sum())
    gap = abs(linear - p - log_det - dual_log_det) + rounding

    precision *= pair_scales
    log_det += float(2 * np.log(scales).sum())
    graph = Graph(
        precision=precision,
        covariance=(S + S.T) / 2,
        objective=linear - log_det,
        gap=gap,
        n_iter=0,
        converged=gap <= max(tol * p, 2 * rounding),
        alpha=0.0,
        names=names,
    )
    return graph, log_det
