"""Rescale rows or columns to like lengths, by powers of two, which add no rounding error.

In Ax = y the length of a row means nothing, but a long row would hide the others from a residual.
"""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.design import ROW_MAJOR, SPARSE, Design, read_only
from fastsolve.linalg.rounding import LARGEST_VALUE, TINY
from fastsolve.linalg.vectors import inner, magnitudes

BALANCED = 32.0  # rows or columns whose lengths are within this factor are solved as they are
_NEGLIGIBLE = 1e-12  # of the median row's length
_FULL = 0.99  # the share of a row's entries that rounding leaves nonzero
_UNDERFLOWING = 1e-140  # a shorter row may have lost the squares of its entries


@jit("inline")
def _row_of(design: Design, entry: int) -> int:
    """The row of ``design.values[entry]``."""
    if design.layout == SPARSE:
        return int(design.rows[entry])
    return entry // design.n_columns if design.layout == ROW_MAJOR else entry % design.n_rows


@jit("allocating")
def row_lengths(design: Design) -> Floats:
    n, p = design.n_rows, design.n_columns
    squares = np.zeros(n)
    if design.layout == ROW_MAJOR:
        for i in range(n):
            row = design.values[i * p : (i + 1) * p]
            squares[i] = inner(row, row)
    elif design.layout == SPARSE:
        for e in range(design.starts[p]):
            squares[design.rows[e]] += design.values[e] ** 2
    else:
        for j in range(p):
            column = design.values[j * n : (j + 1) * n]
            for i in range(n):
                squares[i] += column[i] * column[i]
    lengths = squares  # The roots are taken in place.
    for i in range(n):
        lengths[i] = math.sqrt(squares[i])
    if count_above(lengths, _UNDERFLOWING) < n:
        # Squares may have underflowed, but no row is shorter than its greatest entry.
        for e in range(design.values.size):
            i = _row_of(design, e)
            lengths[i] = max(lengths[i], abs(design.values[e]))
    return lengths


@jit("step")
def count_above(lengths: Floats, bound: float) -> int:
    count = 0
    for i in range(lengths.size):
        count += lengths[i] > bound
    return count


@jit("entry")
def is_balanced(lengths: Floats, factor: float) -> bool:
    """Whether all `lengths` are positive, and within `factor` of one another."""
    return count_above(lengths, magnitudes(lengths)[1] / factor) == lengths.size


@jit("step")
def _rough_median(lengths: Floats) -> float:
    """The median of the positive `lengths`, to within a factor of two.

    It halves the longest until most lie above, which needs no sort and so compiles quickly.
    """
    median = magnitudes(lengths)[1]
    count = count_above(lengths, 0.0)
    while 2 * count_above(lengths, median) <= count:
        median /= 2.0
    return float(median)


@jit("entry")
def balancing_scales(lengths: Floats, balanced: float) -> Floats:
    """Powers of two that bring `lengths` near their median; none if all are `balanced` already.

    A length of zero keeps a scale of 1. Any other counts, however short.
    """
    longest = magnitudes(lengths)[1]
    if count_above(lengths, longest / balanced) == count_above(lengths, 0.0):
        return lengths[:0]
    median = _rough_median(lengths)
    scales = np.empty(lengths.size)
    for i in range(lengths.size):
        ratio = min(max(median / lengths[i], TINY), 1.0 / TINY) if lengths[i] > 0.0 else 1.0
        scales[i] = 2.0 ** float(round(math.log2(ratio)))
    return scales


@jit("entry")
def equation_scales(lengths: Floats, y: Floats, balanced: float) -> Floats:
    """`balancing_scales` for the rows of Ax = y, as far as they keep the real `y` in range."""
    scales = balancing_scales(lengths, balanced)
    for i in range(scales.size):
        if scales[i] * abs(y[i]) > LARGEST_VALUE:
            scales[i] = LARGEST_VALUE / abs(y[i])
    return scales


@jit("allocating")
def _ignore_rounded_rows(design: Design, y: Floats, scales: Floats) -> None:
    """Leave the tiny rows unscaled if all look like rounding errors of zero rows, as sin(kπ) is.

    Such a row asks for exactly 0, and yet is mostly nonzero. An equation in tiny units asks for 0
    only by missing the solution's support, which takes a sparse row.
    """
    nonzeros = np.zeros(scales.size)
    for e in range(design.values.size):
        nonzeros[_row_of(design, e)] += design.values[e] != 0.0
    for i in range(scales.size):
        is_full = nonzeros[i] >= _FULL * (design.n_columns - 1)
        if scales[i] > 1.0 / _NEGLIGIBLE and (y[i] != 0.0 or not is_full):
            return
    for i in range(scales.size):
        if scales[i] > 1.0 / _NEGLIGIBLE:
            scales[i] = 1.0


@jit("allocating")
def with_balanced_rows(design: Design, y: Floats) -> tuple[Design, Floats, bool]:
    """The same equations with rows of like length, and whether any had to be rescaled."""
    scales = equation_scales(row_lengths(design), y, BALANCED)
    if scales.size == 0:
        return design, y, False
    _ignore_rounded_rows(design, y, scales)
    n, p = design.n_rows, design.n_columns
    values = np.empty(design.values.size)
    for e in range(values.size):
        values[e] = design.values[e] * scales[np.uint64(_row_of(design, e))]
    target = np.empty(n)
    for i in range(n):
        target[i] = scales[i] * y[i]
    return Design(design.layout, n, p, read_only(values), design.starts, design.rows), target, True
