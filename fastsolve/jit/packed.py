"""Four 16-bit integers in the bits of each lane, which processors multiply four times as fast."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastsolve.jit.lanes import LANES

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the last bits


def _vector(element: Any, per_lane: int = 1) -> Any:
    return ir.VectorType(element, per_lane * LANES)


def _add_neighbours(builder: Any, values: Any) -> Any:
    count = values.type.count
    even, odd = (
        builder.shuffle_vector(
            values, values, ir.VectorType(_I32, count // 2)([*range(k, count, 2)])
        )
        for k in (0, 1)
    )
    return builder.add(even, odd)


@intrinsic
def pack(_: Any, quarters: Any) -> Any:
    """Round a tuple of four lanes, each below 2¹⁵ in size, into one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        words, floats = _vector(_I64), _vector(ir.DoubleType())
        packed = words(None)
        for k in range(4):
            rounded = builder.fadd(builder.extract_value(args[0], k), floats([_ROUNDER] * LANES))
            low = builder.and_(builder.bitcast(rounded, words), words([0xFFFF] * LANES))
            packed = builder.or_(packed, builder.shl(low, words([16 * k] * LANES)))
        return builder.bitcast(packed, floats)

    return quarters.dtype(quarters), emit


@intrinsic
def add_packed_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add each lane's four products to `sums`, which holds two 32-bit integers in each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        a, b = (
            builder.sext(builder.bitcast(one, _vector(ir.IntType(16), 4)), _vector(_I32, 4))
            for one in args[1:]
        )
        pairs = _add_neighbours(builder, builder.mul(a, b))
        total = builder.add(builder.bitcast(args[0], pairs.type), pairs)
        return builder.bitcast(total, args[0].type)

    return sums(sums, left, right), emit


@intrinsic
def unpack_sums(_: Any, sums: Any) -> Any:
    """The sums that `add_packed_products` made, as numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        whole = _add_neighbours(builder, builder.bitcast(args[0], _vector(_I32, 2)))
        return builder.sitofp(whole, args[0].type)

    return sums(sums), emit
