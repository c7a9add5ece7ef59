"""Lower bounds for the constrained forms, which hold for any vector θ.

    ‖x‖₁ ≥ (θᵀy − sigma·‖θ‖)/‖Aᵀθ‖∞              where ‖y − Ax‖ ≤ sigma
    ‖y − Ax‖² ≥ 2θᵀy − ‖θ‖² − 2·radius·‖Aᵀθ‖∞     where ‖x‖₁ ≤ radius

The best θ is the optimal residual. A residual that is computed afresh has the rounding error of y,
which may swamp it. The engine's own certificate then gives the bound, since its residual is
carried along and keeps its digits.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, load_first, splat, where_positive
from fastsolve.linalg.balancing import count_above, row_lengths
from fastsolve.linalg.design import Design
from fastsolve.linalg.linear import adjoint, forward
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING
from fastsolve.linalg.vectors import blend, inner, length, magnitudes
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, Problem
from fastsolve.solvers.regression.engine.solutions import GAP, OBJECTIVE

RESIDUAL_BOUND, L1_BOUND = range(2)
SIMPLEX_PIVOTS, MULTIPLIER_ROUNDS = range(2)

EXACT = 1e-10  # a relative gap or a cosine this small counts as an exact finish
_PRODUCT_ROUNDING = 8 * 2.0**-52  # of a dot product, relative to the lengths of its vectors
_LOPSIDED = 1e7  # rows this much longer than the rest make every column look orthogonal


class Constraint(NamedTuple):
    kind: int
    level: float  # sigma, or the radius
    tol: float


class Task(NamedTuple):
    """A constrained problem, and the terms on which to solve it."""

    problem: Problem  # the LASSO on A and y, with no intercept
    y: Floats
    constraint: Constraint
    max_iter: int
    stop: StopFlag
    counts: Ints  # of SIMPLEX_PIVOTS and MULTIPLIER_ROUNDS so far


class Candidate(NamedTuple):
    """A point, and what is known about it."""

    coef: Floats
    alpha: float  # the penalty whose LASSO it is thought to solve
    objective: float
    lower: float  # no feasible point has a lower objective
    misfit: float  # ‖y − Ax‖
    violation: float  # of the constraint, relative to ‖y‖
    error: float  # the tolerance that it meets, in optimality and in feasibility
    hopeless: bool  # it breaks the constraint, and so does every x


@jit("step")
def find_residual(design: Design, y: Floats, x: Floats, out: Floats) -> None:
    forward(design, x, 1, out)
    blend(1.0, y, -1.0, out, out)


@jit("inline")
def column_length(problem: Problem, j: int) -> float:
    inverse = problem.table[INVERSE_NORM, j]
    return math.sqrt(problem.design.n_rows) / inverse if inverse > 0.0 else 0.0


@jit("step")
def _largest_force(problem: Problem, gradient: Floats, noise: float) -> float:
    """The greatest |gradient|, less what an error of length `noise` in θ could add to it."""
    top, scale = splat(0.0), noise * math.sqrt(problem.design.n_rows)
    for j in range(0, gradient.size, LANES):
        force = abs(load_first(gradient, j, gradient.size - j))
        inverse = load(problem.table[INVERSE_NORM], j)
        top = where_positive(inverse, max(top, force - scale / inverse), top)
    return float(largest(top))


@jit("step")
def _extent(task: Task, x: Floats) -> float:
    """The total length of the terms in y − Ax, to which its rounding error is proportional."""
    extent = length(task.y)
    for j in range(x.size):
        if x[j] != 0.0:
            extent += abs(x[j]) * column_length(task.problem, j)
    return extent


@jit("step")
def _norm_bound(task: Task, x: Floats, theta: Floats, gradient: Floats) -> float:
    """The bound on ‖x‖₁ that `theta` gives. `gradient` is scratch space."""
    adjoint(task.problem.design, theta, 1, gradient)
    noise = _PRODUCT_ROUNDING * length(theta)
    force = _largest_force(task.problem, gradient, noise)
    reward = inner(theta, task.y) - task.constraint.level * length(theta) - noise * _extent(task, x)
    return max(reward / force, 0.0) if force > 0.0 else 0.0


@jit("allocating")
def scored(task: Task, x: Floats, alpha: float, misfit: float, lower: float) -> Candidate:
    level, scale = task.constraint.level, length(task.y)
    if task.constraint.kind == L1_BOUND:
        objective, lower = misfit * misfit, max(lower, 0.0)
        rounding = RESIDUAL_ROUNDING * min(_extent(task, x), 100.0 * scale)
        error = max(objective - lower - rounding * (misfit + rounding), 0.0) / (objective + 1e-300)
        return Candidate(x, alpha, objective, lower, misfit, 0.0, error, False)
    size = magnitudes(x)[0]
    violation = max(misfit - max(level, RESIDUAL_ROUNDING * scale), 0.0) / scale
    # Only an equality has a tolerance.
    infeasibility = 1.0 + violation if level > 0.0 and violation > 0.0 else violation
    # A point well below the bound owes that to its misfit, and is no nearer to the optimum.
    error = max(abs(size - lower) / (size + 1e-300), infeasibility)
    return Candidate(x, alpha, size, lower, misfit, violation, error, False)


@jit("allocating")
def _cosines_tell(problem: Problem) -> bool:
    """Whether the longest rows are enough to tell the columns apart."""
    lengths = row_lengths(problem.design)
    rank_bound = min(count_above(lengths, 0.0), count_above(problem.table[INVERSE_NORM], 0.0))
    return count_above(lengths, magnitudes(lengths)[1] / _LOPSIDED) >= rank_bound


@jit("allocating")
def _with_engines_bound(task: Task, found: Candidate, longest: float) -> Candidate:
    """Use that ‖y − Ax‖²/2n + alpha·‖x‖₁ is nowhere below the LASSO's certified optimum."""
    n, alpha, level = task.y.size, found.alpha, task.constraint.level
    # Where the penalty is next to nothing, the engine's certificate rests on cosines.
    if n * alpha < EXACT * longest * found.misfit and not _cosines_tell(task.problem):
        return found
    solved = solve_path(task.problem, np.full(1, alpha), found.coef, 0.0, task.max_iter, task.stop)
    floor = 2.0 * n * (solved.report[0, OBJECTIVE] - solved.report[0, GAP])
    lower = found.lower
    if task.constraint.kind == L1_BOUND:
        lower = max(lower, floor - 2.0 * n * alpha * level)
    elif alpha > 0.0:
        lower = max(lower, (floor - level * level) / (2.0 * n * alpha))
    elif floor > (level or task.constraint.tol * length(task.y)) ** 2 and found.violation > 0.0:
        smallest = math.sqrt(2.0 * n * solved.report[0, OBJECTIVE])
        return Candidate(found.coef, 0.0, found.objective, lower, smallest, 1.0, math.inf, True)
    return scored(task, found.coef, alpha, found.misfit, lower)


