"""The engine's output."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.regression.engine import problem as data
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.working_set import WorkingSet

# Columns of `Solutions.report`. The last four count what was done for that penalty alone.
INTERCEPT, OBJECTIVE, GAP, N_ITER, CONVERGED, PASSES, SWEEPS, FACTOR_UPDATES, METHODS = range(9)
REPORT_COLUMNS = 9

# METHODS is a sum of these flags.
DESCENT, CONJUGATE_GRADIENTS, ACTIVE_SET, QUANTISED_SCREENING, PROXIMAL_NEWTON, LBFGS = (
    1 << bit for bit in range(6)
)
METHOD_NAMES = {
    DESCENT: "coordinate descent",
    CONJUGATE_GRADIENTS: "conjugate gradients",
    ACTIVE_SET: "active set",
    QUANTISED_SCREENING: "quantised screening",
    PROXIMAL_NEWTON: "proximal Newton",
    LBFGS: "L-BFGS",
}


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
    size = REPORT_COLUMNS * count
    return Solutions(
        starts, np.empty(0, np.int64), zeros(0), zeros(size)[:size].reshape((count, REPORT_COLUMNS))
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
    for slot in ws.by_feature[: ws.features.size]:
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
