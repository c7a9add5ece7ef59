"""The weighted mean and covariance of [X y], in one pass over a dense X.

The sums Σ w·zzᵀ are taken for z = [x y 1] − origin, with an origin near the mean so that they do
not cancel (the shifted-data algorithm of Chan, Golub and LeVeque, 1983). The last row of the sums
holds the first moments and the total weight.
"""

import math
from typing import NamedTuple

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
from fastsolve.linalg.vectors import fill, zeros

EPSILON = 2.0**-52
_MOST_PASSES = 9  # each origin is some sixteen digits nearer to the mean than the last
_FAR = 2.0  # standard deviations from the mean, beyond which an origin is replaced
_BAND = 136  # rows packed at a time: three panels of them fit the first-level cache
_SAMPLE = 31  # rows, spread evenly, whose mean is the first guess at an origin


class Scatter(NamedTuple):
    """The total weight, mean and covariance of [X y] over some rows."""

    weight: float
    origin: Floats
    shift: Floats  # the mean less the origin; their sum would round away digits that pooling needs
    covariance: Floats
    rounding: Floats  # entry (i, j) of the covariance is right to √(rounding[i]·rounding[j])
    passes: int  # over those rows


@jit("allocating")
def summarise(
    sums: Floats, origin: Floats, additions: Floats, longest: float, passes: int
) -> Scatter:
    """Turn the lower triangle of the sums about `origin` into a `Scatter`.

    A term of column j went through `additions[j]` roundings, and none through more than `longest`.
    """
    size = additions.size
    weight = sums[size, size]
    own_origin = np.empty(size)
    shift = np.empty(size)
    rounding = np.empty(size)
    covariance = np.empty((size, size))
    for j in range(size):
        own_origin[j] = origin[j]
        shift[j] = sums[size, j] / weight
        rounding[j] = EPSILON * (additions[j] * sums[j, j] / weight + longest * shift[j] * shift[j])
        for i in range(j + 1):
            covariance[j, i] = covariance[i, j] = sums[j, i] / weight - shift[i] * shift[j]
    return Scatter(
        weight=weight,
        origin=own_origin,
        shift=shift,
        covariance=covariance,
        rounding=rounding,
        passes=passes,
    )


@jit("step")
def move_origin(summary: Scatter, origin: Floats) -> bool:
    """Move `origin` to the mean wherever the variance cancelled, and say if to sum again."""
    moved = False
    for j in range(summary.shift.size):
        shift = summary.shift[j]
        if shift * shift > _FAR * _FAR * summary.covariance[j, j]:
            moved |= origin[j] + shift != origin[j]
            origin[j] += shift
    return moved and summary.passes < _MOST_PASSES


@jit("inline")
def _place(j: int) -> int:
    """Where column j starts in a band. Its later rows follow at steps of LANES."""
    return (j - j % LANES) * _BAND + j % LANES


@jit("step")
def _pack(design: Design, y: Floats, rows: Ints, band: Floats) -> None:
    """Copy rows of [X y 1] into `band`, as one panel for every eight columns."""
    p = design.n_columns
    values = design.values
    if design.layout == ROW_MAJOR:
        for k in range(rows.size):
            start = rows[k] * p
            ahead = rows[min(k + 2, rows.size - 1)] * p
            for j in range(0, p, LANES):
                prefetch(values, ahead + j)
                store(band, j * _BAND + LANES * k, load_first(values, start + j, p - j))
    else:
        for j in range(0, p, LANES):
            offsets = eight_offsets(design.starts[:p], j, 1)
            ahead = (j + LANES) * design.n_rows if j + LANES < p else _BAND
            for k in range(rows.size):
                prefetch(values, ahead + (k & LANES - 1) * design.n_rows + rows[k])
                store(band, j * _BAND + LANES * k, load_at(values, offsets, rows[k]))
    responses = band[_place(p) :]
    ones = band[_place(p + 1) :]
    for k in range(rows.size):
        responses[np.uint64(LANES * k)] = y[np.uint64(rows[k])]
        ones[np.uint64(LANES * k)] = 1.0


