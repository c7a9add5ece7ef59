"""Eight float64 values handled as one, for kernels that the auto-vectoriser cannot find.

LLVM maps the type to whatever the processor has: one AVX-512 register, two AVX2 ones, four NEON
ones. Arithmetic, ``abs``, ``min`` and ``max`` work lane by lane, and take a float on either
side.

A *bundle* is eight vectors interleaved in one flat array: entry i of vector v is at LANES·i + v.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastsolve.jit.kernel import jit

LANES = 8
Lanes = Any

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)
_FUSED = ("contract",)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("fastsolve.Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, LANES), None))


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, fastmath=flags)


def _address(context: Any, builder: Any, signature: Any, args: Any, count: Any) -> Any:
    """Point at `count` values of the array `args[0]`, from position `args[1]`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    first = args[1]
    if context.enable_boundscheck:
        for index in (first, builder.add(first, builder.sub(count, _I64(1)))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [first])


def _masked_address(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    count = _call(builder, "llvm.smin.i64", _I64, args[2], _I64(LANES))
    positions = ir.Constant(ir.VectorType(_I64, LANES), list(range(LANES)))
    mask = builder.icmp_signed("<", positions, _spread(builder, args[2]))
    pointer = _address(context, builder, signature, args, count)
    return builder.bitcast(pointer, _VECTOR.as_pointer()), mask


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _lanes(types.float64), lambda _, builder, __, args: _spread(builder, args[0])


@intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` in every lane, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, args, _I64(1))))

    return _lanes(array, types.int64), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes at `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, _I64(LANES))
        return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=8)

    return _lanes(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the lanes at `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, _I64(LANES))
        builder.store(args[2], builder.bitcast(pointer, _VECTOR.as_pointer()), align=8)

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """At most `count` lanes from `index`, and zero in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, mask = _masked_address(context, builder, signature, args)
        zeros = ir.Constant(_VECTOR, None)
        return _call(builder, "llvm.masked.load.v8f64.p0", _VECTOR, pointer, _I32(8), mask, zeros)

    return _lanes(array, types.int64, types.int64), emit


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Write at most `count` lanes at `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, mask = _masked_address(context, builder, signature, args)
        _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), args[3], pointer, _I32(8), mask)

    return types.void(array, types.int64, types.int64, _lanes), emit


@intrinsic
def load_at(_: Any, array: Any, offsets: Any, index: Any) -> Any:
    """``array[index + offsets[lane]]`` in each lane, for a tuple of offsets."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(_VECTOR, None)
        for lane, offset in enumerate(cgutils.unpack_tuple(builder, args[1])):
            place = args[0], builder.add(args[2], offset)
            value = builder.load(_address(context, builder, signature, place, _I64(1)))
            result = builder.insert_element(result, value, _I32(lane))
        return result

    return _lanes(array, offsets, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of ``array[index]``. The index may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))

    return types.void(array, types.int64), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name, zero = "llvm.vector.reduce.fadd.v8f64", ir.DoubleType()(-0.0)
        return _call(builder, name, zero.type, zero, args[0], flags=("reassoc",))

    return types.float64(_lanes), emit


@intrinsic
def totals(_: Any, values: Any) -> Any:
    """The `total` of each of a tuple of eight, side by side."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        parts, indices = cgutils.unpack_tuple(builder, args[0]), ir.VectorType(_I32, LANES)
        for run in (1, 2, 4):
            low = [
                i % run + i // (2 * run) * 2 * run + LANES * (i // run % 2) for i in range(LANES)
            ]
            masks = ir.Constant(indices, low), ir.Constant(indices, [i + run for i in low])
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [
                builder.fadd(*(builder.shuffle_vector(*pair, mask) for mask in masks))
                for pair in pairs
            ]
        return parts[0]

    return _lanes(values), emit


@intrinsic
def largest(_: Any, value: Any) -> Any:
    """The greatest lane; none may be NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = "llvm.vector.reduce.fmax.v8f64"
        return _call(builder, name, ir.DoubleType(), args[0], flags=("nnan",))

    return types.float64(_lanes), emit


@intrinsic
def positive_bits(_: Any, value: Any) -> Any:
    """An integer with a bit set for each lane above zero."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered(">", args[0], ir.Constant(_VECTOR, None))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), _I64)

    return types.int64(_lanes), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic
