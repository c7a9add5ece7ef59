"""Whole regressions in one compiled call. On small problems, calls are much of the time."""

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import Design
from fastsolve.linalg.vectors import copy
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import Model, prepare
from fastsolve.solvers.regression.engine.solutions import Solutions, expand, no_solutions, with_room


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
    report: Floats,
) -> bool:
    """Fill the zeroed `coef` and a row of a report, and say if all values were in range."""
    problem, valid = prepare(design, y, weights, model)
    if valid:
        alphas = np.empty(1)
        alphas[0] = alpha
        found = solve_path(problem, alphas, init, tol, max_iter, stop)
        if not stop_requested(stop):
            expand(found, 0, coef)
            copy(found.report[0], report)
    return valid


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
        own_design = Design(
            layout=design.layout,
            n_rows=design.n_rows,
            n_columns=design.n_columns,
            values=design.values[b * stride : b * stride + size],
            starts=design.starts,
            rows=design.rows,
        )
        problem, valid = prepare(own_design, targets[b], weights[b % len(weights)], model)
        if not valid:
            return out, False
        found = solve_path(problem, alphas[b : b + 1], inits[b % len(inits)], tol, max_iter, stop)
        if stop_requested(stop):
            break
        nonzeros = found.starts[1]
        out = with_room(out, b, nonzeros)
        first = out.starts[b]
        for e in range(nonzeros):
            out.features[first + e] = found.features[e]
            out.values[first + e] = found.values[e]
        out.starts[b + 1] = first + nonzeros
        copy(found.report[0], out.report[b])
    return out, True