@jit("step")
def _band_mean(band: Floats, rows: Ints, weights: Floats, mean: Floats) -> None:
    """The band's weighted mean, found so that a constant column's is exact."""
    for j in range(0, mean.size, LANES):
        first = load(band, j * _BAND)
        shift = splat(0.0)
        mass = 0.0
        for k in range(rows.size):
            weight = weights[rows[k]] if weights.size else 1.0
            shift += weight * (load(band, j * _BAND + LANES * k) - first)
            mass += weight
        store(mean, j, first + shift / mass)


@jit("step")
def _centre(band: Floats, origin: Floats, root_weights: Floats) -> None:
    for j in range(0, origin.size, LANES):
        panel = band[j * _BAND :]
        centre = load(origin, j)
        for k in range(root_weights.size):
            store(panel, LANES * k, root_weights[k] * (load(panel, LANES * k) - centre))


@jit("inline")
def _prefetch_share(design: Design, rows: Ints, share: int, shares: int) -> None:
    """Ask for one of `shares` equal parts of `rows`."""
    p = design.n_columns
    if design.layout == ROW_MAJOR:
        pieces = max(shares // _BAND, 1)  # of each row
        k = share // pieces
        if k < rows.size:
            start = rows[k] * p + share % pieces * (p // pieces)
            for j in range(0, p // pieces + LANES, LANES):
                prefetch(design.values, start + j)
    elif rows.size:
        end = min(rows[-1] + LANES, rows[0] + 6 * _BAND)
        for j in range(share, p, shares):
            for i in range(rows[0], end, LANES):
                prefetch(design.values, j * design.n_rows + i)


@jit("step")
def _add_products(
    band: Floats, length: int, sums: Floats, stride: int, design: Design, ahead: Ints
) -> None:
    """Add the lower triangle of bandᵀ·band, and fetch the rows `ahead` meanwhile."""
    width = band.size // _BAND
    tiles = (width // LANES) ** 2 // 4
    tile = 0
    for j in range(0, width, LANES):
        panel = band[j * _BAND :]
        out = sums[j * stride :]
        # Panels are taken two at a time, which may leave the one on the diagonal over.
        paired = (j + LANES) & -2 * LANES
        for i in range(0, paired, 2 * LANES):
            _prefetch_share(design, ahead, tile, tiles)
            tile += 1
            pair = (band[i * _BAND :], band[(i + LANES) * _BAND :])
            accumulate_tile(panel, EACH_LANE, LANES, 0, length, pair, out, i, stride)
        if paired == j:
            accumulate_tile(panel, EACH_LANE, LANES, 0, length, (panel,), out, j, stride)


@jit("entry")
def dense_scatter(
    design: Design, y: Floats, rows: Ints, weights: Floats, stop: StopFlag
) -> Scatter:
    """Summarise `rows`, whose weights are positive. An empty `weights` stands for ones."""
    p = design.n_columns
    width = padded(p + 2)
    stride = width + LANES
    band = zeros(_BAND * width)
    root_weights = zeros(_BAND)
    sums = zeros(width * stride)
    longest = _BAND + rows.size / _BAND  # a term is summed within its band, and then over bands
    additions = np.empty(p + 1)
    fill(additions, longest)

    sample = np.empty(min(rows.size, _SAMPLE), np.int64)
    for k in range(sample.size):
        sample[k] = rows[k * rows.size // sample.size]
    origin = zeros(width)
    _pack(design, y, sample, band)
    _band_mean(band, sample, weights, origin)
    origin[p + 1] = 0.0  # the column of ones stays as it is

    passes = 0
    while True:
        for top in range(0, rows.size, _BAND):
            if stop_requested(stop):
                break
            chosen = rows[top : top + _BAND]
            for k in range(chosen.size):
                root_weights[k] = math.sqrt(weights[chosen[k]]) if weights.size else 1.0
            _pack(design, y, chosen, band)
            _centre(band, origin, root_weights[: chosen.size])
            _add_products(band, chosen.size, sums, stride, design, rows[top + _BAND :][:_BAND])
        passes += 1
        summary = summarise(sums.reshape((width, stride)), origin, additions, longest, passes)
        if not move_origin(summary, origin):
            return summary
        fill(sums, 0.0)
