"""The duality gap: the optimum is at least log det W + p, for any definite W within alpha of S."""

from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    load,
    lowest_bit,
    positive_bits,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.linalg.lapack import log_determinant
from fastsolve.solvers.graphical.component import LIMIT, SAMPLE, Component, read_box

_GAP_ROUNDING = 4 * 2.0**-52  # relative to the total size of its terms


class Certificate(NamedTuple):
    """Of the rescaled component. A log-determinant is −inf if its matrix is not definite."""

    linear: float  # tr(SΘ) plus the penalty
    log_det: float  # of Θ
    dual_log_det: float
    gap: float
    rounding: float  # the gap's own error


@jit("step")
def symmetrise(c: Component) -> None:
    """Average the two estimates of each entry of the precision; zero it if their signs differ."""
    primal, stride = c.primal, c.stride
    for j in range(c.variables.size):
        for first in range(0, c.variables.size, LANES):
            bits = positive_bits(abs(load(primal, j * stride + first)))
            while bits:
                i, bits = first + lowest_bit(bits), bits & (bits - 1)
                one, other = primal[j * stride + i], primal[i * stride + j]
                agreed = 0.5 * (one + other) if one * other > 0.0 else 0.0
                primal[j * stride + i] = primal[i * stride + j] = agreed


@jit("step")
def shifted_log_det(c: Component, matrix: Floats, shift: float) -> float:
    """log det(matrix + shift·I), by way of the scratch matrix."""
    size = c.variables.size
    for j in range(size):
        for i in range(j * c.stride + (j & -LANES), j * c.stride + size, LANES):
            store(c.scratch, i, load(matrix, i))
        c.scratch[j * c.stride + j] += shift
    return log_determinant(c.scratch, size, c.stride)


@jit("step")
def certify(c: Component, snap: bool) -> Certificate:
    """Score the symmetric primal, and leave the dual point in the scratch matrix's lower triangle.

    W is clipped into the box. To `snap` also moves it to the bound wherever Θ is nonzero, as at the
    optimum, which makes the gap second order in the error.
    """
    size, log_det = c.variables.size, shifted_log_det(c, c.primal, 0.0)
    linear = magnitude = splat(0.0)
    for j in range(size):
        read_box(c, j)
        row, c.vectors[LIMIT, j] = j * c.stride, 0.0
        c.vectors[SAMPLE, j] = 1.0
        for i in range(0, size, LANES):
            sample, limit, entry = (
                load(c.vectors[SAMPLE], i),
                load(c.vectors[LIMIT], i),
                load(c.primal, row + i),
            )
            low, high = sample - limit, sample + limit
            bound, dual = where_positive(entry, high, low), max(low, load(c.dual, row + i))
            dual = where_positive(high - dual, dual, high)
            store(c.scratch, row + i, where_positive(abs(entry), bound, dual) if snap else dual)
            linear += where_positive(abs(entry), entry * bound, splat(0.0))
            magnitude += abs(entry)
    dual_log_det = log_determinant(c.scratch, size, c.stride)
    gap = abs(total(linear) - size - log_det - dual_log_det)
    return Certificate(total(linear), log_det, dual_log_det, gap, _GAP_ROUNDING * total(magnitude))
