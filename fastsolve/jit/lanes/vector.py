"""The vector type, as Numba and LLVM see it, and its operators."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import box, lower_builtin, models, register_model, type_callable

LANES = 8
Lanes = Any  # for annotations

I32 = ir.IntType(32)
I64 = ir.IntType(64)
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
ZEROS = ir.Constant(VECTOR, None)
FUSED = ("contract",)  # lets a multiplication and an addition round once


class _LanesType(types.Type):
    pass


lanes_type = _LanesType("fastsolve.Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


@box(_LanesType)
def _as_tuple(_: Any, value: Any, boxing: Any) -> Any:
    """Python, and so `print`, sees a tuple of floats."""
    entries = [boxing.builder.extract_element(value, I32(lane)) for lane in range(LANES)]
    return boxing.box(
        types.UniTuple(types.float64, LANES), cgutils.pack_array(boxing.builder, entries)
    )


def spread(builder: Any, value: Any) -> Any:
    """Emit a vector with a scalar in every lane. A vector is left as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, LANES), None))


def call_llvm(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    """Emit a call to the LLVM intrinsic ``llvm.<name>``."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, args, fastmath=flags)


def _define_unary(function: Any, llvm_name: str) -> None:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return call_llvm(builder, llvm_name, VECTOR, *args)

    type_callable(function)(lambda _: lambda a: lanes_type if a == lanes_type else None)
    lower_builtin(function, lanes_type)(emit)


def _define_binary(functions: list[Any], instruction: Callable[..., Any]) -> None:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return instruction(builder, *(spread(builder, arg) for arg in args))

    pairs = [(lanes_type, lanes_type), (lanes_type, types.float64), (types.float64, lanes_type)]

    def signature(a: Any, b: Any) -> Any:
        pair = tuple(types.float64 if isinstance(one, types.Integer) else one for one in (a, b))
        return lanes_type(*pair) if pair in pairs else None

    for function in functions:
        type_callable(function)(lambda _: signature)
        for pair in pairs:
            lower_builtin(function, *pair)(emit)


_define_unary(abs, "fabs.v8f64")
_define_unary(math.sqrt, "sqrt.v8f64")
# These two call the C library for each lane. linalg/elementary.py has quicker, narrower ones.
_define_unary(math.exp, "exp.v8f64")
_define_unary(math.log, "log.v8f64")
type_callable(operator.neg)(lambda _: lambda a: lanes_type if a == lanes_type else None)
lower_builtin(operator.neg, lanes_type)(lambda _, builder, __, args: builder.fneg(*args))
_define_binary([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=FUSED))
_define_binary([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b, flags=FUSED))
_define_binary([operator.mul], lambda builder, a, b: builder.fmul(a, b, flags=FUSED))
_define_binary([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
# A NaN on the right is passed over, as in Python's own max.
_define_binary([min], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define_binary([max], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
