"""The engine's output."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lasso import problem as data
from fastsolve.kernels.lasso.problem import Problem
from fastsolve.kernels.lasso.working_set import BY_FEATURE, WorkingSet
from fastsolve.kernels.vectors import zeros

# Columns of `Solutions.report`. SKETCHED says that the certificate read the 16-bit copy of X.
INTERCEPT, OBJECTIVE, GAP, N_ITER, CONVERGED, SKETCHED = range(6)


class Solutions(NamedTuple):
    """Coefficients in compressed rows, and a row of figures for each."""

    starts: Ints
    features: Ints
    values: Floats
    report: Floats


@jit("allocating")
def no_solutions(count: int) -> Solutions:
    starts = np.empty(count + 1, np.int64)
    starts[0] = 0
    return Solutions(
        starts, np.empty(0, np.int64), zeros(0), zeros(6 * count)[: 6 * count].reshape((count, 6))
    )


@jit("allocating")
def with_room(out: Solutions, row: int, extra: int) -> Solutions:
    """Make room for `extra` coefficients in `row`, the first that is not yet written."""
    used = out.starts[row]
    if used + extra <= out.values.size:
        return out
    values = np.empty(2 * used + extra)
    features = np.empty(values.size, np.int64)
    for e in range(used):
        features[e], values[e] = out.features[e], out.values[e]
    return Solutions(out.starts, features, values, out.report)


@jit("step")
def record(
    problem: Problem, ws: WorkingSet, coef: Floats, intercept: float, out: Solutions, row: int
) -> None:
    """`intercept` is that of the centred columns."""
    end = out.starts[row]
    for slot in ws.indices[BY_FEATURE, : ws.features.size]:
        if coef[slot] != 0.0:
            j = out.features[end] = ws.features[slot]
            out.values[end] = coef[slot] * problem.table[data.INVERSE_NORM, j]
            intercept -= out.values[end] * problem.table[data.MEAN, j]
            end += 1
    out.starts[row + 1], out.report[row, INTERCEPT] = end, intercept


@jit("step")
def expand(solutions: Solutions, row: int, coef: Floats) -> None:
    """Write one solution's nonzeros into the zeroed `coef`."""
    for e in range(solutions.starts[row], solutions.starts[row + 1]):
        coef[solutions.features[e]] = solutions.values[e]
