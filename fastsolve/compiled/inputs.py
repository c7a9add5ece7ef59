"""Check a compiled caller's arrays, and give them the one type that the kernels take."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import COLUMN_MAJOR, ROW_MAJOR, Design, read_only


@intrinsic
def _require_real(_: Any, array: Any) -> Any:
    if not isinstance(array, types.Array) or isinstance(array.dtype, types.Complex):
        raise TypingError(f"expected an array of real numbers, not {array}")
    return types.none(array), lambda context, *_: context.get_dummy_value()


@jit("allocating")
def floats(array: Any) -> Floats:
    """A flat, row-major copy."""
    _require_real(array)
    values = np.empty(array.size)
    for i, value in enumerate(array.flat):
        values[i] = value
    return values


@jit("allocating")
def finite(array: Any) -> Floats:
    """`floats`, refusing NaN and inf."""
    values = floats(array)
    for value in values:
        if not math.isfinite(value):
            raise ValueError("an array holds NaN or inf")
    return values


@jit("allocating")
def level(value: Any) -> float:
    """A number that is finite and not negative."""
    if not 0.0 <= value < math.inf:
        raise ValueError("penalties, bounds, steps and tol must be finite and at least 0")
    return float(value)


@jit("allocating")
def budget(max_iter: Any) -> int:
    if not max_iter >= 1:
        raise ValueError("max_iter must be at least 1")
    return np.int64(max_iter)  # type: ignore[return-value]


@jit("allocating")
def system(X: Any, y: Any) -> tuple[Design, Floats]:
    """X in place if it is contiguous float64, and a copy of y."""
    n, p = X.shape
    _require_real(X)
    if n == 0 or p == 0 or y.ndim != 1 or y.size != n:
        raise ValueError(
            "the matrix must not be empty, and y must have one value for each of its rows"
        )
    values = np.asarray(X, np.float64)
    if X.flags.f_contiguous and not X.flags.c_contiguous:
        layout = COLUMN_MAJOR
        flat = read_only(np.ravel(values.T))
        starts = np.arange(0, n * p + 1, n)
    else:
        layout = ROW_MAJOR
        flat = read_only(np.ravel(values))
        starts = np.empty(0, np.int64)
    no_rows = read_only(np.empty(0, np.uint32))
    return Design(layout, n, p, flat, starts, no_rows), floats(y)
