"""Allocate, fill and copy vectors. Numba's slice assignment would be slower to compile."""

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, padded


@jit("step")
def fill(vector: Floats, value: float) -> None:
    for i in range(vector.size):
        vector[i] = value


@jit("step")
def copy(source: Floats, target: Floats) -> None:
    for i in range(source.size):
        target[i] = source[i]


@jit("allocating")
def on_cache_line(memory: Floats) -> Floats:
    """`memory` from its first cache line on."""
    return memory[-np.int64(memory.ctypes.data >> 3) & (LANES - 1) :]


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
