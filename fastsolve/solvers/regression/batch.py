"""Many LASSO problems of one shape. Those that share a tall X share its reduction too."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

import numpy as np

from fastsolve.arrays import Bools, Floats, Ints, StopFlag
from fastsolve.linalg.design import Design
from fastsolve.linalg.rounding import LARGEST_VALUE
from fastsolve.linalg.scatter import EPSILON, Scatter
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Path
from fastsolve.solvers.regression import choice
from fastsolve.solvers.regression.batch_data import Batch, check_batch
from fastsolve.solvers.regression.choice import BRIEF_ENTRIES, Method, is_brief
from fastsolve.solvers.regression.data import (
    Regression,
    design_of,
    require_result_memory,
    weighted_rows,
)
from fastsolve.solvers.regression.engine.batch import solve_batch
from fastsolve.solvers.regression.engine.solutions import METHODS, PASSES, Solutions
from fastsolve.solvers.regression.options import NOTHING, ThreadedOptions, shows_options
from fastsolve.solvers.regression.output import (
    GRAM_MATRIX,
    GRAM_MATRIX_REJECTED,
    as_path,
    coefficients,
    joined,
)
from fastsolve.solvers.regression.reduction import (
    SMALLEST_VARIANCE,
    SOLVER_SHARE,
    Responses,
    charge_rounding,
    holds_the_data,
    reduce_regression,
    reduce_responses,
)
from fastsolve.solvers.regression.tall import whole_scatter

Result = TypeVar("Result")

# The size of one thread's task; tuned on the benchmark workloads.
_ENTRIES_PER_TASK = 1 << 20
_MOST_PROBLEMS_PER_TASK = 512


def _take(rows: Floats, problems: Ints) -> Floats:
    """The rows for `problems`, which ascend. Consecutive ones need no copy."""
    if problems[-1] - problems[0] < problems.size:
        return rows[problems[0] : problems[-1] + 1]
    return rows[problems]


def _own_or_shared(rows: Floats, problems: Ints) -> Floats:
    return _take(rows, problems) if len(rows) > 1 else rows


def _in_tasks(
    solve: Callable[[Ints, StopFlag], Result], batch: Batch, problems: Ints, design_entries: int
) -> list[Result]:
    entries = batch.targets.shape[1] + design_entries
    step = max(1, min(_ENTRIES_PER_TASK // entries, _MOST_PROBLEMS_PER_TASK))
    tasks = [problems[first : first + step] for first in range(0, problems.size, step)]
    return parallel_map(solve, tasks, batch.workers, brief=entries <= BRIEF_ENTRIES)


def _solve_on_x(batch: Batch, shared: Design | None, problems: Ints) -> Solutions:
    """Solve `problems` on the `shared` design, or if there is none, each on its own."""
    stride = 0 if shared else batch.matrix[0].size

    def solve(task: Ints, stop: StopFlag) -> Solutions:
        found, valid = solve_batch(
            shared or design_of(np.ascontiguousarray(_take(batch.matrix, task))),
            stride,
            np.array(_take(batch.targets, task), order="C"),
            _own_or_shared(batch.weights, task),
            batch.model,
            batch.alphas[task],
            _own_or_shared(batch.inits, task),
            batch.tol,
            batch.max_iter,
            stop,
        )
        if not valid:
            batch.refuse_values()
        found.report[:, PASSES] += 1  # the pass that prepared each problem
        return found

    return joined(_in_tasks(solve, batch, problems, shared.values.size if shared else stride))


class _SharedReduction:
    """The reduction of a shared dense X, with what it takes to reduce each response."""

    def __init__(self, batch: Batch, summary: Scatter) -> None:
        n, p = batch.matrix.shape
        self.batch = batch
        self.weights = batch.weights[0] if batch.weights.size else np.full(n, 1.0 / n)
        columns = batch.matrix
        squares = summary.covariance.diagonal()
        if batch.model.fit_intercept:
            columns = columns - summary.origin[:p]
            columns -= summary.shift[:p]
        else:
            squares = squares + (summary.origin + summary.shift) ** 2
        self.columns = columns
        # BLAS may add the n terms of a product one after another.
        self.product_rounding = n * EPSILON
        rounding = summary.rounding + self.product_rounding * np.abs(squares)
        self.reduction = reduce_regression(summary._replace(rounding=rounding), batch.model)

    @np.errstate(all="ignore")
    def _responses(self, targets: Floats) -> Responses:
        means = np.zeros(len(targets))
        if self.batch.model.fit_intercept:
            # Centring about one of the rows first keeps the digits that a huge mean would take.
            origins = targets[:, self.weights.argmax()]
            targets = targets - origins[:, None]
            shifts = targets @ self.weights
            targets -= shifts[:, None]
            means = origins + shifts
        weighted = targets * self.weights
        cross = np.ascontiguousarray(weighted @ self.columns)
        squares = np.einsum("ij,ij->i", weighted, targets)
        in_range = (
            (squares > SMALLEST_VARIANCE)
            & (np.abs(means) + np.sqrt(squares) < LARGEST_VALUE)
            & np.isfinite(cross).all(axis=1)
        )
        # An infinite error sends the others back to X, where a bad value is named.
        cross[~in_range] = 0.0
        squares[~in_range] = 0.0
        rounding = np.where(in_range, self.product_rounding * squares, np.inf)
        reduced, errors = reduce_responses(self.reduction.root, cross, squares, rounding)
        return Responses(targets=reduced, means=means, errors=errors)

    def solve(self, task: Ints, stop: StopFlag) -> tuple[Solutions, Bools]:
        """The solutions, and which of them can be trusted."""
        batch = self.batch
        responses = self._responses(_take(batch.targets, task))
        alphas = batch.alphas[task]
        found, valid = solve_batch(
            self.reduction.design,
            0,
            responses.targets,
            NOTHING[None],
            self.reduction.model,
            alphas,
            _own_or_shared(batch.inits, task),
            SOLVER_SHARE * batch.tol,
            batch.max_iter,
            stop,
        )
        if stop[0] or not valid:
            found.starts[:] = 0
            return found, np.zeros(task.size, bool)
        found.report[:, METHODS] += GRAM_MATRIX
        found.report[:, PASSES] = 1  # the product of X with the response
        return found, charge_rounding(self.reduction.root, responses, alphas, batch.tol, found)


def _reduce(batch: Batch, design: Design) -> _SharedReduction | None:
    """None if the values of X are out of range."""
    no_response = np.zeros(design.n_rows)
    regression = Regression(batch.matrix, design, no_response, batch.weights[0], batch.model)
    [summary] = parallel_map(
        lambda _, stop: whole_scatter(regression, batch.workers, stop), [None], 1, is_brief(design)
    )
    if not holds_the_data(design, no_response, weighted_rows(regression), summary):
        return None
    return _SharedReduction(batch, summary)


def _solve(batch: Batch) -> tuple[Solutions, Ints]:
    """The solutions, and the row of them that answers each problem."""
    count = batch.alphas.size
    rows = np.arange(count)
    if batch.matrix.ndim == 3:
        return _solve_on_x(batch, None, rows), rows
    design = design_of(batch.matrix)
    method = choice.choose_method(design, is_quadratic=True, responses=count)
    shared = _reduce(batch, design) if method == Method.GRAM else None
    if shared is None:
        return _solve_on_x(batch, design, rows), rows

    tasks = _in_tasks(shared.solve, batch, rows, shared.reduction.design.values.size)
    parts = [found for found, _ in tasks]
    rejected = np.flatnonzero(~np.concatenate([trusted for _, trusted in tasks]))
    if rejected.size:
        again = _solve_on_x(batch, design, rejected)
        again.report[:, METHODS] += GRAM_MATRIX_REJECTED
        again.report[:, PASSES] += 1
        parts.append(again)
        rows[rejected] = count + np.arange(rejected.size)
    return joined(parts), rows


@shows_options
def lasso_batch(X: Any, Y: Any, alpha: Any, **options: Unpack[ThreadedOptions]) -> Path:
    """Solve B independent `lasso` problems, with no Python between them.

    `init` may also be (B, p), and with a stack `sample_weight` may be (B, n).

    Parameters
    ----------
    X, Y
        One design (n, p) with `Y` of shape (n, B), or a stack (B, n, p) with `Y` of shape (B, n).
        A stack may be a list of tables.
    alpha : float or (B,) array
    {options}

    Returns
    -------
    Path
        With a row for each problem.

    Examples
    --------
    >>> lasso_batch([[-1], [0], [1]], [[-1, -2], [0, 0], [1, 2]], 0.5).coefs.round(6).ravel()
    array([0.25, 1.25])
    """
    batch = check_batch("lasso_batch", X, Y, alpha, options)
    count = batch.alphas.size
    require_result_memory(batch.matrix, batch.model, count, f"this batch of {count:,}")
    with one_blas_thread():
        solutions, rows = _solve(batch)
    coefs = coefficients(solutions, batch.matrix.shape[-1])
    path = as_path(batch.alphas, coefs, solutions.report, rows, batch.column_names, classes=None)
    warn_unconverged("lasso_batch", int((~path.converged).sum()), count)
    return path
