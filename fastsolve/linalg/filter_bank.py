"""One level of a periodic wavelet transform along one axis, in either direction.

This is Mallat's filter bank (1989) in polyphase form. A slice is all the values with one index
along the axis. Two streams of slices are gathered, filtered into two others, and put back. Analysis
reads the even and odd slices, and writes the coarse and the fine half; synthesis reverses that.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, load_first, padded, splat, store, store_first
from fastsolve.linalg.vectors import zeros

_STRIP = 4 * LANES  # values of each slice that are filtered at once, so that they stay in the cache


class Bank(NamedTuple):
    """Slice writes[a, m] is the sum over b and s of taps[a, b, s]·(slice reads[b, m + s])."""

    taps: Floats
    reads: Ints
    writes: Ints


@functools.lru_cache(maxsize=64)
def wavelet_bank(filters: tuple[tuple[float, ...], ...], length: int, analysis: bool) -> Bank:
    """For orthonormal low-pass and high-pass `filters`, centred as PyWavelets centres them."""
    taps = np.reshape(filters, (2, -1, 2)).transpose(0, 2, 1)
    half = length // 2
    lag = taps.shape[2] - 1  # the slices that a stream needs beyond its outputs
    streams = np.arange(2, dtype=np.int64)[:, None]
    places = np.arange(half + lag)
    interleaved = (2 * places + streams - lag) % length
    if analysis:
        return Bank(taps=taps.copy(), reads=interleaved, writes=half * streams + places[:half])
    return Bank(
        taps=taps.transpose(1, 0, 2)[:, :, ::-1].copy(),
        reads=half * streams + (places - lag) % half,
        writes=interleaved[:, :half].copy(),
    )


@jit("inline")
def _move(source: Floats, start: int, target: Floats, first: int, count: int) -> None:
    if count == 1:
        target[np.uint64(first)] = source[np.uint64(start)]
        return
    for i in range(0, count, LANES):
        store_first(target, first + i, count - i, load_first(source, start + i, count - i))


@jit("step")
def _filter(taps: Floats, width: int, size: int, streams: Floats) -> None:
    """In place, which is safe as each output depends only on what lies ahead of it."""
    upper = streams[0]
    lower = streams[1]
    for i in range(0, size, LANES):
        first = second = splat(0.0)
        for s in range(taps.shape[2]):
            a = load(upper, i + s * width)
            b = load(lower, i + s * width)
            first += taps[0, 0, s] * a + taps[0, 1, s] * b
            second += taps[1, 0, s] * a + taps[1, 1, s] * b
        store(upper, i, first)
        store(lower, i, second)


@jit("entry")
def apply_bank(bank: Bank, values: Floats, inner: int) -> None:
    """Transform, in place, the axis of a flat array whose slices are `inner` values long."""
    half = bank.writes.shape[1]
    width = min(inner, _STRIP)
    room = padded(bank.reads.shape[1] * width) + LANES
    streams = zeros(2 * room).reshape((2, room))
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
