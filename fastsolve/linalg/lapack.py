"""BLAS and LAPACK routines, bound by name so that their callers can be cached.

Fortran stores a matrix by columns, so it sees a row-major one as its transpose. That is why the
calls below swap the factors of a product, and the two triangles.
"""

import math
from typing import Any

import numpy as np
import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit

# The calls below pass 32-bit integers, as SciPy's wheels and conda-forge's builds expect. SciPy
# reports the width from version 1.18, the first in which it can differ.
if scipy.show_config(mode="dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
    raise ImportError(
        "fastsolve needs a SciPy whose Cython BLAS and LAPACK take 32-bit integers, and this one "
        "was built for 64-bit integers (ILP64). Install SciPy from PyPI or conda-forge."
    )


LOWER, UPPER, PLAIN, TRANSPOSED = b"LUNT"  # LAPACK's option characters, as their codes

# A pivot whose square is below this share of its column's, above it, counts as zero.
_SMALLEST_PIVOT_SQUARE = 1e-20

_INT32 = ir.IntType(32)


def _pointer_to(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Fortran takes every argument by address, and an array by that of its first entry."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        value = builder.trunc(value, _INT32)
    return cgutils.alloca_once_value(builder, value)


def bind(library: str, name: str) -> Any:
    """A Fortran routine, as a function of one tuple of its arguments that returns its `info`."""
    symbol = f"fastsolve_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True)
        pointers = [_pointer_to(context, builder, kind, value) for kind, value in arguments]
        info = cgutils.alloca_once_value(builder, _INT32(0))
        if library == "lapack":
            pointers.append(info)
        routine = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, routine, symbol), pointers)
        return builder.load(info)

    return intrinsic(lambda _, arguments: (types.int32(arguments), emit))


_gemm = bind("blas", "dgemm")
_gemv = bind("blas", "dgemv")
_potrf = bind("lapack", "dpotrf")
_posv = bind("lapack", "dposv")
_pstrf = bind("lapack", "dpstrf")
_getrf = bind("lapack", "dgetrf")
_getrs = bind("lapack", "dgetrs")


@jit("step")
def multiply(
    a: Floats, transposed: bool, rows: int, inner: int, width: int, b: Floats, out: Floats
) -> None:
    """out = a·b for flat row-major matrices; `a` is rows × inner, or stored as its transpose."""
    stored_columns = rows if transposed else inner
    if width > 1:
        form = TRANSPOSED if transposed else PLAIN
        _gemm((PLAIN, form, width, rows, inner, 1.0, b, width, a, stored_columns, 0.0, out, width))
    else:
        form = PLAIN if transposed else TRANSPOSED
        stored_rows = inner if transposed else rows
        _gemv((form, stored_columns, stored_rows, 1.0, a, stored_columns, b, 1, 0.0, out, 1))


@jit("step")
def multiply_by_transpose(
    a: Floats, b: Floats, rows: int, inner: int, columns: int, kept: float, out: Floats
) -> None:
    """out = kept·out + a·bᵀ, for flat row-major matrices."""
    _gemm((TRANSPOSED, PLAIN, columns, rows, inner, 1.0, b, inner, a, inner, kept, out, columns))


@jit("step")
def solve_definite(matrix: Floats, size: int, x: Floats) -> bool:
    """x ← matrix⁻¹·x, using up the matrix. False if it is not positive definite."""
    return bool(_posv((LOWER, size, 1, matrix, size, x, size)) == 0)


@jit("step")
def factor_lu(matrix: Floats, size: int, stride: int, swaps: Any) -> bool:
    """Factor a column-major matrix in place, with int32 `swaps`. False if all but singular."""
    _getrf((size, size, matrix, stride, swaps))
    for j in range(size):
        above = 0.0
        for i in range(j):
            above += matrix[j * stride + i] ** 2
        if not matrix[j * stride + j] ** 2 > _SMALLEST_PIVOT_SQUARE * above:
            return False
    return True


@jit("step")
def solve_lu(
    factors: Floats, size: int, stride: int, swaps: Any, form: int, x: Floats, count: int
) -> None:
    """Solve for `count` columns of `x` in place. `form` is PLAIN or TRANSPOSED."""
    _getrs((form, size, count, factors, stride, swaps, x, stride))


@jit("allocating")
def pivoted_cholesky(matrix: Floats, smallest: float) -> tuple[Ints, int]:
    """Factor a row-major matrix into its lower triangle; return the pivots' order and the rank."""
    size = len(matrix)
    pivots = np.empty(size, np.int32)
    rank = np.empty(1, np.int32)
    _pstrf((UPPER, size, matrix, size, pivots, rank, smallest, np.empty(2 * size)))
    order = np.empty(size, np.int64)
    for j in range(size):
        order[j] = pivots[j] - 1
    return order, rank[0]


@jit("step")
def log_determinant(values: Floats, size: int, stride: int) -> float:
    """The log-determinant of a symmetric row-major matrix, or −inf unless it is definite.

    Its diagonal and upper triangle are read and overwritten; the lower triangle is left alone.
    """
    if _potrf((LOWER, size, values, stride)) != 0:
        return -math.inf
    total = 0.0
    for i in range(size):
        total += 2.0 * math.log(values[i * stride + i])
    return total if math.isfinite(total) else -math.inf
