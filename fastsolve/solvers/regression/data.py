"""A checked regression, and the calls that hand it to the engine."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.inputs.checks import Matrix
from fastsolve.inputs.tables import Names
from fastsolve.linalg.design import COLUMN_MAJOR, ROW_MAJOR, SPARSE, Design
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.regression.engine.problem import (
    CORRELATION,
    INVERSE_NORM,
    L1,
    L2,
    Model,
    Problem,
    prepare,
)
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    INTERCEPT,
    N_ITER,
    OBJECTIVE,
    Solutions,
)
from fastsolve.solvers.regression.families.family import Family
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN

NOTHING: Floats = np.empty(0)
BRIEF = 100_000  # entries of X up to which a solve is over before Ctrl-C could be missed

_BRIEF_PRODUCTS = 250_000_000  # the same for a dense X, counted as for its Gram matrix
_NO_STARTS, _NO_ROWS = np.empty(0, np.int64), np.empty(0, np.uint32)
_NO_ROWS.setflags(write=False)
_FLOATS_PER_ROW, _FLOATS_PER_COLUMN = 24, 18
# A coefficient is kept as a value and an index: in the engine's output, which grows by doubling,
# and again in the result. That is up to 6 floats; the rest allows for the engine's own arrays.
_FLOATS_PER_COEFFICIENT = 8
_RIDGE_AS_LASSO = 1e-3  # no penalty zeroes a ridge fit, so its grid is that of this l1_ratio


class Effort(NamedTuple):
    """Where a solve starts and when it stops."""

    init: Floats
    tol: float
    max_iter: int


def _by_column(value: Any, name: str, p: int, names: Names) -> Floats:
    return checks.vector(tables.by_column(value, name, names), name, p, "column of X")


def check_model(
    p: int,
    names: Names,
    l1_ratio: Any,
    penalty_weight: Any,
    fit_intercept: Any,
    standardize: Any,
    positive: Any,
) -> Model:
    ratio = checks.number(l1_ratio, "l1_ratio", 0.0, 1.0)
    if penalty_weight is None:
        l1, l2 = np.array((ratio,)), np.array((1.0 - ratio,))
    else:
        weight = _by_column(penalty_weight, "penalty_weight", p, names)
        excluded = checks.non_negative(weight, "penalty_weight", names) > LARGEST_VALUE
        weight[excluded] = 0.0
        l1, l2 = np.where(excluded, np.inf, ratio * weight), (1.0 - ratio) * weight
    return Model(
        l1,
        l2,
        checks.flag(fit_intercept, "fit_intercept"),
        checks.flag(standardize, "standardize"),
        checks.flag(positive, "positive"),
    )


def check_effort(p: int, names: Names, init: Any, tol: Any, max_iter: Any) -> Effort:
    start = NOTHING
    if init is not None:
        start = _by_column(init, "init", p, names)
        checks.require_finite(start, "init", names)
    return Effort(start, checks.number(tol, "tol"), checks.integer(max_iter, "max_iter"))


def unit_sum(weights: Floats) -> Floats:
    """Sample weights, checked and scaled to sum to one along the last axis."""
    checks.require_finite(checks.non_negative(weights, "sample_weight"), "sample_weight")
    largest = weights.max(axis=-1, keepdims=True)
    if not largest.all():
        raise ValueError("sample_weight must not be all zero")
    scaled = weights / largest
    return np.ascontiguousarray(scaled / scaled.sum(axis=-1, keepdims=True))


def check_weights(sample_weight: Any, n: int) -> Floats:
    if sample_weight is None:
        return NOTHING
    return unit_sum(checks.vector(sample_weight, "sample_weight", n, "row of X"))


def design_of(matrix: Matrix) -> Design:
    """A read-only view of a checked matrix, or of the first in a row-major stack."""
    n, p = matrix.shape[-2:]
    checks.require_memory(_FLOATS_PER_COLUMN * p, "solving for this X")
    if type(matrix) is not np.ndarray:
        checks.require_memory(_FLOATS_PER_ROW * n, "solving for this X")
        checks.integer(n, "the number of rows of X", high=2**31 - 1)
        rows = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
        rows.setflags(write=False)
        design = Design(SPARSE, n, p, matrix.data.view(), matrix.indptr.astype(np.int64), rows)
    elif matrix.flags.c_contiguous:
        design = Design(ROW_MAJOR, n, p, matrix.ravel(), _NO_STARTS, _NO_ROWS)
    else:
        starts = np.arange(0, n * p + 1, n, dtype=np.int64)
        design = Design(COLUMN_MAJOR, n, p, matrix.ravel("F"), starts, _NO_ROWS)
    design.values.setflags(write=False)
    return design


def is_brief(design: Design, penalties: int = 1) -> bool:
    """Whether a solve is over before Ctrl-C could be missed. If so, it needs no thread."""
    work = design.values.size * (1 + penalties // 50)
    if design.layout == SPARSE:
        return work <= BRIEF
    return work * max(min(design.n_rows, design.n_columns), 100) <= _BRIEF_PRODUCTS


def require_result_memory(matrix: Matrix, model: Model, fits: float, what: str) -> None:
    """Refuse `fits` solutions that cannot be held, by the columns that no L1 penalty zeroes."""
    if model.l1_weight.all():
        return
    nonzero = np.broadcast_to(model.l1_weight == 0, matrix.shape[-1])
    if sparse.issparse(matrix):
        nonzero = nonzero & (np.diff(matrix.indptr) > 0)
    count = np.count_nonzero(nonzero) // (2 if model.positive else 1)  # a bound zeroes about half
    checks.require_memory(
        _FLOATS_PER_COEFFICIENT * count * fits,
        f"{what}, with about {count:,} nonzero coefficients in each fit,",
    )


def _extreme_column(matrix: Matrix) -> int | None:
    """A column whose squares float64 cannot hold, in a matrix or a stack of them.

    The kernels measure from one of the rows, so these limits are wider than theirs.
    """
    high, low = matrix.max(axis=-2), matrix.min(axis=-2)
    if sparse.issparse(matrix):
        high, low = high.toarray(), low.toarray()
    size = np.maximum(np.abs(high), np.abs(low))
    with np.errstate(over="ignore"):
        spread = np.where(high > low, high - low, size)
    extreme = (size > LARGEST_VALUE / 3) | ((spread > 0) & (spread < 2 * SMALLEST_SPREAD))
    return int(np.argwhere(extreme)[0, -1]) if extreme.any() else None


def refuse_values(
    matrix: Matrix, y: Floats, y_name: str, name: str, names: Names, y_names: Names = None
) -> NoReturn:
    """Name the cause, once a kernel has met a value that it cannot use.

    `y` is a vector, or has a column for each problem, or a row for each matrix of a stack.
    """
    checks.require_finite_matrix(matrix, name, names)
    checks.require_finite(y, y_name, y_names)
    culprit = f"a column of {name} or {y_name}"
    if (j := _extreme_column(matrix)) is not None:
        culprit = f"column {names[j] if names else j!r} of {name}"
    elif (j := _extreme_column(y.T if matrix.ndim == 3 else y.reshape(len(y), -1))) is not None:
        culprit = f"column {y_names[j]!r} of {y_name}" if y_names else y_name
    raise ValueError(
        f"{culprit} has values above {LARGEST_VALUE:g} or a spread below {SMALLEST_SPREAD:g}, "
        "whose squares float64 cannot hold; rescale it"
    )


class Regression(NamedTuple):
    """Checked data and options. `weights` sum to one, or are empty if all are equal."""

    matrix: Matrix
    design: Design
    y: Floats
    weights: Floats
    model: Model
    names: tuple[Any, ...] | None = None
    family: Family = GAUSSIAN
    classes: Any = None  # the labels behind y, for a classifier

    def check_effort(self, init: Any, tol: Any, max_iter: Any) -> Effort:
        return check_effort(self.design.n_columns, self.names, init, tol, max_iter)

    def solve(self, problem: Problem, alphas: Floats, effort: Effort, stop: StopFlag) -> Solutions:
        return self.family.solve(self, problem, alphas, effort, stop)

    def as_fit(self, solutions: Solutions) -> Fit:
        """The only solution in `solutions`."""
        coef = last_coef(solutions, self.design.n_columns)
        intercept, objective, gap, n_iter, converged = solutions.report[0, :5].tolist()
        return Fit(
            coef, intercept, objective, gap, int(n_iter), converged == 1.0, self.names, self.classes
        )

    def prepared(self, name: str = "X") -> Problem:
        residuals = self.family.null_residuals(self.y, self.weights, self.model.fit_intercept)
        problem, valid = prepare(self.design, residuals, self.weights, self.model)
        if not valid:
            refuse_values(self.matrix, self.y, "y", name, self.names)
        return problem

    def alpha_max(self, problem: Problem, effort: Effort, stop: StopFlag) -> float:
        """The smallest penalty at which every penalised coefficient is zero; 1 if that is 0."""
        table = problem.table
        used, strength = table[INVERSE_NORM] > 0, table[L1] + table[L2]
        if (free := used & (strength == 0)).any():
            only_free = table.copy()
            only_free[INVERSE_NORM, ~free], only_free[L1, ~free] = 0.0, np.inf
            tight = Effort(NOTHING, 1e-12, effort.max_iter)
            solutions = self.solve(problem._replace(table=only_free), np.zeros(1), tight, stop)
            if stop[0]:
                return 1.0
            fit = self.as_fit(solutions)
            scores = self.matrix @ fit.coef + fit.intercept
            rest = self.family.negative_gradient(self.y, scores)
            table = self._replace(y=rest, family=GAUSSIAN).prepared().table
        if not table[L1, used].any() and table[L2].any():
            lasso = self.model._replace(l1_weight=self.model.l1_weight + self.model.l2_weight)
            scaled = self._replace(model=lasso).prepared().table
            table = np.vstack([table[:L1], _RIDGE_AS_LASSO * scaled[L1], table[L1 + 1 :]])
        force = table[CORRELATION] if self.model.positive else np.abs(table[CORRELATION])
        penalised = used & (table[L1] > 0)
        top = float((force[penalised] / table[L1, penalised]).max(initial=0.0))
        return top if 0 < top < math.inf else 1.0


def check_regression(
    X: Any,
    y: Any,
    sample_weight: Any,
    l1_ratio: Any,
    penalty_weight: Any,
    fit_intercept: Any,
    standardize: Any,
    positive: Any,
    family: Family = GAUSSIAN,
) -> Regression:
    matrix, names = checks.matrix(X, "X"), None
    if type(X) is not np.ndarray:
        names = tables.column_names(X)
        tables.require_same_rows(y, "y", X, "X")
    if sample_weight is not None:
        tables.require_rows_of_data(sample_weight, "sample_weight", X, y)
    (n, p), design = matrix.shape, design_of(matrix)
    weights = check_weights(sample_weight, n)
    target, classes = family.check_response(y, n, weights)
    if weights.size and not weights.all():  # some passes skip the rows of zero weight
        checks.require_finite_matrix(matrix, "X", names)
        checks.require_finite(target, "y")
    model = check_model(p, names, l1_ratio, penalty_weight, fit_intercept, standardize, positive)
    return Regression(matrix, design, target, weights, model, names, family, classes)


def weighted_rows(regression: Regression) -> Ints:
    weights = regression.weights
    return np.flatnonzero(weights) if weights.size else np.arange(regression.design.n_rows)


def plain_problem(A: Matrix, y: Floats, centred: bool, names: Names) -> Problem:
    """A LASSO on the checked matrix A, with no options."""
    model = check_model(0, None, 1.0, None, centred, False, False)
    return Regression(A, design_of(A), y, NOTHING, model, names).prepared("A")


def last_coef(solutions: Solutions, p: int) -> Floats:
    coef, entries = np.zeros(p), slice(*solutions.starts[-2:].tolist())
    coef[solutions.features[entries]] = solutions.values[entries]
    return coef


def coefficients(solutions: Solutions, p: int) -> sparse.csr_array:
    end = solutions.starts[-1]
    arrays = solutions.values[:end].copy(), solutions.features[:end].copy(), solutions.starts.copy()
    return sparse.csr_array(arrays, shape=(len(solutions.report), p))


def joined(parts: list[Solutions]) -> Solutions:
    """The rows of all `parts`, in order."""
    sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return Solutions(
        np.cumsum(sizes),
        np.concatenate([part.features[: part.starts[-1]] for part in parts]),
        np.concatenate([part.values[: part.starts[-1]] for part in parts]),
        np.concatenate([part.report for part in parts]),
    )


def as_path(
    alphas: Floats,
    coefs: sparse.csr_array,
    report: Floats,
    names: tuple[Any, ...] | None,
    classes: Any = None,
) -> Path:
    return Path(
        alphas,
        coefs,
        report[:, INTERCEPT].copy(),
        report[:, OBJECTIVE].copy(),
        report[:, GAP].copy(),
        report[:, N_ITER].astype(np.int64),
        report[:, CONVERGED] == 1.0,
        names,
        classes,
    )
