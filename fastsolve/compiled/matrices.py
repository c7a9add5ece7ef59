"""The graphical lasso, singular value thresholding and LDA trials, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.compiled.inputs import budget, finite, floats, level, read_only
from fastsolve.compiled.proximal import l1
from fastsolve.jit.kernel import jit
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.linalg.vectors import blend
from fastsolve.montecarlo import lda_kernel as lda
from fastsolve.solvers.completion.dense_svt import complete_in_place
from fastsolve.solvers.graphical import solve
from fastsolve.solvers.graphical.component import workspace_size
from fastsolve.solvers.graphical.structure import Data, asymmetry, connected_components
from fastsolve.solvers.proximal.prox import shrink_spectrum


class GraphSolution(NamedTuple):
    precision: Floats
    covariance: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool


class Completion(NamedTuple):
    matrix: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool


@jit("entry")
def graphical_lasso(
    S: Any, alpha: float, tol: float = 1e-6, max_iter: int = 10_000
) -> GraphSolution:
    """`fastsolve.graphical_lasso` with one penalty, above 0."""
    p, columns = S.shape
    if p == 0 or p != columns or not level(alpha) > 0.0:
        raise ValueError("S must be square and not empty, and alpha above 0")
    values, deviations, inverse = finite(S), np.empty(p), np.empty(p)
    for j in range(p):
        if not 1e-250 < values[j * p + j] < 1e250:
            raise ValueError("S must have positive variances")
        deviations[j] = math.sqrt(values[j * p + j])
        inverse[j] = 1.0 / deviations[j]
    if asymmetry(read_only(values), inverse) > 1e-5:
        raise ValueError("S must be symmetric")
    blend(0.5, values, 0.5, floats(S.T), values)
    nothing = read_only(values[:0])
    data, out = (
        Data(read_only(values), nothing, level(alpha), deviations),
        (np.zeros((p, p)), np.zeros((p, p))),
    )
    order, starts = connected_components(data)
    bounds, report, largest = (
        np.empty((starts.size - 1, 2), np.int64),
        np.zeros((starts.size - 1, 5)),
        0,
    )
    for k in range(len(bounds)):
        bounds[k, 0], bounds[k, 1], largest = (
            starts[k],
            starts[k + 1],
            max(largest, starts[k + 1] - starts[k]),
        )
    workspace, stop = np.empty(workspace_size(largest)), np.zeros(1, np.int64)
    solve.solve_components(
        data,
        order,
        bounds,
        (nothing, nothing),
        level(tol),
        budget(max_iter),
        True,
        workspace,
        out,
        report,
        stop,
    )
    objective = gap = sweeps = worst = 0.0
    for row in report:
        objective, gap = objective + row[solve.LINEAR] - row[solve.LOG_DET], gap + row[solve.GAP]
        sweeps, worst = max(sweeps, row[solve.N_ITER]), max(worst, row[solve.STATUS])
    if worst == solve.NO_SOLUTION:
        raise ValueError("S is indefinite, and no positive definite matrix lies within alpha of it")
    return GraphSolution(out[1], out[0], objective, gap, int(sweeps), worst == solve.CONVERGED)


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
    experiment = lda.Experiment(size, n0 + 0, n1 + 0, level(gamma), size, kind, 0.0, 0.0, 0.0)
    return float(lda.draw_errors(rng, experiment, 1, np.zeros(1, np.int64))[0])
