"""Eight float64 values handled as one, for kernels that the auto-vectoriser cannot find.

LLVM maps the type to whatever the processor has: one AVX-512 register, two AVX2 ones, four NEON
ones. Arithmetic, ``abs``, ``min`` and ``max`` work lane by lane, and take a float on either side.

The arrays given to these functions must be one-dimensional, contiguous and float64; anything else
is a TypingError. A position in one counts from its start: unlike an index, a negative position
does not wrap, and is out of bounds. Positions are checked when Numba's bounds checks are on.

A *bundle* is eight vectors interleaved in one flat array: entry i of vector v is at LANES·i + v.
"""

from fastsolve.jit.lanes.arithmetic import (
    any_above,
    largest,
    low_bits_as_exponent,
    lowest_bit,
    padded,
    polynomial,
    positive_bits,
    splat,
    total,
    totals,
    where_positive,
)
from fastsolve.jit.lanes.memory import (
    broadcast,
    load,
    load_at,
    load_first,
    prefetch,
    store,
    store_first,
)
from fastsolve.jit.lanes.tile import accumulate_tile
from fastsolve.jit.lanes.vector import LANES, Lanes

__all__ = [
    "LANES",
    "Lanes",
    "accumulate_tile",
    "any_above",
    "broadcast",
    "largest",
    "load",
    "load_at",
    "load_first",
    "low_bits_as_exponent",
    "lowest_bit",
    "padded",
    "polynomial",
    "positive_bits",
    "prefetch",
    "splat",
    "store",
    "store_first",
    "total",
    "totals",
    "where_positive",
]
