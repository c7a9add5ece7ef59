"""Many LASSO problems of one shape."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.inputs.checks import Matrix
from fastsolve.inputs.tables import Names
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Path
from fastsolve.solvers.grids import penalty_values
from fastsolve.solvers.regression.data import (
    BRIEF,
    NOTHING,
    Regression,
    as_path,
    check_effort,
    check_model,
    check_weights,
    coefficients,
    design_of,
    joined,
    refuse_values,
    require_result_memory,
    unit_sum,
)
from fastsolve.solvers.regression.engine.batch import solve_batch
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, MEAN, Model
from fastsolve.solvers.regression.engine.solutions import INTERCEPT, Solutions
from fastsolve.solvers.regression.tall import restated

_ENTRIES_PER_TASK = 1 << 20


class _Projection:
    """A shared tall design, reduced by QR to p + 1 rows; the last holds what X cannot explain."""

    def __init__(self, matrix: Floats, weights: Floats, model: Model, names: Names) -> None:
        n, p = matrix.shape
        standard = Model(np.ones(1), np.zeros(1), True, False, False)
        problem = Regression(
            matrix, design_of(matrix), np.zeros(n), weights, standard, names
        ).prepared()
        mean, inverse = problem.table[MEAN, :p], problem.table[INVERSE_NORM, :p]
        self.model = restated(model, 1.0 / np.where(inverse > 0, inverse, np.inf))
        self.weights = weights if weights.size else np.full(n, 1.0 / n)
        self.centred, self.mean = model.fit_intercept, mean * model.fit_intercept
        scaled = np.subtract(matrix, self.mean, order="F")
        if self.centred:
            scaled -= self.weights @ scaled  # what rounding left of a huge mean
            scaled[:, inverse == 0] = 0.0
        scaled *= np.sqrt(self.weights)[:, None]
        self.basis, upper = scipy.linalg.qr(scaled, True, mode="economic", check_finite=False)
        self.matrix = np.sqrt(p + 1) * np.vstack([upper, np.zeros(p)])

    def project(self, targets: Floats) -> tuple[Floats, Floats]:
        """The targets of the reduced problems, and the means taken out of them."""
        with np.errstate(all="ignore"):  # the kernel refuses what is not finite
            means = targets[:, self.weights.argmax()] * self.centred
            rest = targets - means[:, None]
            if self.centred:
                shifts = rest @ self.weights
                rest -= shifts[:, None]
                means += shifts
            rest *= np.sqrt(self.weights)
            inside = rest @ self.basis
            rest -= inside @ self.basis.T
            outside = np.sqrt(np.einsum("ij,ij->i", rest, rest))
            return np.sqrt(len(self.matrix)) * np.column_stack([inside, outside]), means


def _check_data(X: Any, Y: Any, sample_weight: Any) -> tuple[Matrix, Floats]:
    """Return the design or the stack of them, and the targets with a row for each problem."""
    matrix = tables.values(X, "X", implied=0.0)
    matrix = matrix if sparse.issparse(matrix) else checks.real_array(matrix, "X")
    stacked = matrix.ndim == 3 and matrix.size > 0
    if stacked:
        tables.require_same_rows_in_stack(X, Y, sample_weight)
        Y = tables.member_values(Y, "Y")  # each problem has its own rows
    else:
        tables.require_same_rows(Y, "Y", X, "X")
        tables.require_rows_of_data(sample_weight, "sample_weight", X, Y, y_name="Y")
    targets = checks.real_array(Y, "Y")
    given = targets.shape
    if labels := tables.column_names(Y):
        checks.require_finite(targets, "Y", labels)
    if stacked:
        expected, fits = str(matrix.shape[:2]), targets.shape == matrix.shape[:2]
    else:
        matrix = checks.matrix(matrix, "X")
        expected = f"({matrix.shape[0]}, B), a column for each problem"
        fits, targets = targets.ndim == 2 and len(targets) == matrix.shape[0], targets.T
    if not (fits and targets.size):
        raise ValueError(
            f"Y must have shape {expected}, for X of shape {matrix.shape}, but has {given}"
        )
    return matrix, targets


def _rows(value: Any, name: str, count: int, length: int) -> Floats:
    """One row for all the problems, or a row for each."""
    array = checks.real_array(value, name)
    if array.shape not in ((length,), (count, length)):
        raise ValueError(
            f"{name} must have shape ({length},) or ({count}, {length}), not {array.shape}"
        )
    checks.require_finite(array, name)
    return np.array(array, ndmin=2, order="C")


def _check_inits(init: Any, count: int, p: int, names: Names, problems: Names) -> Floats:
    """One start for all the problems, or a table with X's columns and a row for each."""
    if tables.column_names(init) is None:
        return _rows(tables.by_column(init, "init", names), "init", count, p)
    return _rows(
        tables.by_row_and_column(init, "init", problems, "Y", names, "X"), "init", count, p
    )


