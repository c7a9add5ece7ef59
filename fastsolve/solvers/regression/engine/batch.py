"""Whole regressions in one compiled call: one, or many."""

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import Design
from fastsolve.linalg.vectors import copy
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import Model, prepare
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    INTERCEPT,
    N_ITER,
    OBJECTIVE,
    Solutions,
    expand,
    no_solutions,
    with_room,
)


@jit("entry")
def solve_one(
    design: Design,
    y: Floats,
    weights: Floats,
    model: Model,
    alpha: float,
    init: Floats,
    tol: float,
    max_iter: int,
    stop: StopFlag,
    coef: Floats,
) -> tuple[float, float, float, int, bool]:
    """Fill the zeroed `coef`, and return its report. The count is −1 if a value is out of range."""
    problem, valid = prepare(design, y, weights, model)
    alphas = np.empty(1)
    alphas[0] = alpha
    if valid:
        found = solve_path(problem, alphas, init, tol, max_iter, stop)
        if not stop_requested(stop):
            expand(found, 0, coef)
            row = found.report[0]
            return row[INTERCEPT], row[OBJECTIVE], row[GAP], int(row[N_ITER]), row[CONVERGED] == 1.0
    return 0.0, 0.0, 0.0, -1, False


@jit("entry")
def solve_batch(
    design: Design,
    stride: int,
    targets: Floats,
    weights: Floats,
    model: Model,
    alphas: Floats,
    inits: Floats,
    tol: float,
    max_iter: int,
    stop: StopFlag,
) -> tuple[Solutions, bool]:
    """Solve one problem for each row of `targets`, and say if all values were in range.

    Their designs lie `stride` apart in the values of `design`; 0 shares one. `weights` and `inits`
    have a row for each problem, or one for all.
    """
    out = no_solutions(alphas.size)
    size = stride if stride else design.values.size
    for b in range(alphas.size):
        own = Design(
            design.layout,
            design.n_rows,
            design.n_columns,
            design.values[b * stride : b * stride + size],
            design.starts,
            design.rows,
        )
        problem, valid = prepare(own, targets[b], weights[b % len(weights)], model)
        if not valid:
            return out, False
        one = solve_path(problem, alphas[b : b + 1], inits[b % len(inits)], tol, max_iter, stop)
        if stop_requested(stop):
            break
        out = with_room(out, b, one.starts[1])
        first = out.starts[b]
        for e in range(one.starts[1]):
            out.features[first + e], out.values[first + e] = one.features[e], one.values[e]
        out.starts[b + 1] = first + one.starts[1]
        copy(one.report[0], out.report[b])
    return out, True
