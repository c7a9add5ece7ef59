"""Solve a constrained form on a matrix, and report on the user's own A and y."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lasso.path import solve_path
from fastsolve.kernels.lasso.problem import Problem, plain_model, prepare
from fastsolve.kernels.lasso.solutions import OBJECTIVE
from fastsolve.kernels.pursuit.certificate import (
    L1_BOUND,
    Candidate,
    Constraint,
    Task,
    find_residual,
    scored,
)
from fastsolve.kernels.pursuit.multipliers import method_of_multipliers
from fastsolve.kernels.pursuit.rows import with_balanced_rows
from fastsolve.kernels.pursuit.search import penalty_range, search_path
from fastsolve.kernels.vectors import length


class Answer(NamedTuple):
    coef: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    violation: float  # of the constraint, relative to ‖y‖
    smallest_residual: float  # that any x has, if none meets the constraint; otherwise NaN


@jit("allocating")
def _best_candidate(task: Task) -> tuple[Candidate, int]:
    constraint, scale = task.constraint, length(task.y)
    zero = np.zeros(task.problem.design.n_columns)
    bounded = constraint.kind == L1_BOUND
    if scale == 0.0 or (constraint.level == 0.0 if bounded else constraint.level >= scale):
        objective = scale * scale if bounded else 0.0
        return Candidate(zero, 0.0, objective, objective, scale, 0.0, 0.0, False), 0
    best, iterations, exhausted = search_path(task, scored(task, zero, 0.0, scale, 0.0))
    if constraint.level == 0.0 and best.error > 0.01 * constraint.tol:
        if exhausted or best.hopeless:
            return best, iterations
        floor, top = penalty_range(task.problem, task.y)
        best, more = method_of_multipliers(task, best, 1e-4 * top, floor)
        iterations += more
    return best, iterations


@jit("entry")
def solve_constrained(
    problem: Problem, y: Floats, constraint: Constraint, max_iter: int, stop: StopFlag
) -> Answer:
    """`problem` is the LASSO on A and y, with no intercept."""
    task = given = Task(problem, y, constraint, max_iter, stop)
    rescaled = False
    if constraint.kind != L1_BOUND and constraint.level == 0.0:
        design, target, rescaled = with_balanced_rows(problem.design, y)
        if rescaled:
            balanced = prepare(design, target, y[:0], plain_model())[0]
            task = Task(balanced, target, constraint, max_iter, stop)
    best, n_iter = _best_candidate(task)

    violation, smallest = best.violation, best.misfit if best.hopeless else math.nan
    if rescaled and best.hopeless:
        least_squares = solve_path(problem, np.zeros(1), y[:0], 0.0, max_iter, stop)
        smallest = math.sqrt(2.0 * y.size * least_squares.report[0, OBJECTIVE])
    elif rescaled and best.misfit > 0.0:
        residual = np.empty(y.size)
        find_residual(problem.design, y, best.coef, residual)
        violation = max(violation, scored(given, best.coef, 0.0, length(residual), 0.0).violation)
    feasible = violation <= (0.0 if constraint.level > 0.0 else constraint.tol)
    gap = max(best.objective - best.lower, 0.0) if feasible else math.inf
    converged = feasible and best.error <= constraint.tol
    return Answer(best.coef, best.objective, gap, n_iter, converged, violation, smallest)
