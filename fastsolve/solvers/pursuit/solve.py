"""Solve a constrained form on a real matrix, and report on the user's own A and y."""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.linalg.balancing import with_balanced_rows
from fastsolve.linalg.design import Design
from fastsolve.linalg.vectors import blend, length
from fastsolve.solvers.pursuit.certificate import (
    L1_BOUND,
    RESIDUAL_BOUND,
    Candidate,
    Constraint,
    Task,
    assess,
    find_residual,
    proof_of_infeasibility,
    violation_of,
)
from fastsolve.solvers.pursuit.lasso import COUNTS, Effort, Problem, lasso_problem, solve_lasso
from fastsolve.solvers.pursuit.multipliers import method_of_multipliers
from fastsolve.solvers.pursuit.search import search_path

_MARGIN = 0.01  # a solution of Ax = y is improved unless it is within this share of `tol`


class Answer(NamedTuple):
    coef: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    violation: float  # of the constraint, relative to ‖y‖
    smallest_residual: float  # that any x has, if none meets the constraint; otherwise NaN
    methods: int  # from here on, the fields of COUNTS
    finisher: int
    passes: int
    sweeps: int
    factor_updates: int


@jit("allocating")
def _solve(task: Task) -> tuple[Candidate, int]:
    """Choose the methods, and return the best candidate and the iterations taken."""
    constraint = task.constraint
    y_length = length(task.y)
    zero = np.zeros(task.problem.design.n_columns)
    is_ball = constraint.kind == L1_BOUND
    zero_is_optimal = constraint.level == 0.0 if is_ball else constraint.level >= y_length
    if zero_is_optimal or y_length == 0.0:
        optimum = y_length * y_length if is_ball else 0.0
        exact = Candidate(
            zero, optimum, optimum, misfit=y_length, violation=0.0, error=0.0, none_feasible=False
        )
        return exact, 0

    best, n_iter, ran_out = search_path(task, assess(task, zero, y_length, 0.0))
    is_inexact_equality = constraint.level == 0.0 and best.error > _MARGIN * constraint.tol
    if is_inexact_equality and not ran_out and not best.none_feasible:
        best, more = method_of_multipliers(task, best)
        n_iter += more
    return best, n_iter


@jit("allocating")
def _with_data(task: Task, design: Design, y: Floats) -> Task:
    return Task(lasso_problem(design, y), y, task.constraint, task.effort)


@jit("allocating")
def _solve_balanced(given: Task, balanced: Task) -> tuple[Candidate, int]:
    """Solve on the balanced rows, until the point meets the equations in both sets of units."""
    best, n_iter = _solve(balanced)
    x = best.coef
    if best.none_feasible:
        # The error message gives the smallest residual in the user's units.
        least_squares = solve_lasso(given.problem, given.effort, np.zeros(1), x[:0], 0.0, x.size)
        return proof_of_infeasibility(x, least_squares.objective, given.y.size), n_iter

    tol = given.constraint.tol
    residual = np.empty(given.y.size)
    find_residual(given, x, residual)
    # A row that was long for one huge entry can still be far off. A tiny correction mends it.
    if best.error <= tol and violation_of(given, length(residual)) > _MARGIN * tol:
        find_residual(balanced, x, residual)
        correction, more = _solve(_with_data(balanced, balanced.problem.design, residual))
        n_iter += more
        if not correction.none_feasible:
            blend(1.0, x, 1.0, correction.coef, x)
        find_residual(given, x, residual)
    given_violation = violation_of(given, length(residual))

    find_residual(balanced, x, residual)
    best = assess(balanced, x, length(residual), best.lower)
    violation = max(best.violation, given_violation)
    both = Candidate(
        x, best.objective, best.lower, best.misfit, violation, best.error, none_feasible=False
    )
    return both, n_iter


@jit("entry")
def solve_constrained(
    problem: Problem, y: Floats, constraint: Constraint, max_iter: int, stop: StopFlag
) -> Answer:
    """`problem` is the LASSO on A and y, with no intercept."""
    task = Task(problem, y, constraint, Effort(max_iter, stop, np.zeros(1, COUNTS)))
    # The units of a row mean nothing in Ax = y, but otherwise its length is its weight.
    rescaled = False
    if constraint.kind == RESIDUAL_BOUND and constraint.level == 0.0 and length(y) > 0.0:
        design, target, rescaled = with_balanced_rows(problem.design, y)
        if rescaled:
            best, n_iter = _solve_balanced(task, _with_data(task, design, target))
    if not rescaled:
        best, n_iter = _solve(task)

    feasible = best.violation <= (0.0 if constraint.level > 0.0 else constraint.tol)
    counts = task.effort.counts[0]
    return Answer(
        coef=best.coef,
        objective=best.objective,
        gap=max(best.objective - best.lower, 0.0) if feasible else math.inf,
        n_iter=n_iter,
        converged=feasible and best.error <= constraint.tol,
        violation=best.violation,
        smallest_residual=best.misfit if best.none_feasible else math.nan,
        methods=counts["methods"],
        finisher=counts["finisher"],
        passes=counts["passes"],
        sweeps=counts["sweeps"],
        factor_updates=counts["factor_updates"],
    )
