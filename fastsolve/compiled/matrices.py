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
from fastsolve.montecarlo import lda_kernel as lda
from fastsolve.solvers.completion.dense_svt import complete_in_place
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
    """`fastsolve.svt` with NaN for gaps. A slow problem is not handed over to another method."""
    m, n = M.shape
    entries = floats(M)
    largest = 0.0
    for entry in entries:
        if not math.isnan(entry):
            largest = max(largest, abs(entry))
    if M.size == 0 or largest > LARGEST_VALUE or 0.0 < largest < SMALLEST_SPREAD:
        raise ValueError("M must not be empty, or hold inf, or be too large or small to square")
    threshold = level(tau)
    tolerance = level(tol)
    iterations = budget(max_iter)
    if largest == 0.0:
        return Completion(np.zeros((m, n)), 0.0, 0.0, 0, True)

    record = complete_in_place(entries, n, largest, threshold, tolerance, iterations)
    for e in range(entries.size):
        if math.isnan(entries[e]):  # its row or column has no observation
            entries[e] = 0.0
    unit = largest * largest
    return Completion(
        matrix=entries.reshape((m, n)),
        objective=unit * record[0].objective,
        gap=unit * record[0].gap,
        n_iter=record[0].n_iter,
        converged=record[0].converged,
    )


@jit("entry")
def lda_trial(rng: Any, d: int, n0: int, n1: int, gamma: float, pooled: bool = False) -> float:
    """One trial of `fastsolve.lda_error`, with a known or a `pooled` covariance."""
    if min(d, n0, n1) < 1 or (pooled and d > n0 + n1 - 2):
        raise ValueError("d, n0 and n1 must be at least 1, and d at most n0 + n1 - 2 if pooled")
    size = d + 0  # A sum is always int64, so the kernel is compiled for one type only.
    kind = lda.POOLED if pooled else lda.KNOWN
    experiment = lda.Experiment(
        d=size,
        n0=n0 + 0,
        n1=n1 + 0,
        gamma=level(gamma),
        sparsity=size,
        covariance=kind,
        shrinkage=0.0,
        threshold0=0.0,
        threshold1=0.0,
    )
    return float(lda.draw_errors(rng, experiment, 1, np.zeros(1, np.int64))[0])
