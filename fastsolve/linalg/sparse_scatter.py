"""The weighted scatter matrix of [X y] for a sparse X, a band of rows at a time."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import Design
from fastsolve.linalg.scatter import mirror
from fastsolve.linalg.vectors import copy, zeros

_BAND = 512


class Band(NamedTuple):
    """Some rows of [X y 1] − origin, each as a list of its entries."""

    counts: Ints
    columns: Ints
    values: Floats


@jit("step")
def _origin(values: Floats, rows: RowIndices, weights: Floats, whole: float) -> float:
    """The mean, found so that a constant column's is exact; or 0, if that cannot cancel.

    A column that is zero on half the weight has a variance of at least half its mean square.
    """
    first = shift = mass = 0.0
    for e in range(values.size):
        first = first if mass else values[e]
        shift, mass = shift + weights[rows[e]] * (values[e] - first), mass + weights[rows[e]]
    return first + (shift - (whole - mass) * first) / whole if 2.0 * mass > whole else 0.0


@jit("inline")
def _append(band: Band, k: int, j: int, value: float) -> None:
    band.columns[k, band.counts[k]], band.values[k, band.counts[k]] = j, value
    band.counts[k] += 1


@jit("step")
def _read(design: Design, y: Floats, origin: Floats, top: int, cursors: Ints, band: Band) -> None:
    """Fill the band from row `top`. `cursors` mark how far each column has been read."""
    p, bottom = design.n_columns, min(top + _BAND, design.n_rows)
    for j in range(p):
        e, end = cursors[j], design.starts[j + 1]
        for i in range(top, bottom if origin[j] != 0.0 else top):
            stored = e < end and design.rows[e] == i
            _append(band, i - top, j, (design.values[e] if stored else 0.0) - origin[j])
            e += stored
        while e < end and design.rows[e] < bottom:
            _append(band, design.rows[e] - top, j, design.values[e])
            e += 1
        cursors[j] = e
    for i in range(top, bottom):
        _append(band, i - top, p, y[i] - origin[p])
        _append(band, i - top, p + 1, 1.0)


@jit("step")
def _add_products(band: Band, weights: Floats, sums: Floats) -> None:
    """Add to the lower triangle, and empty the band."""
    for k in range(weights.size):
        columns, values = band.columns[k], band.values[k]
        for a in range(band.counts[k] if weights[k] > 0.0 else 0):
            line, amount = sums[columns[a]], weights[k] * values[a]
            for b in range(a + 1):
                line[columns[b]] += amount * values[b]
        band.counts[k] = 0


@jit("entry")
def sparse_scatter(
    design: Design, y: Floats, weights: Floats, given: Floats, stop: StopFlag
) -> tuple[Floats, Floats]:
    """`scatter_about_origin` for the rows of positive weight."""
    n, p, whole = design.n_rows, design.n_columns, 0.0
    every, cursors, origin = np.empty(n, np.uint32), np.empty(p, np.int64), zeros(p + 1)[: p + 1]
    for i in range(n):
        every[i], whole = i, whole + weights[i]
    for j in range(p):
        cursors[j], end = design.starts[j], design.starts[j + 1]
        values, rows = design.values[cursors[j] : end], design.rows[cursors[j] : end]
        origin[j] = _origin(values, rows, weights, whole)
    origin[p] = _origin(y, every, weights, whole)
    copy(given, origin)
    shape, sums = (_BAND, (p + 2) | 1), np.zeros((p + 2, p + 2))  # odd rows share no cache sets
    band = Band(np.zeros(_BAND, np.int64), np.empty(shape, np.int64), np.empty(shape))
    for top in range(0, n, _BAND):
        if stop_requested(stop):
            break
        _read(design, y, origin, top, cursors, band)
        _add_products(band, weights[top : top + _BAND], sums)
    mirror(sums)
    return sums, origin
