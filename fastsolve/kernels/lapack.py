"""LAPACK routines that Numba lacks, bound by name so that their callers can be cached."""

import math
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fastsolve.arrays import Floats
from fastsolve.kernels.jit import jit

_POTRF = "fastsolve_dpotrf"
binding.add_symbol(_POTRF, get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))


@intrinsic
def _factor_lower(_: Any, values: Any, size: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32, data = ir.IntType(32), context.make_array(values)(context, builder, args[0]).data
        scalars = ir.IntType(8)(ord("L")), *(builder.trunc(n, int32) for n in args[1:]), int32(0)
        triangle, n, lead, info = (cgutils.alloca_once_value(builder, one) for one in scalars)
        pointers = triangle, n, data, lead, info
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _POTRF), pointers)
        return builder.load(info)

    return types.int32(values, types.int64, types.int64), emit


@jit("step")
def log_determinant(values: Floats, size: int, stride: int) -> float:
    """Of a symmetric row-major matrix, or −inf if it is not positive definite.

    Its diagonal and upper triangle are read and overwritten; the lower triangle is left alone.
    """
    if _factor_lower(values, size, stride) != 0:
        return -math.inf
    total = 0.0
    for i in range(size):
        total += 2.0 * math.log(values[i * stride + i])
    return total if math.isfinite(total) else -math.inf
