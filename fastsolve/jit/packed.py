"""Four 16-bit integers in the bits of each lane, which processors multiply four times as fast."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastsolve.jit.lanes.arguments import tuple_of, vector
from fastsolve.jit.lanes.vector import I32, I64, LANES, VECTOR, lanes_type

_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the last bits.


def _split_into(element: Any, per_lane: int = 1) -> Any:
    """The LLVM type of the same bits, read as `per_lane` elements in each lane."""
    return ir.VectorType(element, per_lane * LANES)


def _add_neighbours(builder: Any, values: Any) -> Any:
    count = values.type.count
    selection = ir.VectorType(I32, count // 2)
    even = builder.shuffle_vector(values, values, selection(list(range(0, count, 2))))
    odd = builder.shuffle_vector(values, values, selection(list(range(1, count, 2))))
    return builder.add(even, odd)


@intrinsic
def pack(_: Any, quarters: Any) -> Any:
    """Round a tuple of four lanes, each below 2¹⁵ in size, into one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        words = _split_into(I64)
        packed = words(None)
        for k in range(4):
            rounded = builder.fadd(builder.extract_value(args[0], k), VECTOR([_ROUNDER] * LANES))
            low = builder.and_(builder.bitcast(rounded, words), words([0xFFFF] * LANES))
            packed = builder.or_(packed, builder.shl(low, words([16 * k] * LANES)))
        return builder.bitcast(packed, VECTOR)

    return lanes_type(tuple_of(vector, quarters, 4)), emit


@intrinsic
def add_packed_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add each lane's four products to `sums`, which holds two 32-bit integers in each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        a, b = (
            builder.sext(builder.bitcast(one, _split_into(ir.IntType(16), 4)), _split_into(I32, 4))
            for one in args[1:]
        )
        pairs = _add_neighbours(builder, builder.mul(a, b))
        total = builder.add(builder.bitcast(args[0], pairs.type), pairs)
        return builder.bitcast(total, VECTOR)

    return lanes_type(vector(sums), vector(left), vector(right)), emit


@intrinsic
def unpack_sums(_: Any, sums: Any) -> Any:
    """The sums that `add_packed_products` made, as numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        whole = _add_neighbours(builder, builder.bitcast(args[0], _split_into(I32, 2)))
        return builder.sitofp(whole, VECTOR)

    return lanes_type(vector(sums)), emit
