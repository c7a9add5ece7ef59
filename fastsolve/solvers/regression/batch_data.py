"""A checked batch of regressions, and the checks that make one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.inputs.checks import Matrix
from fastsolve.inputs.tables import Names
from fastsolve.solvers.grids import penalty_values
from fastsolve.solvers.regression.data import model_of, refuse_values
from fastsolve.solvers.regression.engine.problem import Model
from fastsolve.solvers.regression.options import (
    NOTHING,
    Shape,
    ThreadedOptions,
    check_options,
    check_weights,
    unit_sum,
)


class Batch(NamedTuple):
    matrix: Matrix  # one for all the problems, or a stack
    targets: Floats  # a row for each problem
    alphas: Floats
    weights: Floats  # a row for each problem, or one for all, which may be empty
    inits: Floats  # the same
    model: Model
    tol: float
    max_iter: int
    workers: int
    column_names: Names
    problem_names: Names

    def refuse_values(self) -> NoReturn:
        if self.matrix.ndim == 3:
            refuse_values(self.matrix, self.targets, "Y", "X", self.column_names)
        refuse_values(self.matrix, self.targets.T, "Y", "X", self.column_names, self.problem_names)


def _check_data(X: Any, Y: Any, sample_weight: Any) -> tuple[Matrix, Floats]:
    """Return the design or the stack of them, and the targets with a row for each problem."""
    matrix = tables.values(X, "X", implied=0.0)
    if not sparse.issparse(matrix):
        matrix = checks.real_array(matrix, "X")
    stacked = matrix.ndim == 3 and matrix.size > 0
    if stacked:
        tables.require_same_rows_in_stack(X, Y, sample_weight)
        Y = tables.member_values(Y, "Y")  # each problem has its own rows
    else:
        tables.require_same_rows(Y, "Y", X, "X")
        tables.require_rows_of_data(sample_weight, "sample_weight", X, Y, y_name="Y")
    targets = checks.real_array(Y, "Y")
    labels = tables.column_names(Y)
    if labels:
        checks.require_finite(targets, "Y", labels)
    if stacked:
        expected = str(matrix.shape[:2])
        matches = targets.shape == matrix.shape[:2]
    else:
        matrix = checks.matrix(matrix, "X")
        expected = f"({matrix.shape[0]}, B), a column for each problem"
        matches = targets.ndim == 2 and len(targets) == matrix.shape[0]
    if not (matches and targets.size):
        raise ValueError(
            f"Y must have shape {expected}, for X of shape {matrix.shape}, but has {targets.shape}"
        )
    return matrix, targets if stacked else targets.T


def _rows(value: Any, name: str, count: int, length: int) -> Floats:
    """One row for all the problems, or a row for each."""
    array = checks.real_array(value, name)
    if array.shape not in ((length,), (count, length)):
        raise ValueError(
            f"{name} must have shape ({length},) or ({count}, {length}), not {array.shape}"
        )
    checks.require_finite(array, name)
    return np.array(array, ndmin=2, order="C")


def _check_inits(init: Any, count: int, shape: Shape, problems: Names) -> Floats:
    """One start for all the problems, or a table with X's columns and a row for each."""
    if init is None:
        return NOTHING[None]
    if tables.column_names(init) is None:
        values = tables.by_column(init, "init", shape.names)
    else:
        values = tables.by_row_and_column(init, "init", problems, "Y", shape.names, "X")
    return _rows(values, "init", count, shape.n_columns)


def _check_weights(sample_weight: Any, count: int, n: int, stacked: bool) -> Floats:
    if not stacked or sample_weight is None:
        return check_weights(sample_weight, n)[None]
    values = tables.member_values(sample_weight, "sample_weight")
    return unit_sum(_rows(values, "sample_weight", count, n))


def _check_alphas(alpha: Any, count: int, problems: Names) -> Floats:
    alpha = tables.by_column(alpha, "alpha", problems, "Y")
    if np.ndim(alpha) == 0:
        return np.full(count, checks.number(alpha, "alpha"))
    return checks.vector(penalty_values(alpha, "alpha"), "alpha", count, "problem")


def check_batch(caller: str, X: Any, Y: Any, alpha: Any, given: Mapping[str, Any]) -> Batch:
    # These two options may have a row for each problem, so they have checks of their own.
    shared = dict(given)
    sample_weight = shared.pop("sample_weight", None)
    init = shared.pop("init", None)

    matrix, targets = _check_data(X, Y, sample_weight)
    stacked = matrix.ndim == 3
    count, n = targets.shape
    shape = Shape(n_rows=n, n_columns=matrix.shape[-1], names=tables.column_names(X))
    problems = tables.row_labels(Y) if stacked else tables.column_names(Y)
    options = check_options(caller, ThreadedOptions, shared, shape)
    return Batch(
        matrix=matrix,
        targets=targets,
        alphas=_check_alphas(alpha, count, problems),
        weights=_check_weights(sample_weight, count, n, stacked),
        inits=_check_inits(init, count, shape, problems),
        model=model_of(options),
        tol=options["tol"],
        max_iter=options["max_iter"],
        workers=checks.worker_count(options["workers"]),
        column_names=shape.names,
        problem_names=problems,
    )
