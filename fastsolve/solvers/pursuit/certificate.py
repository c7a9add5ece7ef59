"""Lower bounds for the constrained forms. By weak duality, these hold for any vector θ:

    ‖x‖₁ ≥ (θᵀy − sigma·‖θ‖)/‖Aᵀθ‖∞              where ‖y − Ax‖ ≤ sigma
    ‖y − Ax‖² ≥ 2θᵀy − ‖θ‖² − 2·radius·‖Aᵀθ‖∞     where ‖x‖₁ ≤ radius

The best θ is the optimal residual. A residual that is computed afresh has the rounding error of y,
which may swamp it. The LASSO engine's own certificate then gives the bound, since its residual is
carried along and keeps its digits.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.balancing import count_above, row_lengths
from fastsolve.linalg.linear import adjoint, forward
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, TINY
from fastsolve.linalg.vectors import blend, inner, length, magnitudes
from fastsolve.solvers.pursuit.lasso import (
    Effort,
    Problem,
    column_length,
    count_nonzero_columns,
    largest_correlation,
    solve_lasso,
)

RESIDUAL_BOUND = 0  # minimise ‖x‖₁ subject to ‖y − Ax‖ ≤ level
L1_BOUND = 1  # minimise ‖y − Ax‖² subject to ‖x‖₁ ≤ level

EXACT = 1e-10  # a relative gap or a cosine this small counts as an exact finish
_PRODUCT_ROUNDING = 8 * 2.0**-52  # of a dot product, relative to the lengths of its vectors
_SAME_COSINE = 1e-13  # rows that are multiples of each other differ by no more than this
_LOPSIDED = 1e7  # rows this much longer than the rest make every column look orthogonal
_MOST_CANCELLATION = 100.0  # rounding is forgiven for terms of up to this many times ‖y‖


class Constraint(NamedTuple):
    kind: int  # RESIDUAL_BOUND or L1_BOUND
    level: float  # sigma, or the radius
    tol: float


class Task(NamedTuple):
    """A constrained problem, and the terms on which to solve it."""

    problem: Problem  # the LASSO on A and y
    y: Floats
    constraint: Constraint
    effort: Effort


class Candidate(NamedTuple):
    """A point, and what is known about it."""

    coef: Floats
    objective: float
    lower: float  # no feasible point has a lower objective
    misfit: float  # ‖y − Ax‖
    violation: float  # of the constraint, relative to ‖y‖
    error: float  # the tolerance that it meets, in optimality and in feasibility
    none_feasible: bool  # no x meets the constraint, and `misfit` is the least that any has


@jit("step")
def find_residual(task: Task, x: Floats, out: Floats) -> None:
    """out = y − Ax."""
    task.effort.counts[0]["passes"] += 1
    forward(task.problem.design, x, 1, out)
    blend(1.0, task.y, -1.0, out, out)


@jit("step")
def find_correlations(task: Task, theta: Floats, out: Floats) -> None:
    """out = Aᵀθ."""
    task.effort.counts[0]["passes"] += 1
    adjoint(task.problem.design, theta, 1, out)


@jit("step")
def _size_of_terms(task: Task, x: Floats) -> float:
    """The total length of the terms in y − Ax, to which its rounding error is proportional."""
    size = length(task.y)
    for j in range(x.size):
        if x[j] != 0.0:
            size += abs(x[j]) * column_length(task.problem, j)
    return size


@jit("step")
def _l1_bound(task: Task, x: Floats, theta: Floats, correlations: Floats) -> float:
    """The bound on ‖x‖₁ that `theta` gives, where `correlations` is Aᵀθ."""
    noise = _PRODUCT_ROUNDING * length(theta)
    dual_norm = largest_correlation(task.problem, correlations, noise)
    dual_value = inner(theta, task.y) - task.constraint.level * length(theta)
    dual_value -= noise * _size_of_terms(task, x)
    return max(dual_value / dual_norm, 0.0) if dual_norm > 0.0 else 0.0


@jit("step")
def violation_of(task: Task, misfit: float) -> float:
    """By how much `misfit` exceeds sigma, or else rounding error, relative to ‖y‖."""
    y_length = length(task.y)
    allowed = max(task.constraint.level, RESIDUAL_ROUNDING * y_length)
    return max(misfit - allowed, 0.0) / y_length


@jit("allocating")
def assess(task: Task, x: Floats, misfit: float, lower: float) -> Candidate:
    """Judge a point whose misfit is known, against a lower bound on the optimum."""
    if task.constraint.kind == L1_BOUND:
        objective = misfit * misfit
        lower = max(lower, 0.0)
        violation = 0.0
        terms = min(_size_of_terms(task, x), _MOST_CANCELLATION * length(task.y))
        rounding = RESIDUAL_ROUNDING * terms
        error = max(objective - lower - rounding * (misfit + rounding), 0.0) / (objective + TINY)
    else:
        objective = magnitudes(x)[0]
        violation = violation_of(task, misfit)
        infeasibility = violation
        if task.constraint.level > 0.0 and violation > 0.0:
            infeasibility += 1.0  # Only an equality has a tolerance.
        # A point well below the bound owes that to its misfit, and is no nearer to the optimum.
        error = max(abs(objective - lower) / (objective + TINY), infeasibility)
    return Candidate(x, objective, lower, misfit, violation, error, none_feasible=False)


@jit("allocating")
def proof_of_infeasibility(x: Floats, least_squares_loss: float, n: int) -> Candidate:
    """The verdict that no x meets the constraint, given the least ‖y − Ax‖²/2n."""
    return Candidate(
        coef=x,
        objective=0.0,
        lower=0.0,
        misfit=math.sqrt(2.0 * n * least_squares_loss),
        violation=1.0,
        error=math.inf,
        none_feasible=True,
    )


@jit("step")
def _longest_column(problem: Problem) -> float:
    longest = 0.0
    for j in range(problem.design.n_columns):
        longest = max(longest, column_length(problem, j))
    return longest


@jit("allocating")
def _has_lopsided_rows(problem: Problem) -> bool:
    """Whether rows that are too few to tell the columns apart are far longer than the rest.

    A row that repeats another, or is a multiple of it, does not count. Such rows have the same
    cosine with an arbitrary vector.
    """
    lengths = row_lengths(problem.design)
    shortest = magnitudes(lengths)[1] / _LOPSIDED
    if count_above(lengths, shortest) == count_above(lengths, 0.0):
        return False
    arbitrary = np.empty(problem.design.n_columns)
    for j in range(arbitrary.size):
        arbitrary[j] = math.sin(1.0 + j * j)
    products = np.empty(lengths.size)
    forward(problem.design, arbitrary, 1, products)
    cosines = np.empty(min(count_above(lengths, 0.0), count_nonzero_columns(problem)))
    distinct = 0
    for i in range(lengths.size):
        if lengths[i] > shortest and distinct < cosines.size:
            cosines[distinct] = abs(products[i]) / lengths[i]
            same = 0
            while abs(cosines[same] - cosines[distinct]) > _SAME_COSINE:
                same += 1
            distinct += same == distinct
    return distinct < cosines.size


@jit("allocating")
def _with_lasso_bound(task: Task, found: Candidate, alpha: float) -> Candidate:
    """Use that ‖y − Ax‖²/2n + alpha·‖x‖₁ is nowhere below the LASSO's certified optimum."""
    problem = task.problem
    n = task.y.size
    level = task.constraint.level
    # At a negligible penalty, the engine accepts a residual whose cosine with every column is tiny.
    # One long row makes all those cosines tiny, however badly the other rows are fitted.
    rests_on_cosines = n * alpha < EXACT * _longest_column(problem) * found.misfit
    if rests_on_cosines and _has_lopsided_rows(problem):
        return found

    lasso = solve_lasso(problem, task.effort, np.full(1, alpha), found.coef, 0.0, found.coef.size)
    bound = 2.0 * n * lasso.lower  # on ‖y − Ax‖² + 2n·alpha·‖x‖₁
    lower = found.lower
    if task.constraint.kind == L1_BOUND:
        lower = max(lower, bound - 2.0 * n * alpha * level)
    elif alpha > 0.0:
        lower = max(lower, (bound - level * level) / (2.0 * n * alpha))
    else:
        allowed = level if level > 0.0 else task.constraint.tol * length(task.y)
        if bound > allowed * allowed and found.violation > 0.0:
            return proof_of_infeasibility(found.coef, lasso.objective, n)
    return assess(task, found.coef, found.misfit, lower)


