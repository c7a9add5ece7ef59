"""A family's loss, evaluated over the rows of a problem."""

import math
from typing import Any, NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, splat, store, total, where_positive
from fastsolve.linalg.vectors import zeros
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.newton.row_loss import gap_term, loss_terms, nearest_dual

# A dual point counts as feasible if it lies outside by less than this share of its length.
_DUAL_ROUNDING = 1e-13


class Rows(NamedTuple):
    """Vectors over the rows of A, padded to whole lanes with rows of no weight."""

    y: Floats
    weight: Floats  # these sum to one
    score: Floats  # η
    negative_gradient: Floats  # of each row's loss, where it was last evaluated
    curvature: Floats  # the same
    direction: Floats  # the change of the scores along a step
    dual: Floats  # θ


@jit("entry")
def rows_of(problem: Problem, y: Floats) -> Rows:
    """With all scores at zero. `y` has a value for each row of X."""
    roots = problem.root_weights
    vectors = zeros(7 * roots.size).reshape((7, roots.size))
    rows = Rows(
        y=vectors[0],
        weight=vectors[1],
        score=vectors[2],
        negative_gradient=vectors[3],
        curvature=vectors[4],
        direction=vectors[5],
        dual=vectors[6],
    )
    # A row of no weight borrows a valid y, so that its loss is finite.
    counted = 0
    while roots[counted] == 0.0:
        counted += 1
    for i in range(roots.size):
        rows.y[i] = y[problem.rows[i if roots[i] > 0.0 else counted]]
        rows.weight[i] = roots[i] * roots[i]
    return rows


@jit("step")
def set_scores(rows: Rows, roots: Floats, intercept: float, fitted: Floats, sign: float) -> None:
    """`sign` times `fitted` is Aβ, whose rows carry the root weights `roots`."""
    for i in range(0, rows.y.size, LANES):
        root = load(roots, i)
        score = intercept + sign * load(fitted, i) / root
        store(rows.score, i, where_positive(root, score, splat(0.0)))


@jit("step")
def evaluate(loss: Any, rows: Rows, length: float) -> tuple[float, float]:
    """The mean loss at `length` along the direction, and the dual point's gap term there.

    It also sets the gradient and the curvature. The gap term is inf if θ is not feasible.
    """
    losses = gap_terms = splat(0.0)
    squared_excess = squared_dual = splat(0.0)
    for i in range(0, rows.y.size, LANES):
        y = load(rows.y, i)
        score = load(rows.score, i) + length * load(rows.direction, i)
        terms = loss_terms(loss, y, score)
        store(rows.negative_gradient, i, terms[1])
        store(rows.curvature, i, terms[2])

        weight = load(rows.weight, i)
        dual = load(rows.dual, i)
        feasible = nearest_dual(loss, y, dual)
        losses += weight * terms[0]
        gap_terms += weight * gap_term(loss, y, score, terms, feasible)
        squared_excess += weight * (dual - feasible) * (dual - feasible)
        squared_dual += weight * dual * dual
    if total(squared_excess) <= _DUAL_ROUNDING**2 * total(squared_dual):
        return total(losses), total(gap_terms)
    return total(losses), math.inf