def lasso_batch(
    X: Any,
    Y: Any,
    alpha: Any,
    *,
    workers: int | None = None,
    l1_ratio: float = 1.0,
    penalty_weight: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Path:
    """Solve B independent `lasso` problems, with no Python between them.

    Parameters
    ----------
    X, Y
        One design (n, p) with `Y` of shape (n, B), or a stack (B, n, p) with `Y` of shape (B, n).
        A stack may be a list of tables.
    alpha : float or (B,) array
    workers : int, optional
        Threads; by default one for each core that may be used. It never changes the result.
    sample_weight : (n,) array, or (B, n) with a stack
    init : (p,) or (B, p) array

    The other parameters are those of `lasso`.

    Returns
    -------
    Path
        With a row for each problem.

    Examples
    --------
    >>> lasso_batch([[-1], [0], [1]], [[-1, -2], [0, 0], [1, 2]], 0.5).coefs.round(6).ravel()
    array([0.25, 1.25])
    """
    matrix, targets = _check_data(X, Y, sample_weight)
    (n, p), count, stacked = matrix.shape[-2:], len(targets), matrix.ndim == 3
    names = tables.column_names(X)
    problems = tables.row_labels(Y) if stacked else tables.column_names(Y)
    model = check_model(p, names, l1_ratio, penalty_weight, fit_intercept, standardize, positive)
    effort, threads = check_effort(p, names, None, tol, max_iter), checks.worker_count(workers)
    inits = NOTHING[None] if init is None else _check_inits(init, count, p, names, problems)
    alpha = tables.by_column(alpha, "alpha", problems, "Y")
    if stacked and sample_weight is not None:
        sample_weight = tables.member_values(sample_weight, "sample_weight")
        weights = unit_sum(_rows(sample_weight, "sample_weight", count, n))
    else:
        weights = check_weights(sample_weight, n)[None]
    if np.ndim(alpha) == 0:
        alphas = np.full(count, checks.number(alpha, "alpha"))
    else:
        alphas = checks.vector(penalty_values(alpha, "alpha"), "alpha", count, "problem")
    require_result_memory(matrix, model, count, f"this batch of {count:,}")

    def solve(part: slice, stop: StopFlag) -> Solutions:
        own_targets = targets[part]
        if projection:
            own_targets, means = projection.project(own_targets)
        solutions, valid = solve_batch(
            shared or design_of(np.ascontiguousarray(matrix[part])),
            n * p * stacked,
            np.array(own_targets, order="C"),
            weights[part] if len(weights) > 1 else weights,
            model,
            alphas[part],
            inits[part] if len(inits) > 1 else inits,
            effort.tol,
            effort.max_iter,
            stop,
        )
        if not valid:
            if stacked:
                refuse_values(matrix, targets, "Y", "X", names)
            refuse_values(matrix, targets.T, "Y", "X", names, problems)
        if projection and not stop[0]:
            solutions.report[:, INTERCEPT] = means - coefficients(solutions, p) @ projection.mean
        return solutions

    with one_blas_thread():
        projection = None
        if not stacked and not sparse.issparse(matrix) and n >= 3 * p and count >= max(8, p // 8):
            projection = _Projection(matrix, weights[0], model, names)
            model, weights = projection.model, NOTHING[None]
        shared = None if stacked else design_of(projection.matrix if projection else matrix)
        entries = n + (shared.values.size if shared else n * p)
        step = max(1, min(_ENTRIES_PER_TASK // entries, 512))
        parts = [slice(first, first + step) for first in range(0, count, step)]
        solutions = joined(parallel_map(solve, parts, threads, entries <= BRIEF))
    path = as_path(alphas, coefficients(solutions, p), solutions.report, names)
    warn_unconverged("lasso_batch", int((~path.converged).sum()), count)
    return path
