"""Checks on the graphical lasso's inputs."""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.structure import Data, asymmetry

MATRICES = 5  # p×p arrays that a solve allocates
NO_MATRIX: Floats = np.empty(0)
NO_MATRIX.setflags(write=False)

_SMALLEST_VARIANCE, _LARGEST_VARIANCE = 1e-250, 1e250
_ROUNDED = 2.0**-51  # asymmetry to ignore, which the gap's allowance for rounding covers
_SYMMETRIC = 1e-5  # asymmetry to average away, as float32 input has


def flat(symmetric: Floats) -> Floats:
    """A read-only view; for a symmetric matrix either memory order will do."""
    view = symmetric.ravel("K")
    view.setflags(write=False)
    return view


def variable(index: Any, names: tuple[Any, ...] | None) -> str:
    return repr(names[index]) if names else str(index)


def _square(value: Any, name: str, hint: str = "") -> Floats:
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1]:
        checks.require_memory(MATRICES * shape[0] ** 2, f"{name}, with {shape[0]} variables,")
    array = checks.real_array(value, name)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} must be a square matrix, but has shape {array.shape}{hint}")
    return array


def check_symmetric(
    value: Any, name: str, names: Names, owner: str = "S", hint: str = ""
) -> Floats:
    """A symmetric matrix. A table's variables are put in the order of `owner`'s `names`."""
    given = _square(value, name, hint)
    array = tables.by_variable(value, given, name, names, owner)
    scale = np.sqrt(np.abs(array.diagonal()))
    scale[~(scale > 0)] = scale.max() or 1.0
    worst = asymmetry(flat(array), 1.0 / scale)
    if worst > _SYMMETRIC:
        checks.require_finite(given, name, tables.column_names(value))
        raise ValueError(f"{name} must be symmetric, and is not{hint}")
    return array if worst <= _ROUNDED else (array + array.T) / 2


def check_covariance(S: Any) -> Floats:
    hint = "; if its rows are observations, pass np.cov(S, rowvar=False), or use graphical_lasso_cv"
    return check_symmetric(S, "S", None, hint=hint)


def check_penalty(alpha: Any, p: int, names: tuple[Any, ...] | None) -> float | Floats:
    if type(alpha) is float or (tables.column_names(alpha) is None and np.ndim(alpha) == 0):
        return math.inf if alpha == math.inf else checks.number(alpha, "alpha")
    penalties = checks.real_array(alpha, "alpha")
    if penalties.shape != (p, p):
        raise ValueError(f"alpha must be a number or have shape {(p, p)}, not {penalties.shape}")
    if not (allowed := (penalties >= 0).all(axis=0)).all():
        j = int(np.argmin(allowed))
        column = variable(j, tables.column_names(alpha))
        checks.non_negative(penalties[:, j], f"column {column} of alpha")
    penalties = tables.by_variable(alpha, penalties, "alpha", names, "S")
    if np.array_equal(penalties, penalties.T):
        return penalties
    if not np.allclose(penalties, penalties.T, rtol=_SYMMETRIC, atol=0):
        raise ValueError("alpha must be symmetric, and is not")
    return (penalties + penalties.T) / 2


def check_guess(init: Any, p: int, names: tuple[Any, ...] | None) -> tuple[Floats, Floats]:
    """The covariance and precision to start from, flat; both are empty for a cold start."""
    if init is None:
        return NO_MATRIX, NO_MATRIX
    precision = init.precision if isinstance(init, Graph) else check_symmetric(init, "init", names)
    if len(precision) != p:
        raise ValueError(f"init must have {p} variables, not {len(precision)}")
    if isinstance(init, Graph):
        if order := tables.positions(init.names, "init", names, "S"):
            moved = np.ix_(order, order)
            return flat(init.covariance[moved]), flat(precision[moved])
        return flat(init.covariance), flat(precision)
    try:
        root = np.linalg.inv(np.linalg.cholesky(precision))
    except np.linalg.LinAlgError:
        raise ValueError("init must be a Graph or a positive definite precision matrix") from None
    return flat(root.T @ root), flat(precision)


def pose(
    S: Floats, alpha: float | Floats, penalize_diagonal: bool, names: tuple[Any, ...] | None
) -> Data:
    """The kernels' view of checked input."""
    variances = own = S.diagonal()
    if penalize_diagonal:
        variances = own + (alpha.diagonal() if isinstance(alpha, np.ndarray) else alpha)
    if not (
        own.min() >= 0
        and _SMALLEST_VARIANCE <= variances.min() <= variances.max() <= _LARGEST_VARIANCE
    ):
        usable = (own >= 0) & (variances >= _SMALLEST_VARIANCE) & (variances <= _LARGEST_VARIANCE)
        j = int(np.argmin(usable))
        cause = (
            "a negative variance, so S is not a covariance"
            if own[j] < 0
            else "zero variance, so its precision is infinite; drop it"
            if variances[j] == 0
            else "an infinite alpha on the diagonal"
            if variances[j] == math.inf
            else f"variance {variances[j]:g}, too extreme for float64; rescale it"
        )
        raise ValueError(f"variable {variable(j, names)} of S has {cause}")
    if isinstance(alpha, np.ndarray):
        return Data(flat(S), flat(alpha), 0.0, np.sqrt(variances))
    return Data(flat(S), NO_MATRIX, alpha, np.sqrt(variances))
