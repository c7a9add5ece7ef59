"""BLAS and LAPACK routines, bound by name so that their callers can be cached."""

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


def _bind(library: str, name: str) -> Any:
    """A Fortran routine as a function of one tuple of its arguments, without `info`.

    Arrays pass their first entry's address, and characters are given as their codes. LAPACK's
    `info` is returned.
    """
    symbol = f"fastsolve_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32, pointers = ir.IntType(32), []
        for kind, value in zip(
            signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True
        ):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                narrow = builder.trunc(value, int32) if isinstance(kind, types.Integer) else value
                pointers.append(cgutils.alloca_once_value(builder, narrow))
        info = cgutils.alloca_once_value(builder, int32(0))
        pointers += [info] * (library == "lapack")
        routine = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, routine, symbol), pointers)
        return builder.load(info)

    return intrinsic(lambda _, arguments: (types.int32(arguments), emit))


LOWER, UPPER, PLAIN, TRANSPOSED = b"LUNT"
_gemm, _gemv = _bind("blas", "dgemm"), _bind("blas", "dgemv")
_potrf, _posv = _bind("lapack", "dpotrf"), _bind("lapack", "dposv")
_pstrf = _bind("lapack", "dpstrf")
_getrf, _getrs = _bind("lapack", "dgetrf"), _bind("lapack", "dgetrs")


@jit("step")
def multiply(
    a: Floats, transposed: bool, rows: int, inner: int, width: int, b: Floats, out: Floats
) -> None:
    """out = a·b for flat row-major matrices; `a` is rows × inner, or stored as its transpose."""
    if width > 1:
        form, lead = (TRANSPOSED, rows) if transposed else (PLAIN, inner)
        _gemm((PLAIN, form, width, rows, inner, 1.0, b, width, a, lead, 0.0, out, width))
    else:
        form, lead, other = (PLAIN, rows, inner) if transposed else (TRANSPOSED, inner, rows)
        _gemv((form, lead, other, 1.0, a, lead, b, 1, 0.0, out, 1))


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
        if not matrix[j * stride + j] ** 2 > 1e-20 * above:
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
    pivots, order = np.empty(size + 1, np.int32), np.empty(size, np.int64)
    _pstrf((UPPER, size, matrix, size, pivots, pivots[size:], smallest, np.empty(2 * size)))
    for j in range(size):
        order[j] = pivots[j] - 1
    return order, pivots[size]


@jit("step")
def log_determinant(values: Floats, size: int, stride: int) -> float:
    """Of a symmetric row-major matrix, or −inf if it is not positive definite.

    Its diagonal and upper triangle are read and overwritten; the lower triangle is left alone.
    """
    if _potrf((LOWER, size, values, stride)) != 0:
        return -math.inf
    total = 0.0
    for i in range(size):
        total += 2.0 * math.log(values[i * stride + i])
    return total if math.isfinite(total) else -math.inf
