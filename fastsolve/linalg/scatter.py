"""The weighted scatter matrix of [X y], in one pass over a dense X."""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    accumulate_tile,
    load,
    load_at,
    load_first,
    padded,
    prefetch,
    splat,
    store,
)
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import ROW_MAJOR, Design
from fastsolve.linalg.products import EACH_LANE, eight_offsets
from fastsolve.linalg.vectors import copy, zeros

_BAND = 136  # rows packed at a time: three panels of them fit the first-level cache
_SAMPLE = 31  # rows, spread evenly, whose mean is the first guess at an origin


def longest_sum(n_rows: int) -> float:
    """How many additions a term of the scatter matrix goes through, each of which may round."""
    return _BAND + n_rows / _BAND


@jit("step")
def _pack(design: Design, y: Floats, rows: Ints, band: Floats) -> None:
    """Copy rows of [X y 1] into `band`, as one bundle for every eight columns."""
    p, values = design.n_columns, design.values
    if design.layout == ROW_MAJOR:
        for k in range(rows.size):
            for j in range(0, p, LANES):
                prefetch(values, rows[min(k + 2, rows.size - 1)] * p + j)
                store(band, j * _BAND + LANES * k, load_first(values, rows[k] * p + j, p - j))
    else:
        for j in range(0, p, LANES):
            at = eight_offsets(design.starts[:p], j, 1)
            ahead = (j + LANES) * design.n_rows if j + LANES < p else _BAND
            for k in range(rows.size):
                prefetch(values, ahead + (k & LANES - 1) * design.n_rows + rows[k])
                store(band, j * _BAND + LANES * k, load_at(values, at, rows[k]))
    for k in range(rows.size):
        band[(p & -LANES) * _BAND + p % LANES + LANES * k] = y[rows[k]]
        band[(p + 1 & -LANES) * _BAND + (p + 1) % LANES + LANES * k] = 1.0


@jit("step")
def _band_mean(band: Floats, rows: Ints, weights: Floats, origin: Floats) -> None:
    """The band's weighted mean, found so that a constant column's is exact."""
    for j in range(0, origin.size, LANES):
        first, shift, mass = load(band, j * _BAND), splat(0.0), 0.0
        for k in range(rows.size):
            weight = weights[rows[k]] if weights.size else 1.0
            shift += weight * (load(band, j * _BAND + LANES * k) - first)
            mass += weight
        store(origin, j, first + shift / mass)


@jit("inline")
def _prefetch_share(design: Design, rows: Ints, share: int, shares: int) -> None:
    """Ask for one of `shares` equal parts of `rows`."""
    p, n = design.n_columns, design.n_rows
    if design.layout == ROW_MAJOR:
        pieces = max(shares // _BAND, 1)
        k, length = share // pieces, p // pieces + LANES
        for j in range(0, length if k < rows.size else 0, LANES):
            prefetch(design.values, rows[k] * p + share % pieces * (p // pieces) + j)
    elif rows.size:
        for j in range(share, p, shares):
            for i in range(rows[0], min(rows[-1] + LANES, rows[0] + 6 * _BAND), LANES):
                prefetch(design.values, j * n + i)


@jit("step")
def _add_products(
    band: Floats, length: int, sums: Floats, stride: int, design: Design, ahead: Ints
) -> None:
    """Add the lower triangle of bandᵀ·band, and fetch the rows `ahead` meanwhile."""
    width, tile = band.size // _BAND, 0
    tiles = (width // LANES) ** 2 // 4
    for j in range(0, width, LANES):
        panel, out, paired = band[j * _BAND :], sums[j * stride :], (j + LANES) & -2 * LANES
        for i in range(0, paired, 2 * LANES):
            _prefetch_share(design, ahead, tile, tiles)
            pair, tile = (band[i * _BAND :], band[(i + LANES) * _BAND :]), tile + 1
            accumulate_tile(panel, EACH_LANE, LANES, 0, length, pair, out, i, stride)
        if paired == j:
            accumulate_tile(panel, EACH_LANE, LANES, 0, length, (panel,), out, j, stride)


@jit("step")
def mirror(sums: Floats) -> None:
    """Copy the lower triangle to the upper."""
    for j in range(len(sums)):
        for i in range(j):
            sums[i, j] = sums[j, i]


@jit("entry")
def scatter_about_origin(
    design: Design, y: Floats, rows: Ints, weights: Floats, given: Floats, stop: StopFlag
) -> tuple[Floats, Floats]:
    """Return Σ w·zzᵀ over `rows`, for z = [x y 1] − origin, and that origin.

    Unless it is `given`, the origin is the mean of a sample of the rows. Its last entry is zero, so
    the last row of sums holds the first moments and the total weight. The weights of `rows` are
    positive; an empty array stands for ones.
    """
    size = design.n_columns + 2
    width = padded(size)
    band, origin, roots = zeros(_BAND * width), zeros(width), zeros(_BAND)
    sums = zeros(width * (width + LANES)).reshape((width, width + LANES))
    flat = sums.reshape(sums.size)
    if given.size:
        copy(given, origin)
    else:
        sample = np.empty(min(rows.size, _SAMPLE), np.int64)
        for k in range(sample.size):
            sample[k] = rows[k * rows.size // sample.size]
        _pack(design, y, sample, band)
        _band_mean(band, sample, weights, origin)
        origin[size - 1] = 0.0
    for top in range(0, rows.size, _BAND):
        if stop_requested(stop):
            break
        chosen = rows[top : top + _BAND]
        _pack(design, y, chosen, band)
        for k in range(chosen.size):
            roots[k] = math.sqrt(weights[chosen[k]]) if weights.size else 1.0
        for j in range(0, width, LANES):
            panel = band[j * _BAND :]
            for k in range(chosen.size):
                store(panel, LANES * k, roots[k] * (load(panel, LANES * k) - load(origin, j)))
        _add_products(band, chosen.size, flat, sums.shape[1], design, rows[top + _BAND :][:_BAND])
    mirror(sums[:size])
    return sums[:size, :size], origin[: size - 1]
