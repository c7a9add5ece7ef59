"""Operations on whole vectors. Numba's array expressions would be slower to compile."""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    largest,
    load,
    load_first,
    padded,
    splat,
    store_first,
    total,
    where_positive,
)


@jit("step")
def fill(vector: Floats, value: float) -> None:
    for i in range(vector.size):
        vector[i] = value


@jit("step")
def copy(source: Floats, target: Floats) -> None:
    for i in range(source.size):
        target[i] = source[i]


@jit("step")
def blend(a: float, x: Floats, b: float, y: Floats, out: Floats) -> None:
    """out = a·x + b·y."""
    for i in range(0, out.size, LANES):
        rest = out.size - i
        store_first(out, i, rest, a * load_first(x, i, rest) + b * load_first(y, i, rest))


@jit("step")
def inner(x: Floats, y: Floats) -> float:
    sums = splat(0.0)
    for i in range(0, x.size, LANES):
        sums += load_first(x, i, x.size - i) * load_first(y, i, x.size - i)
    return float(total(sums))


@jit("inline")
def _halves(x: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to x (Veltkamp's split)."""
    stretched = (2.0**27 + 1.0) * x
    high = stretched - (stretched - x)
    return high, x - high


@jit("step")
def add_product(partial: tuple[float, float], a: float, b: float) -> tuple[float, float]:
    """Add a·b to a sum that carries its own rounding error, and so has twice the digits.

    `partial` is the sum and that error. The method is Dot2 of Ogita, Rump and Oishi (2005).
    """
    old_sum, old_error = partial
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product = a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    new_sum = old_sum + product
    added = new_sum - old_sum
    sum_error = (old_sum - (new_sum - added)) + (product - added)
    return new_sum, old_error + (product_error + sum_error)


@jit("inline")
def length(x: Floats) -> float:
    return math.sqrt(inner(x, x))


@jit("step")
def magnitudes(x: Floats) -> tuple[float, float]:
    """The sum and the greatest of |x|."""
    sums = top = splat(0.0)
    for i in range(0, x.size, LANES):
        size = abs(load_first(x, i, x.size - i))
        sums += size
        top = max(top, size)
    return total(sums), largest(top)


@jit("inline")
def take_largest(values: Floats, count: int) -> int:
    """Zero the largest of `count` values and return its position.

    The values are not negative, and are padded with zeros. The loops have no branch to mispredict.
    """
    # Each lane keeps its largest value, and the start of the block of eight in which it lay.
    best = starts = splat(0.0)
    for i in range(0, count, LANES):
        block = load(values, i)
        starts = where_positive(block - best, splat(i), starts)
        best = max(best, block)
    top = largest(best)
    start = int(largest(where_positive(top - best, splat(0.0), starts)))
    position = start
    for i in range(start, start + LANES):
        position = i if values[np.uint64(i)] == top else position
    values[position] = 0.0
    return position


@jit("allocating")
def on_cache_line(memory: Floats) -> Floats:
    """`memory` from its first cache line on."""
    address = np.int64(memory.ctypes.data >> 3)  # in doubles, of which a line holds LANES
    return memory[-address & (LANES - 1) :]


@jit("allocating")
def aligned(count: int) -> Floats:
    """An uninitialised vector of whole lanes that starts on a cache line."""
    return on_cache_line(np.empty(padded(count) + LANES))[: padded(count)]


@jit("allocating")
def zeros(count: int) -> Floats:
    """An `aligned` vector of zeros."""
    vector = aligned(count)
    fill(vector, 0.0)
    return vector


@jit("step")
def _draw_normals(rng: np.random.Generator, deviation: float, out: Floats) -> None:
    for i in range(out.size):
        out[i] = deviation * rng.standard_normal()


@jit("entry")
def normals(rng: np.random.Generator, count: int, deviation: float) -> Floats:
    """NumPy's own draws, in less than half its time."""
    values = np.empty(count)
    _draw_normals(rng, deviation, values)
    return values
