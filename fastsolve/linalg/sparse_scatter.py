"""The sums of scatter.py for a sparse X, whose columns are transposed a band of rows at a time."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, RowIndices, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.design import Design
from fastsolve.linalg.scatter import Scatter, move_origin, summarise

_BAND = 512  # rows at a time; tuned on the benchmark workloads


class Band(NamedTuple):
    """Some rows of [X y 1] − origin, each as a list of its entries."""

    counts: RowIndices  # of the entries in each row
    columns: RowIndices
    values: Floats


@jit("step")
def _origin(values: Floats, rows: RowIndices, weights: Floats, total_weight: float) -> float:
    """The mean, found so that a constant column's is exact; or 0, if that cannot cancel."""
    first = shift = mass = 0.0
    for e in range(values.size):
        if mass == 0.0:
            first = values[e]
        shift += weights[rows[e]] * (values[e] - first)
        mass += weights[rows[e]]
    # A column that is zero on half the weight has a variance of at least half its mean square.
    if 2.0 * mass <= total_weight:
        return 0.0
    return first + (shift - (total_weight - mass) * first) / total_weight


@jit("inline")
def _append(band: Band, row: int, j: int, value: float) -> None:
    k = np.uint64(row)
    count = band.counts[k]
    band.columns[k, count] = j
    band.values[k, count] = value
    band.counts[k] = count + 1


@jit("step")
def _read(design: Design, y: Floats, origin: Floats, top: int, cursors: Ints, band: Band) -> None:
    """Fill the band from row `top`. `cursors` mark how far each column has been read."""
    p = design.n_columns
    bottom = min(top + _BAND, design.n_rows)
    for j in range(p):
        rows = design.rows[cursors[j] : design.starts[j + 1]]
        values = design.values[cursors[j] : design.starts[j + 1]]
        e = 0
        if origin[j] != 0.0:  # the shift fills in the column's zeros
            for i in range(top, bottom):
                value = 0.0
                if e < rows.size and rows[e] == i:
                    value = values[e]
                    e += 1
                _append(band, i - top, j, value - origin[j])
        while e < rows.size and rows[e] < bottom:
            _append(band, rows[e] - top, j, values[e])
            e += 1
        cursors[j] += e
    for i in range(top, bottom):
        _append(band, i - top, p, y[i] - origin[p])
        _append(band, i - top, p + 1, 1.0)


@jit("step")
def _add_products(band: Band, weights: Floats, sums: Floats) -> None:
    """Add to the lower triangle, and empty the band."""
    for k in range(weights.size):
        if weights[k] > 0.0:
            columns = band.columns[k]
            values = band.values[k]
            for a in range(np.int64(band.counts[k])):
                line = sums[columns[a]]
                amount = weights[k] * values[a]
                for b in range(a + 1):
                    line[columns[b]] += amount * values[b]
        band.counts[k] = 0


@jit("entry")
def sparse_scatter(design: Design, y: Floats, weights: Floats, stop: StopFlag) -> Scatter:
    """Summarise the rows of positive weight."""
    n = design.n_rows
    p = design.n_columns
    every_row = np.empty(n, np.uint32)
    total_weight = count = 0.0
    for i in range(n):
        every_row[i] = i
        total_weight += weights[i]
        count += weights[i] > 0.0
    origin = np.empty(p + 1)
    for j in range(p):
        stored = slice(design.starts[j], design.starts[j + 1])
        origin[j] = _origin(design.values[stored], design.rows[stored], weights, total_weight)
    origin[p] = _origin(y, every_row, weights, total_weight)

    shape = (_BAND, (p + 2) | 1)  # rows of odd length share no cache sets
    band = Band(
        counts=np.zeros(_BAND, np.uint32),
        columns=np.empty(shape, np.uint32),
        values=np.empty(shape),
    )
    cursors = np.empty(p, np.int64)
    additions = np.empty(p + 1)
    additions[p] = count
    passes = 0
    while True:
        sums = np.zeros((p + 2, p + 2))
        for j in range(p):
            cursors[j] = design.starts[j]
            additions[j] = design.starts[j + 1] - cursors[j] if origin[j] == 0.0 else count
        for top in range(0, n, _BAND):
            if stop_requested(stop):
                break
            _read(design, y, origin, top, cursors, band)
            _add_products(band, weights[top : top + _BAND], sums)
        passes += 1
        summary = summarise(sums, origin, additions, count, passes)
        if not move_origin(summary, origin):
            return summary
