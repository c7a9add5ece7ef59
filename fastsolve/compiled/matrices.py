"""Singular value thresholding and LDA trials, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats

# Users' cached functions look for these two here, where they were first defined.
from fastsolve.compiled.graphical import GraphSolution, graphical_lasso  # noqa: F401
from fastsolve.compiled.inputs import budget, finite, floats, level
from fastsolve.compiled.proximal import l1
from fastsolve.jit.kernel import jit
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.linalg.vectors import blend, inner
from fastsolve.montecarlo import lda_kernel as lda
from fastsolve.solvers.proximal.prox import shrink_spectrum


class Completion(NamedTuple):
    matrix: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool


@jit("entry")
def shrink_singular_values(M: Any, threshold: float) -> Floats:
    """The proximal operator of ``threshold·‖X‖∗``."""
    m, n = M.shape
    if M.size == 0:
        raise ValueError("M must not be empty")
    return shrink_spectrum(l1(threshold), finite(M).reshape((m, n)), 1.0)[0]


@jit("entry")
def svt(M: Any, tau: float, tol: float = 1e-6, max_iter: int = 100_000) -> Completion:
    """The problem of `fastsolve.svt`, with NaN for gaps, by full decompositions: for small M."""
    m, n = M.shape
    values = floats(M)
    seen = np.zeros(M.size)
    largest = 0.0
    for e in range(M.size):
        if math.isnan(values[e]):
            values[e] = 0.0
        else:
            seen[e] = 1.0
            largest = max(largest, abs(values[e]))
    if M.size == 0 or largest > LARGEST_VALUE or 0.0 < largest < SMALLEST_SPREAD:
        raise ValueError("M must not be empty, or hold inf, or be too large or small to square")
    scale = math.sqrt(inner(values, values)) if largest else 1.0
    penalty = l1(tau)
    tolerance = max(level(tol), 1e-12)
    point, velocity, residual = np.zeros(M.size), np.zeros(M.size), np.empty(M.size)
    n_iter = 0
    while True:
        X, cost = shrink_spectrum(penalty, point.reshape((m, n)), 1.0)
        flat = X.ravel()
        n_iter += 1
        for e in range(values.size):
            residual[e] = seen[e] * (values[e] - flat[e])
        objective = cost + inner(flat, flat) / 2
        gap = -inner(point, residual)  # X minimises the Lagrangian at this multiplier
        misfit = math.sqrt(inner(residual, residual)) / scale
        converged = misfit <= tolerance and abs(gap) <= tolerance * objective
        if converged or n_iter >= budget(max_iter):
            gap = max(gap, 0.0) if misfit <= tolerance else math.inf
            return Completion(X.copy(), objective, gap, n_iter, converged)
        # A step of 1 on the multiplier, with momentum that is dropped once it points downhill.
        blend(1.0, velocity, 1.0, residual, velocity)
        if inner(velocity, residual) < 0.0:
            blend(0.0, velocity, 0.0, velocity, velocity)
        blend(1.0, point, 1.0, residual, point)
        blend(1.0, point, 1.0, velocity, point)


@jit("entry")
def lda_trial(rng: Any, d: int, n0: int, n1: int, gamma: float, pooled: bool = False) -> float:
    """One trial of `fastsolve.lda_error`, with a known or a `pooled` covariance."""
    if min(d, n0, n1) < 1 or (pooled and d > n0 + n1 - 2):
        raise ValueError("d, n0 and n1 must be at least 1, and d at most n0 + n1 - 2 if pooled")
    size, kind = d + 0, lda.POOLED if pooled else lda.KNOWN  # a sum is always int64
    experiment = lda.Experiment(size, n0 + 0, n1 + 0, level(gamma), size, kind, 0.0, 0.0, 0.0)
    return float(lda.draw_errors(rng, experiment, 1, np.zeros(1, np.int64))[0])