@jit("allocating")
def certify(task: Task, x: Floats, alpha: float, dual: Floats) -> Candidate:
    """Judge `x`, which is thought to solve the LASSO at `alpha`.

    Its residual is one choice of θ. `dual` is another, for use where the residual vanishes.
    """
    constraint = task.constraint
    residual = np.empty(task.y.size)
    correlations = np.empty(x.size)
    find_residual(task, x, residual)
    find_correlations(task, residual, correlations)
    misfit = length(residual)
    dual_norm = magnitudes(correlations)[1]
    noise = RESIDUAL_ROUNDING * length(task.y)
    is_orthogonal = largest_correlation(task.problem, correlations, noise + EXACT * misfit) == 0.0

    lower = 0.0
    if constraint.kind == L1_BOUND:
        lower = misfit * misfit - 2.0 * (constraint.level * dual_norm - inner(correlations, x))
    else:
        if constraint.level > 0.0 and not is_orthogonal:
            lower = _l1_bound(task, x, residual, correlations)
        find_correlations(task, dual, correlations)
        lower = max(_l1_bound(task, x, dual, correlations), lower)
    found = assess(task, x, misfit, lower)
    if found.error <= constraint.tol:
        return found

    if alpha > 0.0:
        # The residual's rounding may account for the gap. This is how the bound moves with ‖Aᵀθ‖∞.
        is_ball = constraint.kind == L1_BOUND
        sensitivity = 2.0 * constraint.level if is_ball else found.objective / dual_norm
        rounding = RESIDUAL_ROUNDING * _size_of_terms(task, x) * _longest_column(task.problem)
        ask_engine = found.objective - lower < sensitivity * rounding
    else:
        ask_engine = is_orthogonal and misfit > noise  # This looks like a least-squares fit.
    return _with_lasso_bound(task, found, alpha) if ask_engine else found
