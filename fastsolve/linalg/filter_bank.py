"""One level of a periodic wavelet transform along one axis, in either direction.

Two streams of slices are gathered, filtered into two others, and put back. Analysis reads the even
and odd slices and writes the two halves; synthesis does the reverse.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, load_first, padded, splat, store, store_first
from fastsolve.linalg.vectors import aligned, fill


class Bank(NamedTuple):
    """Slice writes[a, m] is the sum over b and s of taps[a, b, s]·(slice reads[b, m + s])."""

    taps: Floats
    reads: Ints
    writes: Ints


@functools.lru_cache(maxsize=64)
def wavelet_bank(filters: tuple[tuple[float, ...], ...], length: int, analysis: bool) -> Bank:
    """For orthonormal low-pass and high-pass `filters`, centred as PyWavelets centres them."""
    taps = np.reshape(filters, (2, -1, 2)).transpose(0, 2, 1)
    half, lag, streams = length // 2, taps.shape[2] - 1, np.arange(2, dtype=np.int64)[:, None]
    places = np.arange(half + lag)
    interleaved = (2 * places + streams - lag) % length
    if analysis:
        return Bank(taps.copy(), interleaved, half * streams + places[:half])
    adjoint = taps.transpose(1, 0, 2)[:, :, ::-1].copy()
    return Bank(adjoint, half * streams + (places - lag) % half, interleaved[:, :half].copy())


@jit("inline")
def _move(source: Floats, start: int, target: Floats, first: int, count: int) -> None:
    if count == 1:
        target[first] = source[start]
        return
    for i in range(0, count, LANES):
        store_first(target, first + i, count - i, load_first(source, start + i, count - i))


@jit("step")
def _filter(taps: Floats, width: int, size: int, streams: Floats) -> None:
    """In place, which is safe as each output depends only on what lies ahead of it."""
    upper, lower = streams[0], streams[1]
    for i in range(0, size, LANES):
        first = second = splat(0.0)
        for s in range(taps.shape[2]):
            a, b = load(upper, i + s * width), load(lower, i + s * width)
            first += taps[0, 0, s] * a + taps[0, 1, s] * b
            second += taps[1, 0, s] * a + taps[1, 1, s] * b
        store(upper, i, first)
        store(lower, i, second)


@jit("entry")
def apply_bank(bank: Bank, values: Floats, inner: int) -> None:
    """Transform, in place, the axis of a flat array whose slices are `inner` values long."""
    half, width = bank.writes.shape[1], min(inner, 4 * LANES)  # a strip that stays in the cache
    room = padded(bank.reads.shape[1] * width) + LANES
    memory = aligned(2 * room)
    fill(memory, 0.0)
    streams = memory[: 2 * room].reshape((2, room))
    for block in range(0, values.size, 2 * half * inner):
        for start in range(block, block + inner, width):
            count = min(width, block + inner - start)
            for b in range(2):
                for m in range(bank.reads.shape[1]):
                    _move(values, start + bank.reads[b, m] * inner, streams[b], m * width, count)
            _filter(bank.taps, width, half * width, streams)
            for a in range(2):
                for m in range(half):
                    _move(streams[a], m * width, values, start + bank.writes[a, m] * inner, count)
