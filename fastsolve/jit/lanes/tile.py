"""The inner loop of every matrix product, with all its sums held in registers."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastsolve.jit.lanes.arguments import integer, readable, tuple_of, writable
from fastsolve.jit.lanes.memory import FlatArray
from fastsolve.jit.lanes.vector import FUSED, I64, LANES, ZEROS, spread

# Without AVX-512 a vector takes two of sixteen registers, so only this many sums stay in them.
_SUMS_WITHOUT_AVX512 = 4


class _Tile(NamedTuple):
    """The arguments of `accumulate_tile`, as LLVM values."""

    values: FlatArray
    offsets: list[Any]
    step: Any
    top: Any
    bottom: Any
    bundles: list[FlatArray]
    out: FlatArray
    first: Any
    spacing: Any


@intrinsic
def accumulate_tile(
    _: Any,
    values: Any,
    offsets: Any,
    step: Any,
    top: Any,
    bottom: Any,
    bundles: Any,
    out: Any,
    first: Any,
    spacing: Any,
) -> Any:
    """Add the products of a few columns with a few bundles to `out`.

    For each column c of the tuple `offsets` and each b of the tuple `bundles`, add the sum over i
    from `top` to `bottom` of ``values[offsets[c] + i·step]·bundles[b][i]`` to the lanes of `out` at
    ``first + c·spacing + b·LANES``. Each sum is completed before it is added, so that a long run of
    calls rounds once a call, and not once a term.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        given = _Tile(*args)
        each_bundle = zip(bundles, cgutils.unpack_tuple(builder, given.bundles), strict=True)
        tile = given._replace(
            values=FlatArray(context, builder, values, given.values),
            offsets=cgutils.unpack_tuple(builder, given.offsets),
            bundles=[FlatArray(context, builder, kind, bundle) for kind, bundle in each_bundle],
            out=FlatArray(context, builder, out, given.out),
        )
        columns = range(len(offsets))
        has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2]
        at_once = len(columns) if has_avx512 else max(_SUMS_WITHOUT_AVX512 // len(bundles), 1)
        for start in columns[::at_once]:
            _accumulate(builder, tile, columns[start : start + at_once])

    signature = types.void(
        readable(values),
        tuple_of(integer, offsets),
        integer(step),
        integer(top),
        integer(bottom),
        tuple_of(readable, bundles),
        writable(out),
        integer(first),
        integer(spacing),
    )
    return signature, emit


def _accumulate(builder: Any, tile: _Tile, columns: range) -> None:
    """Emit one pass over the rows, for some of the columns."""
    sums = {
        (c, b): cgutils.alloca_once_value(builder, ZEROS)
        for c in columns
        for b in range(len(tile.bundles))
    }
    with cgutils.for_range(builder, tile.bottom, start=tile.top) as loop:
        row_start = builder.mul(loop.index, tile.step)
        bundle_start = builder.mul(loop.index, I64(LANES))
        entries = [bundle.load(bundle_start) for bundle in tile.bundles]
        for (c, b), running in sums.items():
            value = tile.values.entry(builder.add(tile.offsets[c], row_start))
            term = builder.fmul(spread(builder, value), entries[b], flags=FUSED)
            builder.store(builder.fadd(builder.load(running), term, flags=FUSED), running)
    for (c, b), running in sums.items():
        column_start = builder.add(tile.first, builder.mul(tile.spacing, I64(c)))
        position = builder.add(column_start, I64(b * LANES))
        tile.out.store(position, builder.fadd(tile.out.load(position), builder.load(running)))
