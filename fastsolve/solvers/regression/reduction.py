"""The reduction of a tall least-squares problem to at most p + 1 rows.

With R and t from linalg/gram.py, the rows [R t; 0 s] pose the same regression as [X y], where s² is
the part of ‖y‖² that no combination of the columns explains. One R serves any number of responses.

Forming XᵀX squares the condition number, so each answer's gap is charged for that rounding. An
answer that cannot afford the charge is not trusted, and the caller finds it again from X itself.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Bools, Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import COLUMN_MAJOR, SPARSE, Design, copy_column, read_only
from fastsolve.linalg.gram import ROUNDING, gram_root, root_target
from fastsolve.linalg.rounding import CONSTANT, LARGEST_VALUE
from fastsolve.linalg.scatter import Scatter
from fastsolve.linalg.vectors import copy, inner
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import Model, prepare
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    INTERCEPT,
    OBJECTIVE,
    Solutions,
    no_solutions,
)

SOLVER_SHARE = 0.5  # of the tolerance; the rest is kept back for the charge
SMALLEST_VARIANCE = 1e-200  # below this, the squares behind a variance may have underflowed
_WELL_CONDITIONED = 1e-4  # the smallest pivot of R, for unit columns


class Root(NamedTuple):
    """R, and what is needed to judge an answer that was found on it."""

    columns: Floats  # Rᵀ
    order: Ints  # of the columns, in which R is triangular
    means: Floats  # that were taken out of X
    errors: Floats  # entry (i, j) of RᵀR is right to errors[i]·errors[j]; 0 for a zero column
    # The largest error and the weakest penalties, for unit columns. The error counts as 0 if R is
    # well conditioned, since no direction can then have been lost.
    worst_error: float
    weakest_l1: float
    weakest_l2: float


class Responses(NamedTuple):
    """Reduced responses, with a row or an entry for each."""

    targets: Floats
    means: Floats  # that were taken out
    errors: Floats  # as in `Root`, for the response as one more column


class Reduction(NamedTuple):
    """A small regression, with no intercept, that stands in for a tall one."""

    design: Design
    model: Model
    root: Root
    response: Responses


@jit("entry")
def holds_the_data(design: Design, y: Floats, rows: Ints, summary: Scatter) -> bool:
    """Whether nothing behind `summary` was NaN, overflowed or underflowed."""
    p = design.n_columns
    column = np.empty(design.n_rows)
    for j in range(p + 1):
        variance = summary.covariance[j, j]
        size = abs(summary.origin[j] + summary.shift[j]) + math.sqrt(abs(variance))
        if not size < LARGEST_VALUE:
            return False
        is_empty = j < p and design.layout == SPARSE and design.starts[j] == design.starts[j + 1]
        if variance >= SMALLEST_VARIANCE or is_empty:
            continue
        # Only a constant column may have so small a variance.
        if j < p:
            copy_column(design, j, column)
        else:
            copy(y, column)
        first = column[rows[0]]
        if first != 0.0 and first * first < SMALLEST_VARIANCE:
            return False
        for k in range(rows.size):
            if column[rows[k]] != first:
                return False
    return True


@jit("entry")
def reduce_responses(
    root: Root, cross: Floats, squares: Floats, rounding: Floats
) -> tuple[Floats, Floats]:
    """The reduced target of each response, and its error.

    A response is given by its row of `cross`, Xᵀy, and by yᵀy, which is right to `rounding`.
    """
    p, rank = root.columns.shape
    targets = np.zeros((squares.size, rank + 1))
    errors = np.empty(squares.size)
    for b in range(squares.size):
        target = targets[b]
        root_target(root.columns, root.order, cross[b], target)
        unexplained = squares[b] - inner(target, target)
        # A column that R leaves out as dependent took no part in finding the target.
        misfit = 0.0
        for k in range(rank, p):
            j = root.order[k]
            if root.errors[j] > 0.0:
                misfit = max(
                    misfit, abs(inner(root.columns[j], target) - cross[b, j]) / root.errors[j]
                )
        excess = max(-unexplained, 0.0)
        errors[b] = math.sqrt(rounding[b] + ROUNDING * abs(squares[b]) + excess) + misfit
        target[rank] = math.sqrt(max(unexplained, 0.0))
        for k in range(rank + 1):
            target[k] *= math.sqrt(rank + 1)  # the engine takes a mean over rows
    return targets, errors


@jit("allocating")
def _gram(summary: Scatter, centred: bool) -> tuple[Floats, Floats, Floats, Floats]:
    """XᵀX, the last row of the Gram matrix of [X y], the means removed, and X's deviations."""
    p = summary.shift.size - 1
    removed = np.zeros(p + 1)
    remaining = np.zeros(p + 1)
    deviations = np.zeros(p + 1)
    kept = np.zeros(p + 1)
    for j in range(p + 1):
        mean = summary.origin[j] + summary.shift[j]
        deviation = math.sqrt(max(summary.covariance[j, j], 0.0))
        if deviation > CONSTANT * abs(mean):
            deviations[j] = deviation
        if centred:
            removed[j] = mean
        else:
            remaining[j] = mean
        # Centring leaves only rounding error of a constant column, but y is fitted as it is.
        kept[j] = deviations[j] > 0.0 or not centred or j == p
    gram = np.empty((p, p))
    last_row = np.empty(p + 1)
    for i in range(p + 1):
        row = gram[i] if i < p else last_row
        for j in range(row.size):
            row[j] = kept[i] * kept[j] * (summary.covariance[i, j] + remaining[i] * remaining[j])
    return gram, last_row, removed, deviations


