"""Check the graphical lasso's arguments, and pose the problem for the kernels."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.linalg.rounding import CONSTANT, LARGEST_VALUE, SMALLEST_SPREAD
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.methods import AUTOMATIC
from fastsolve.solvers.graphical.problem import (
    LARGEST_ASYMMETRY,
    LARGEST_VARIANCE,
    SMALLEST_VARIANCE,
    Matrices,
    Problem,
    asymmetry,
)

MATRICES_PER_SOLVE = 5  # p×p arrays: three to work in, and two for the result
_ROUNDING_ASYMMETRY = 2.0**-51  # This much is ignored: the gap's charge for rounding covers it.


class Settings(NamedTuple):
    """What stays the same for every solve of one call."""

    penalize_diagonal: bool
    tol: float
    max_iter: int
    workers: int
    names: Names  # of the variables
    method: int = AUTOMATIC  # Tests force the others, which methods.py lists.


def _flat(symmetric: Floats) -> Floats:
    """A read-only view. For a symmetric matrix, either memory order will do."""
    view = symmetric.ravel("K")
    view.setflags(write=False)
    return view


def as_guess(covariance: Floats, precision: Floats) -> Matrices:
    return Matrices(covariance=_flat(covariance), precision=_flat(precision))


_NO_MATRIX = _flat(np.empty(0))
NO_GUESS = Matrices(covariance=_NO_MATRIX, precision=_NO_MATRIX)


def _label(index: int, names: Names) -> str:
    """How a message refers to a variable."""
    return repr(names[index]) if names else str(index)


def check_settings(
    table: Any, *, penalize_diagonal: Any, tol: Any, max_iter: Any, workers: Any
) -> Settings:
    """`table` is the argument whose columns name the variables."""
    return Settings(
        penalize_diagonal=checks.flag(penalize_diagonal, "penalize_diagonal"),
        tol=checks.number(tol, "tol"),
        max_iter=checks.integer(max_iter, "max_iter"),
        workers=checks.worker_count(workers),
        names=tables.column_names(table),
    )


def _check_square(value: Any, name: str, hint: str) -> Floats:
    # Memory is checked first, since the conversion may itself copy the matrix.
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        p = shape[0]
        checks.require_memory(MATRICES_PER_SOLVE * p * p, f"{name}, with {p} variables,")
    array = checks.real_array(value, name)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} must be a square matrix, but has shape {array.shape}{hint}")
    return array


def check_symmetric(
    value: Any, name: str, names: Names, owner: str = "S", hint: str = ""
) -> Floats:
    """A symmetric matrix. A table's variables are put in the order of `owner`'s `names`."""
    given = _check_square(value, name, hint)
    array = tables.by_variable(value, given, name, names, owner)
    deviations = np.sqrt(np.abs(array.diagonal()))
    deviations[~(deviations > 0)] = deviations.max() or 1.0
    worst = asymmetry(_flat(array), 1.0 / deviations)
    if worst > LARGEST_ASYMMETRY:
        checks.require_finite(given, name, tables.column_names(value))
        raise ValueError(f"{name} must be symmetric, and is not{hint}")
    return array if worst <= _ROUNDING_ASYMMETRY else (array + array.T) / 2


def check_covariance(S: Any) -> Floats:
    hint = "; if its rows are observations, pass np.cov(S, rowvar=False), or use graphical_lasso_cv"
    return check_symmetric(S, "S", names=None, hint=hint)


def check_observations(X: Any, names: Names) -> Floats:
    """A matrix with an observation in each row, whose columns all vary."""
    rows = checks.matrix(checks.real_array(X, "X"), "X")
    n, p = rows.shape
    if n < 2:
        raise ValueError("X must have at least two rows")
    checks.require_finite(rows, "X", names)
    if n == p and np.allclose(rows, rows.T, rtol=LARGEST_ASYMMETRY, atol=0):
        raise ValueError(
            "X is square and symmetric, like a covariance, but must hold one observation in each "
            "row; use graphical_lasso or graphical_lasso_path for a covariance"
        )
    spreads = np.ptp(rows, axis=0)
    only_rounding = spreads <= CONSTANT * np.abs(rows[0])
    spreads[only_rounding] = 0.0
    usable = (spreads > SMALLEST_SPREAD) & (spreads < LARGEST_VALUE)
    if not usable.all():
        j = int(np.argmin(usable))
        column = f"column {_label(j, names)} of X"
        if spreads[j] == 0:
            raise ValueError(f"{column} has zero variance; drop it")
        raise ValueError(f"{column} is too extreme to square; rescale it")
    return np.asarray(rows)


def check_penalty(alpha: Any, p: int, names: Names) -> float | Floats:
    """A number or a symmetric matrix, not negative but perhaps infinite."""
    if type(alpha) is float or (tables.column_names(alpha) is None and np.ndim(alpha) == 0):
        return math.inf if alpha == math.inf else checks.number(alpha, "alpha")
    penalties = checks.real_array(alpha, "alpha")
    if penalties.shape != (p, p):
        raise ValueError(f"alpha must be a number or have shape {(p, p)}, not {penalties.shape}")
    valid_columns = (penalties >= 0).all(axis=0)
    if not valid_columns.all():
        j = int(np.argmin(valid_columns))
        column = _label(j, tables.column_names(alpha))
        checks.non_negative(penalties[:, j], f"column {column} of alpha")
    penalties = tables.by_variable(alpha, penalties, "alpha", names, "S")
    if np.array_equal(penalties, penalties.T):
        return penalties
    if not np.allclose(penalties, penalties.T, rtol=LARGEST_ASYMMETRY, atol=0):
        raise ValueError("alpha must be symmetric, and is not")
    return (penalties + penalties.T) / 2


def check_guess(init: Any, p: int, names: Names) -> Matrices:
    """The matrices to start from, given a `Graph`, a precision matrix or None."""
    if init is None:
        return NO_GUESS
    precision = init.precision if isinstance(init, Graph) else check_symmetric(init, "init", names)
    if len(precision) != p:
        raise ValueError(f"init must have {p} variables, not {len(precision)}")
    if isinstance(init, Graph):
        order = tables.positions(init.names, "init", names, "S")
        if not order:
            return as_guess(init.covariance, precision)
        reordered = np.ix_(order, order)
        return as_guess(init.covariance[reordered], precision[reordered])
    try:
        inverse_root = np.linalg.inv(np.linalg.cholesky(precision))
    except np.linalg.LinAlgError:
        raise ValueError("init must be a Graph or a positive definite precision matrix") from None
    return as_guess(inverse_root.T @ inverse_root, precision)


def _variance_error(sample: Floats, penalised: Floats, names: Names) -> ValueError:
    """Name the first variable whose variance, without or with its penalty, is unusable."""
    usable = (sample >= 0) & (penalised >= SMALLEST_VARIANCE) & (penalised <= LARGEST_VARIANCE)
    j = int(np.argmin(usable))
    if sample[j] < 0:
        cause = "a negative variance, so S is not a covariance"
    elif penalised[j] == 0:
        cause = "zero variance, so its precision is infinite; drop it"
    elif penalised[j] == math.inf:
        cause = "an infinite alpha on the diagonal"
    else:
        cause = f"variance {penalised[j]:g}, too extreme for float64; rescale it"
    return ValueError(f"variable {_label(j, names)} of S has {cause}")


def pose(S: Floats, alpha: float | Floats, settings: Settings) -> Problem:
    """The kernels' view of a checked covariance and penalty."""
    sample_variances = S.diagonal()
    variances = sample_variances
    if settings.penalize_diagonal:
        variances = variances + (alpha.diagonal() if isinstance(alpha, np.ndarray) else alpha)
    in_range = variances.min() >= SMALLEST_VARIANCE and variances.max() <= LARGEST_VARIANCE
    if not (in_range and sample_variances.min() >= 0):
        raise _variance_error(sample_variances, variances, settings.names)
    deviations = np.sqrt(variances)
    if isinstance(alpha, np.ndarray):
        return Problem(sample=_flat(S), penalties=_flat(alpha), alpha=0.0, deviations=deviations)
    return Problem(sample=_flat(S), penalties=_NO_MATRIX, alpha=alpha, deviations=deviations)
