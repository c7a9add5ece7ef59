"""Move lanes from and to arrays. A position does not wrap: a negative one is out of bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsolve.jit.lanes.arguments import flat, integer, readable, tuple_of, vector, writable
from fastsolve.jit.lanes.vector import I32, I64, LANES, VECTOR, ZEROS, call_llvm, lanes_type, spread

ALIGNMENT = 8  # in bytes: a vector may start at any entry


class FlatArray:
    """Emits the reads and writes of one array, with bounds checks if they are on."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context = context
        self._builder = builder
        self._array = context.make_array(kind)(context, builder, value)

    def entry(self, position: Any) -> Any:
        self._check(position)
        return self._builder.load(self.unchecked_address(position))

    def load(self, position: Any) -> Any:
        return self._builder.load(self.address(position, I64(LANES)), align=ALIGNMENT)

    def store(self, position: Any, value: Any) -> None:
        self._builder.store(value, self.address(position, I64(LANES)), align=ALIGNMENT)

    def address(self, position: Any, count: Any) -> Any:
        """The address of a vector at `position`, of which `count` lanes will be used."""
        builder = self._builder
        if self._context.enable_boundscheck:
            with builder.if_then(builder.icmp_signed(">", count, I64(0))):
                self._check(position)
                self._check(builder.add(position, builder.sub(count, I64(1))))
        return builder.bitcast(self.unchecked_address(position), VECTOR.as_pointer())

    def unchecked_address(self, position: Any) -> Any:
        return self._builder.gep(self._array.data, [position])

    def _check(self, position: Any) -> None:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, position, self._array.nitems)


def _first_lanes(builder: Any, array: FlatArray, position: Any, count: Any) -> tuple[Any, Any]:
    """The address of a vector, and a mask of its first `count` lanes."""
    address = array.address(position, call_llvm(builder, "smin.i64", I64, count, I64(LANES)))
    lanes = ir.Constant(ir.VectorType(I64, LANES), list(range(LANES)))
    return address, builder.icmp_signed("<", lanes, spread(builder, count))


@intrinsic
def broadcast(_: Any, array: Any, position: Any) -> Any:
    """The entry at `position`, in every lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return spread(builder, FlatArray(context, builder, array, args[0]).entry(args[1]))

    return lanes_type(readable(array), integer(position)), emit


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The eight entries from `position`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return FlatArray(context, builder, array, args[0]).load(args[1])

    return lanes_type(readable(array), integer(position)), emit


@intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    """Write the eight entries from `position`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        FlatArray(context, builder, array, args[0]).store(args[1], args[2])

    return types.void(writable(array), integer(position), vector(value)), emit


@intrinsic
def load_first(_: Any, array: Any, position: Any, count: Any) -> Any:
    """At most `count` entries from `position`, and zero in the other lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = FlatArray(context, builder, array, args[0])
        address, mask = _first_lanes(builder, source, args[1], args[2])
        operands = address, I32(ALIGNMENT), mask, ZEROS
        return call_llvm(builder, "masked.load.v8f64.p0", VECTOR, *operands)

    return lanes_type(readable(array), integer(position), integer(count)), emit


@intrinsic
def store_first(_: Any, array: Any, position: Any, count: Any, value: Any) -> Any:
    """Write at most `count` entries from `position`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = FlatArray(context, builder, array, args[0])
        address, mask = _first_lanes(builder, target, args[1], args[2])
        operands = args[3], address, I32(ALIGNMENT), mask
        call_llvm(builder, "masked.store.v8f64.p0", ir.VoidType(), *operands)

    return types.void(writable(array), integer(position), integer(count), vector(value)), emit


@intrinsic
def load_at(_: Any, array: Any, offsets: Any, position: Any) -> Any:
    """The entry at ``position + offsets[lane]`` in each lane, for a tuple of eight offsets."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = FlatArray(context, builder, array, args[0])
        result = ZEROS
        for lane, offset in enumerate(cgutils.unpack_tuple(builder, args[1])):
            entry = source.entry(builder.add(args[2], offset))
            result = builder.insert_element(result, entry, I32(lane))
        return result

    return lanes_type(readable(array), tuple_of(integer, offsets, LANES), integer(position)), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Ask for an entry's cache line. The array may be of any type, and the position anywhere."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = FlatArray(context, builder, array, args[0]).unchecked_address(args[1])
        address = builder.bitcast(address, cgutils.voidptr_t)
        # The three constants ask for a read, kept in every level of the cache, of data.
        call_llvm(builder, "prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.void(flat(array), integer(position)), emit
