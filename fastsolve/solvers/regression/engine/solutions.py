"""The engine's output: the coefficients at each penalty, and a report on each."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, MEAN, Problem
from fastsolve.solvers.regression.engine.working_set import WorkingSet

# Columns of `Solutions.report`. The last four count what was done for that penalty alone.
# A pass over X that checks several penalties is counted for the first, so that the passes add up.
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

    starts: Ints  # of each solution's nonzeros, and then the end of the last
    features: Ints
    values: Floats  # in the data's units
    report: Floats


@jit("allocating")
def no_solutions(count: int) -> Solutions:
    """A blank report on `count` solutions, with no room yet for their coefficients."""
    starts = np.empty(count + 1, np.int64)
    starts[0] = 0
    size = REPORT_COLUMNS * count
    report = zeros(size)[:size].reshape((count, REPORT_COLUMNS))
    return Solutions(starts=starts, features=np.empty(0, np.int64), values=zeros(0), report=report)


@jit("allocating")
def with_room(out: Solutions, row: int, extra: int) -> Solutions:
    """Make room for `extra` coefficients in `row`, the first that is not yet written."""
    used = out.starts[row]
    if used + extra <= out.values.size:
        return out
    values = np.empty(2 * used + extra)
    features = np.empty(values.size, np.int64)
    for e in range(used):
        features[e] = out.features[e]
        values[e] = out.values[e]
    return Solutions(starts=out.starts, features=features, values=values, report=out.report)


@jit("inline")
def note_methods(report: Floats, row: int, methods: int) -> None:
    """Add these flags to the row's METHODS."""
    report[row, METHODS] = int(report[row, METHODS]) | methods


@jit("step")
def record(
    problem: Problem, ws: WorkingSet, coef: Floats, intercept: float, out: Solutions, row: int
) -> None:
    """Write a solution in the data's units. `intercept` is that of the centred columns."""
    end = out.starts[row]
    for slot in ws.by_feature:
        if coef[slot] != 0.0:
            j = ws.features[slot]
            value = coef[slot] * problem.table[INVERSE_NORM, j]
            intercept -= value * problem.table[MEAN, j]
            out.features[end] = j
            out.values[end] = value
            end += 1
    out.starts[row + 1] = end
    out.report[row, INTERCEPT] = intercept


@jit("step")
def expand(solutions: Solutions, row: int, coef: Floats) -> None:
    """Write one solution's nonzeros into the zeroed `coef`."""
    for e in range(solutions.starts[row], solutions.starts[row + 1]):
        coef[solutions.features[e]] = solutions.values[e]
