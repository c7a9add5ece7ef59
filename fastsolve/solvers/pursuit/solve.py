"""Solve a constrained form on a matrix, and report on the user's own A and y."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.linalg.balancing import with_balanced_rows
from fastsolve.linalg.design import Design
from fastsolve.linalg.vectors import blend, length
from fastsolve.solvers.pursuit.certificate import (
    L1_BOUND,
    Candidate,
    Constraint,
    Task,
    find_residual,
    scored,
)
from fastsolve.solvers.pursuit.multipliers import method_of_multipliers
from fastsolve.solvers.pursuit.search import penalty_range, search_path
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import Problem, plain_model, prepare
from fastsolve.solvers.regression.engine.solutions import OBJECTIVE


class Answer(NamedTuple):
    coef: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    violation: float  # of the constraint, relative to ‖y‖
    smallest_residual: float  # that any x has, if none meets the constraint; otherwise NaN
    counts: Ints  # as in `Task`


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


@jit("allocating")
def _on_target(task: Task, design: Design, y: Floats) -> Task:
    problem = prepare(design, y, y[:0], plain_model())[0]
    return Task(problem, y, task.constraint, task.max_iter, task.stop, task.counts)


@jit("allocating")
def _violation(task: Task, x: Floats, residual: Floats) -> float:
    find_residual(task.problem.design, task.y, x, residual)
    return scored(task, x, 0.0, length(residual), 0.0).violation


@jit("allocating")
def _solve_balanced(given: Task, balanced: Task) -> tuple[Candidate, int]:
    """Solve on the balanced rows, until the point meets the equations in both sets of units."""
    best, n_iter = _best_candidate(balanced)
    if best.hopeless:
        none = given.y[:0]
        fit = solve_path(given.problem, np.zeros(1), none, 0.0, given.max_iter, given.stop)
        smallest = math.sqrt(2.0 * given.y.size * fit.report[0, OBJECTIVE])
        return Candidate(best.coef, 0.0, 0.0, 0.0, smallest, 1.0, math.inf, True), n_iter

    x, tol, residual = best.coef, given.constraint.tol, np.empty(given.y.size)
    # A row that was long for one huge entry can still be far off. A tiny correction mends it.
    if best.error <= tol and _violation(given, x, residual) > 0.01 * tol:
        find_residual(balanced.problem.design, balanced.y, x, residual)
        correction, more = _best_candidate(_on_target(balanced, balanced.problem.design, residual))
        n_iter += more
        if not correction.hopeless:
            blend(1.0, x, 1.0, correction.coef, x)
    find_residual(balanced.problem.design, balanced.y, x, residual)
    best = scored(balanced, x, 0.0, length(residual), best.lower)
    violation = max(best.violation, _violation(given, x, residual))
    return Candidate(
        x, 0.0, best.objective, best.lower, length(residual), violation, best.error, False
    ), n_iter


@jit("entry")
def solve_constrained(
    problem: Problem, y: Floats, constraint: Constraint, max_iter: int, stop: StopFlag
) -> Answer:
    """`problem` is the LASSO on A and y, with no intercept."""
    task = Task(problem, y, constraint, max_iter, stop, np.zeros(2, np.int64))
    design, target, rescaled = problem.design, y, False
    if constraint.kind != L1_BOUND and constraint.level == 0.0 and length(y) > 0.0:
        design, target, rescaled = with_balanced_rows(problem.design, y)
    if rescaled:
        best, n_iter = _solve_balanced(task, _on_target(task, design, target))
    else:
        best, n_iter = _best_candidate(task)
    feasible = best.violation <= (0.0 if constraint.level > 0.0 else constraint.tol)
    gap = max(best.objective - best.lower, 0.0) if feasible else math.inf
    converged = feasible and best.error <= constraint.tol
    smallest = best.misfit if best.hopeless else math.nan
    return Answer(
        best.coef, best.objective, gap, n_iter, converged, best.violation, smallest, task.counts
    )
