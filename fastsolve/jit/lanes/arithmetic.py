"""Functions of lanes that are not operators: reductions, selections and bit tricks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes.arguments import integer, real, tuple_of, vector
from fastsolve.jit.lanes.vector import (
    FUSED,
    I32,
    I64,
    LANES,
    VECTOR,
    ZEROS,
    Lanes,
    call_llvm,
    lanes_type,
    spread,
)

_MANTISSA_BITS = 52


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return spread(builder, args[0])

    return lanes_type(real(value)), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        zero = ir.DoubleType()(-0.0)
        return call_llvm(
            builder, "vector.reduce.fadd.v8f64", zero.type, zero, args[0], flags=("reassoc",)
        )

    return types.float64(vector(value)), emit


@intrinsic
def totals(_: Any, values: Any) -> Any:
    """The `total` of each of a tuple of eight, side by side."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, args[0])
        for run in (1, 2, 4):
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_add_runs(builder, left, right, run) for left, right in pairs]
        return parts[0]

    return lanes_type(tuple_of(vector, values, LANES)), emit


def _add_runs(builder: Any, left: Any, right: Any, run: int) -> Any:
    """Add neighbouring runs of `run` lanes within each vector, and interleave the two's sums."""
    firsts = [
        side + start + lane
        for start in range(0, LANES, 2 * run)
        for side in (0, LANES)
        for lane in range(run)
    ]
    seconds = [lane + run for lane in firsts]
    selection = ir.VectorType(I32, LANES)
    return builder.fadd(
        builder.shuffle_vector(left, right, selection(firsts)),
        builder.shuffle_vector(left, right, selection(seconds)),
    )


@intrinsic
def largest(_: Any, value: Any) -> Any:
    """The greatest lane; none may be NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = "vector.reduce.fmax.v8f64"
        return call_llvm(builder, name, ir.DoubleType(), args[0], flags=("nnan",))

    return types.float64(vector(value)), emit


@intrinsic
def positive_bits(_: Any, value: Any) -> Any:
    """An integer with a bit set for each lane above zero."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered(">", args[0], ZEROS)
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), I64)

    return types.int64(vector(value)), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set. There must be one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(integer(bits)), emit


@intrinsic
def where_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `test` is above zero, and `otherwise` elsewhere.

    Either may be a number.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered(">", args[0], ZEROS)
        return builder.select(mask, spread(builder, args[1]), spread(builder, args[2]))

    values = [one if one == lanes_type else real(one) for one in (chosen, otherwise)]
    return lanes_type(vector(test), *values), emit


@intrinsic
def polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """By Horner's rule, for a tuple of coefficients with the highest power's first."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value, *rest = (spread(builder, one) for one in cgutils.unpack_tuple(builder, args[0]))
        for term in rest:
            value = builder.fadd(builder.fmul(value, args[1], flags=FUSED), term, flags=FUSED)
        return value

    return lanes_type(tuple_of(real, coefficients), vector(x)), emit


@intrinsic
def low_bits_as_exponent(_: Any, value: Any) -> Any:
    """The powers of two whose biased exponents are the last twelve bits of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(I64, LANES))
        return builder.bitcast(builder.shl(bits, spread(builder, I64(_MANTISSA_BITS))), VECTOR)

    return lanes_type(vector(value)), emit


@jit("inline")
def any_above(value: Lanes, bound: Lanes) -> bool:
    """Whether some lane of `value` exceeds that of `bound`."""
    return bool(positive_bits(value - bound))


@jit("inline")
def padded(count: int) -> int:
    """`count` rounded up to whole lanes."""
    return (count + LANES - 1) & -LANES
