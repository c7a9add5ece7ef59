"""The graphical lasso, for compiled callers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.compiled.inputs import budget, finite, floats, level
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import read_only
from fastsolve.linalg.vectors import blend
from fastsolve.solvers.graphical.component import workspace_size
from fastsolve.solvers.graphical.methods import (
    AUTOMATIC,
    CONVERGED,
    NO_SOLUTION,
    NO_SOLUTION_MESSAGE,
    Effort,
    solve_components,
)
from fastsolve.solvers.graphical.problem import (
    LARGEST_ASYMMETRY,
    LARGEST_VARIANCE,
    SMALLEST_VARIANCE,
    Matrices,
    Problem,
    asymmetry,
    connected_components,
)


class GraphSolution(NamedTuple):
    """The fields of a `Graph` that compiled code can hold."""

    precision: Floats
    covariance: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool


@jit("allocating")
def _checked_problem(S: Any, alpha: float) -> Problem:
    p, n_columns = S.shape
    if p == 0 or p != n_columns or not alpha > 0.0:
        raise ValueError("S must be square and not empty, and alpha above 0")
    values = finite(S)
    deviations = np.empty(p)
    inverse_deviations = np.empty(p)
    for j in range(p):
        variance = values[j * p + j]
        if not SMALLEST_VARIANCE <= variance <= LARGEST_VARIANCE:
            raise ValueError("S must have positive variances")
        deviations[j] = math.sqrt(variance)
        inverse_deviations[j] = 1.0 / deviations[j]
    if asymmetry(read_only(values), inverse_deviations) > LARGEST_ASYMMETRY:
        raise ValueError("S must be symmetric")
    blend(0.5, values, 0.5, floats(S.T), values)
    sample = read_only(values)
    return Problem(sample=sample, penalties=sample[:0], alpha=alpha, deviations=deviations)


@jit("entry")
def graphical_lasso(
    S: Any, alpha: float, tol: float = 1e-6, max_iter: int = 10_000
) -> GraphSolution:
    """`fastsolve.graphical_lasso` with one penalty, above 0."""
    problem = _checked_problem(S, level(alpha))
    effort = Effort(tol=level(tol), max_iter=budget(max_iter), method=AUTOMATIC)
    no_guess = Matrices(covariance=problem.sample[:0], precision=problem.sample[:0])

    p = problem.deviations.size
    out = Matrices(covariance=np.zeros(p * p), precision=np.zeros(p * p))
    order, bounds = connected_components(problem)
    workspace = np.empty(workspace_size(bounds))
    never_stop = np.zeros(1, np.int64)
    summary = solve_components(problem, order, bounds, no_guess, effort, workspace, out, never_stop)

    if summary.status == NO_SOLUTION:
        raise ValueError(NO_SOLUTION_MESSAGE)
    return GraphSolution(
        precision=out.precision.reshape((p, p)),
        covariance=out.covariance.reshape((p, p)),
        objective=summary.linear - summary.log_det,
        gap=summary.gap,
        n_iter=summary.sweeps,
        converged=summary.status == CONVERGED,
    )