def where_positive(_: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `test` is above zero, and `otherwise` elsewhere."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered(">", args[0], ir.Constant(_VECTOR, None))
        return builder.select(mask, args[1], args[2])

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """By Horner's rule, for a tuple of coefficients with the highest power's first."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value, *rest = (_spread(builder, one) for one in cgutils.unpack_tuple(builder, args[0]))
        for term in rest:
            value = builder.fadd(builder.fmul(value, args[1], flags=_FUSED), term, flags=_FUSED)
        return value

    return _lanes(coefficients, _lanes), emit


@intrinsic
def low_bits_as_exponent(_: Any, value: Any) -> Any:
    """The powers of two whose biased exponents are the last twelve bits of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(_I64, LANES))
        return builder.bitcast(builder.shl(bits, _spread(builder, _I64(52))), _VECTOR)

    return _lanes(_lanes), emit


@intrinsic
def accumulate_tile(
    _: Any,
    values: Any,
    at: Any,
    step: Any,
    top: Any,
    bottom: Any,
    bundles: Any,
    out: Any,
    first: Any,
    spacing: Any,
) -> Any:
    """The inner loop of every matrix product, with all its sums held in registers.

    For each offset c in the tuple `at` and each b in the tuple `bundles`, add the sum over i from
    `top` to `bottom` of ``values[at[c] + i·step]·bundles[b][i]`` to the lanes of `out` at
    ``first + c·spacing + b·LANES``. Each sum is completed before it is added, so that a long run of
    calls rounds once a call, and not once a term.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def pointer(kind: Any, array: Any, index: Any, count: int) -> Any:
            place = _address(context, builder, types.void(kind), (array, index), _I64(count))
            return builder.bitcast(place, _VECTOR.as_pointer()) if count > 1 else place

        offsets, sources = (cgutils.unpack_tuple(builder, args[k]) for k in (1, 5))
        roomy = "+avx512f" in context.codegen().magic_tuple()[2]
        group = len(offsets) if roomy else 4 // len(sources)  # as many sums as there are registers
        for start in range(0, len(offsets), group):
            sums = {}
            for c, b in itertools.product(range(start, start + group), range(len(sources))):
                index = builder.add(
                    builder.mul(args[8], _I64(c)), builder.add(args[7], _I64(b * LANES))
                )
                home = pointer(out, args[6], index, LANES)
                sums[c, b] = home, cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
            with cgutils.for_range(builder, args[4], start=args[3]) as loop:
                row, entry = builder.mul(loop.index, args[2]), builder.mul(loop.index, _I64(LANES))
                entries = [
                    builder.load(pointer(bundles[0], one, entry, LANES), align=8) for one in sources
                ]
                for (c, b), (_, held) in sums.items():
                    value = builder.load(pointer(values, args[0], builder.add(offsets[c], row), 1))
                    term = builder.fmul(_spread(builder, value), entries[b], flags=_FUSED)
                    builder.store(builder.fadd(builder.load(held), term, flags=_FUSED), held)
            for home, held in sums.values():
                added = builder.fadd(builder.load(home, align=8), builder.load(held))
                builder.store(added, home, align=8)

    index = types.int64
    offsets = types.UniTuple(index, len(at))
    return types.void(values, offsets, index, index, index, bundles, out, index, index), emit


def _define(functions: list[Any], emit: Callable[..., Any]) -> None:
    """Give binary `functions` a meaning on lanes."""
    pairs = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _lanes if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(function, *pair)(
                lambda _, builder, __, args: emit(builder, *(_spread(builder, a) for a in args))
            )


_define([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define([operator.mul], lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
# A NaN on the right is passed over, as in Python's own max.
_define([min], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_define([max], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
type_callable(abs)(lambda _: lambda a: _lanes if a == _lanes else None)
type_callable(math.sqrt)(lambda _: lambda a: _lanes if a == _lanes else None)
lower_builtin(math.sqrt, _lanes)(
    lambda _, builder, __, args: _call(builder, "llvm.sqrt.v8f64", _VECTOR, args[0])
)
lower_builtin(abs, _lanes)(
    lambda _, builder, __, args: _call(builder, "llvm.fabs.v8f64", _VECTOR, args[0])
)


@jit("inline")
def any_above(value: Lanes, bound: Lanes) -> bool:
    """Whether some lane of `value` exceeds that of `bound`."""
    return bool(positive_bits(value - bound))


@jit("inline")
def padded(count: int) -> int:
    """`count` rounded up to whole lanes."""
    return (count + LANES - 1) & -LANES