@jit("allocating")
def certify(task: Task, x: Floats, alpha: float, slope: Floats) -> Candidate:
    """Judge `x` by its residual, and by `slope`, the rate at which that grows with the penalty."""
    problem, constraint = task.problem, task.constraint
    residual, gradient = np.empty(task.y.size), np.empty(x.size)
    find_residual(problem.design, task.y, x, residual)
    adjoint(problem.design, residual, 1, gradient)
    misfit, force = length(residual), magnitudes(gradient)[1]
    noise = RESIDUAL_ROUNDING * length(task.y)
    least_squares = _largest_force(problem, gradient, noise + EXACT * misfit) == 0.0
    if constraint.kind == L1_BOUND:
        lower = misfit * misfit - 2.0 * (constraint.level * force - inner(gradient, x))
    else:
        lower = _norm_bound(task, x, slope, gradient)
        if constraint.level > 0.0 and not least_squares:
            lower = max(lower, _norm_bound(task, x, residual, gradient))
    found = scored(task, x, alpha, misfit, lower)
    if found.error <= constraint.tol:
        return found

    longest = 0.0
    for j in range(x.size):
        longest = max(longest, column_length(problem, j))
    # How much of the gap the rounding of the residual could account for.
    sensitivity = 2.0 * constraint.level if constraint.kind == L1_BOUND else found.objective / force
    rounding = RESIDUAL_ROUNDING * _extent(task, x)
    blurred = alpha > 0.0 and found.objective - lower < sensitivity * rounding * longest
    unreachable = alpha == 0.0 and least_squares and misfit > noise
    if blurred or unreachable:
        return _with_engines_bound(task, found, longest)
    return found
