"""A checked regression, and the checks that make one from the user's arguments."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.checks import Matrix
from fastsolve.inputs.tables import Names
from fastsolve.linalg.design import COLUMN_MAJOR, ROW_MAJOR, SPARSE, Design
from fastsolve.linalg.rounding import LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.solvers.regression.engine.problem import Model, Problem, prepare
from fastsolve.solvers.regression.families.family import Family
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.options import NOTHING, Shape, check_options

_NO_STARTS = np.empty(0, np.int64)
_NO_ROWS = np.empty(0, np.uint32)
_NO_ROWS.setflags(write=False)

# The engine's working memory.
_FLOATS_PER_ROW = 24
_FLOATS_PER_COLUMN = 18
# A coefficient is kept as a value and an index: in the engine's output, which grows by doubling,
# and again in the result. That is up to 6 floats; the rest allows for the engine's own arrays.
_FLOATS_PER_COEFFICIENT = 8
_FEW_COLUMNS = 2000


class Effort(NamedTuple):
    """Where a solve starts and when it stops."""

    init: Floats
    tol: float
    max_iter: int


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

    def prepared(self, name: str = "X") -> Problem:
        """The form that the engine solves. This first pass over X also checks its values."""
        residuals = self.family.null_residuals(self.y, self.weights, self.model.fit_intercept)
        problem, valid = prepare(self.design, residuals, self.weights, self.model)
        if not valid:
            refuse_values(self.matrix, self.y, "y", name, self.names)
        return problem


def check_arguments(
    caller: str, family: Family, X: Any, y: Any, accepted: type, given: Mapping[str, Any]
) -> tuple[Regression, dict[str, Any]]:
    """The regression that `caller` was given, and the checked values of its options."""
    matrix = checks.matrix(X, "X")
    names = None
    if type(X) is not np.ndarray:
        names = tables.column_names(X)
        tables.require_same_rows(y, "y", X, "X")
    if given.get("sample_weight") is not None:
        tables.require_rows_of_data(given["sample_weight"], "sample_weight", X, y)
    design = design_of(matrix)
    n, p = matrix.shape
    options = check_options(caller, accepted, given, Shape(n, p, names))
    weights = options["sample_weight"]
    response, classes = family.check_response(y, n, weights)
    if weights.size and not weights.all():  # some passes skip the rows of zero weight
        checks.require_finite_matrix(matrix, "X", names)
        checks.require_finite(response, "y")
    model = model_of(options)
    return Regression(matrix, design, response, weights, model, names, family, classes), options


@functools.lru_cache(maxsize=16)
def _equal_weights(l1_ratio: float) -> tuple[Floats, Floats]:
    """The L1 and L2 weights of every column. Making them would show in a small fit's time."""
    return np.array([l1_ratio]), np.array([1.0 - l1_ratio])


def model_of(options: Mapping[str, Any]) -> Model:
    """The part of the checked `options` that shapes the objective."""
    ratio = options["l1_ratio"]
    weight = options["penalty_weight"]
    if weight.size:
        excluded = weight > LARGEST_VALUE
        weight = np.where(excluded, 0.0, weight)
        l1 = np.where(excluded, np.inf, ratio * weight)
        l2 = (1.0 - ratio) * weight
    else:
        l1, l2 = _equal_weights(ratio)
    return Model(l1, l2, options["fit_intercept"], options["standardize"], options["positive"])


def effort_of(options: Mapping[str, Any]) -> Effort:
    return Effort(options["init"], options["tol"], options["max_iter"])


def _column_starts(n: int, p: int) -> Ints:
    return np.arange(0, n * p + 1, n, dtype=np.int64)


# Making them would show in a small fit's time. No kernel writes to them.
_few_column_starts = functools.lru_cache(maxsize=16)(_column_starts)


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
        starts = _column_starts(n, p) if p > _FEW_COLUMNS else _few_column_starts(n, p)
        design = Design(COLUMN_MAJOR, n, p, matrix.ravel("F"), starts, _NO_ROWS)
    design.values.setflags(write=False)
    return design


def plain_problem(A: Matrix, y: Floats, centred: bool, names: Names) -> Problem:
    """A LASSO on the checked matrix A, with no options."""
    model = Model(*_equal_weights(1.0), fit_intercept=centred, standardize=False, positive=False)
    return Regression(A, design_of(A), y, NOTHING, model, names).prepared("A")


def weighted_rows(regression: Regression) -> Ints:
    """The rows whose weight is positive."""
    weights = regression.weights
    return np.flatnonzero(weights) if weights.size else np.arange(regression.design.n_rows)


def require_result_memory(matrix: Matrix, model: Model, fits: float, what: str) -> None:
    """Refuse `fits` solutions that cannot be held, by the columns that no L1 penalty zeroes."""
    if model.l1_weight.all():
        return
    nonzero = np.broadcast_to(model.l1_weight == 0, matrix.shape[-1])
    if sparse.issparse(matrix):
        nonzero = nonzero & (np.diff(matrix.indptr) > 0)
    count = np.count_nonzero(nonzero)
    if model.positive:
        count //= 2  # a bound zeroes about half
    checks.require_memory(
        _FLOATS_PER_COEFFICIENT * count * fits,
        f"{what}, with about {count:,} nonzero coefficients in each fit,",
    )


def _extreme_column(matrix: Matrix) -> int | None:
    """A column whose squares float64 cannot hold, in a matrix or a stack of them.

    The kernels measure from one of the rows, so these limits are wider than theirs.
    """
    high = matrix.max(axis=-2)
    low = matrix.min(axis=-2)
    if sparse.issparse(matrix):
        high = high.toarray()
        low = low.toarray()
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
    column = _extreme_column(matrix)
    response = _extreme_column(y.T if matrix.ndim == 3 else y.reshape(len(y), -1))
    if column is not None:
        culprit = f"column {names[column] if names else column!r} of {name}"
    elif response is not None:
        culprit = f"column {y_names[response]!r} of {y_name}" if y_names else y_name
    else:
        culprit = f"a column of {name} or {y_name}"
    raise ValueError(
        f"{culprit} has values above {LARGEST_VALUE:g} or a spread below {SMALLEST_SPREAD:g}, "
        "whose squares float64 cannot hold; rescale it"
    )
