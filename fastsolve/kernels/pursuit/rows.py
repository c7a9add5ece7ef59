"""The lengths of A's rows. In Ax = y they mean nothing, but a long row would hide the others."""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.kernels.design import ROW_MAJOR, SPARSE, Design, read_only
from fastsolve.kernels.jit import jit
from fastsolve.kernels.vectors import copy, inner, magnitudes

# A row this much shorter than the median is the rounding error of a zero row, like sin(kπ).
NEGLIGIBLE = 1e-12
_BALANCED = 32.0  # rows whose lengths are within this factor are solved as they are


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
    for i in range(n):
        squares[i] = math.sqrt(squares[i])
    return squares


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


@jit("entry")
def balancing_scales(lengths: Floats, balanced: float) -> Floats:
    """Powers of two that bring `lengths` near their median; none if all are `balanced` already."""
    longest, count = magnitudes(lengths)[1], count_above(lengths, 0.0)
    if count_above(lengths, longest / balanced) == count:
        return lengths[:0]
    median = longest
    while 2 * count_above(lengths, median) <= count:
        median /= 2.0
    if count_above(lengths, longest / balanced) == count_above(lengths, NEGLIGIBLE * median):
        return lengths[:0]
    scales = np.empty(lengths.size)
    for i in range(lengths.size):
        counted = lengths[i] > NEGLIGIBLE * median
        scales[i] = 2.0 ** float(round(math.log2(median / lengths[i]))) if counted else 1.0
    return scales


@jit("allocating")
def with_balanced_rows(design: Design, y: Floats) -> tuple[Design, Floats, bool]:
    """The same equations with rows of like length, and whether any had to be rescaled."""
    scales = balancing_scales(row_lengths(design), _BALANCED)
    if scales.size == 0:
        return design, y, False
    n, p = design.n_rows, design.n_columns
    values, target = np.empty(design.values.size), np.empty(n)
    copy(design.values, values)
    for e in range(values.size):
        if design.layout == SPARSE:
            values[e] *= scales[design.rows[e]]
        else:
            values[e] *= scales[e // p if design.layout == ROW_MAJOR else e % n]
    for i in range(n):
        target[i] = scales[i] * y[i]
    return Design(design.layout, n, p, read_only(values), design.starts, design.rows), target, True