@jit("allocating")
def _design(columns: Floats) -> Design:
    """R with a row of zeros below it, scaled as the targets are."""
    p, rank = columns.shape
    n = rank + 1
    values = np.zeros(p * n)
    starts = np.empty(p + 1, np.int64)
    starts[p] = p * n
    for j in range(p):
        starts[j] = j * n
        for i in range(rank):
            values[j * n + i] = math.sqrt(n) * columns[j, i]
    no_rows = read_only(np.empty(0, np.uint32))
    return Design(np.int64(COLUMN_MAJOR), n, p, read_only(values), starts, no_rows)  # type: ignore[arg-type]


@jit("entry")
def reduce_regression(summary: Scatter, model: Model) -> Reduction:
    """Reduce the regression whose [X y] has the scatter `summary`."""
    gram, last_row, means, deviations = _gram(summary, model.fit_intercept)
    columns, order, pivot = gram_root(gram)
    p = len(gram)
    l1 = np.empty(p)
    l2 = np.empty(p)
    errors = np.zeros(p)
    worst_error = 0.0
    weakest_l1 = weakest_l2 = LARGEST_VALUE
    for j in range(p):
        # R has lost the standard deviations, so they move into the penalty.
        scale = deviations[j] if model.standardize and deviations[j] > 0.0 else 1.0
        l1[j] = model.l1_weight[min(j, model.l1_weight.size - 1)] * scale
        l2[j] = model.l2_weight[min(j, model.l2_weight.size - 1)] * scale * scale
        if gram[j, j] > 0.0 and l1[j] < math.inf:
            norm = math.sqrt(gram[j, j])
            errors[j] = math.sqrt(summary.rounding[j] + ROUNDING * gram[j, j])
            worst_error = max(worst_error, errors[j] / norm)
            weakest_l1 = min(weakest_l1, l1[j] / norm)
            weakest_l2 = min(weakest_l2, l2[j] / gram[j, j])
    if pivot > _WELL_CONDITIONED:
        worst_error = 0.0

    root = Root(columns, order, means[:p], errors, worst_error, weakest_l1, weakest_l2)
    cross = last_row.reshape((1, p + 1))
    targets, target_errors = reduce_responses(root, cross, last_row[p:], summary.rounding[p:])
    return Reduction(
        design=_design(columns),
        model=Model(l1, l2, fit_intercept=False, standardize=False, positive=model.positive),
        root=root,
        response=Responses(targets=targets, means=means[p:], errors=target_errors),
    )


@jit("entry")
def charge_rounding(
    root: Root, responses: Responses, alphas: Floats, tol: float, found: Solutions
) -> Bools:
    """Restate `found` for X itself, with its intercepts and gaps, and say which rows to trust.

    There is one response for each row of `found`, or one for all.
    """
    trusted = np.empty(alphas.size, np.bool_)
    for row in range(alphas.size):
        b = min(row, responses.means.size - 1)
        mean_score = 0.0
        error = responses.errors[b]
        for e in range(found.starts[row], found.starts[row + 1]):
            j = found.features[e]
            mean_score += found.values[e] * root.means[j]
            error += abs(found.values[e]) * root.errors[j]
        # The loss is off by half of error² at most, both here and at the optimum.
        charge = error * error
        report = found.report[row]
        allowed = tol * report[OBJECTIVE]
        report[INTERCEPT] = responses.means[b] - mean_score
        report[GAP] += charge
        report[CONVERGED] = report[GAP] <= allowed
        # Only the penalty keeps the optimum from lying far along a direction lost to rounding.
        held_by_l1 = root.worst_error * error <= tol * alphas[row] * root.weakest_l1
        held_by_l2 = root.worst_error * root.worst_error <= tol * alphas[row] * root.weakest_l2
        trusted[row] = charge <= (1.0 - SOLVER_SHARE) * allowed and (held_by_l1 or held_by_l2)
    return trusted


@jit("entry")
def solve_reduced(
    reduction: Reduction, alphas: Floats, init: Floats, tol: float, max_iter: int, stop: StopFlag
) -> tuple[Solutions, int]:
    """Solve for `alphas`, which descend, and count the leading solutions that can be trusted."""
    target = reduction.response.targets[0]
    problem, valid = prepare(reduction.design, target, target[:0], reduction.model)
    if not valid:
        return no_solutions(alphas.size), 0
    found = solve_path(problem, alphas, init, SOLVER_SHARE * tol, max_iter, stop)
    count = 0
    if not stop_requested(stop):
        trusted = charge_rounding(reduction.root, reduction.response, alphas, tol, found)
        while count < alphas.size and trusted[count]:
            count += 1
    return found, count
