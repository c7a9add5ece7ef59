"""One connected component, rescaled so that the estimated covariance W has a unit diagonal."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    Lanes,
    load,
    load_at,
    load_first,
    padded,
    prefetch,
    splat,
    store,
    where_positive,
)
from fastsolve.linalg.products import eight_offsets
from fastsolve.linalg.vectors import on_cache_line, zeros
from fastsolve.solvers.graphical.structure import Data

# Rows of `Component.vectors`, each zero in its padding.
SCALE, SAMPLE, LIMIT, PRODUCT = range(4)


class Component(NamedTuple):
    """Matrices are flat, with rows `stride` apart; `dual` is zero in its padding."""

    data: Data
    variables: Ints
    stride: int
    dual: Floats  # W
    primal: Floats  # row j is the precision's, as of the last update of column j
    scratch: Floats
    vectors: Floats
    starts: Ints  # of each row


@jit("inline")
def _stride(size: int) -> int:
    return padded(size) | LANES  # an odd count of cache lines avoids set conflicts


@jit("entry")
def workspace_size(size: int) -> int:
    """The floats that the matrices of a component of `size` variables need."""
    return 3 * (size + LANES) * (size + 2 * LANES) + LANES


@jit("allocating")
def component(data: Data, variables: Ints, workspace: Floats) -> Component:
    size, stride = variables.size, _stride(variables.size)
    area, memory = padded(size) * stride, on_cache_line(workspace)
    vectors, starts = (
        zeros(4 * padded(size)).reshape((4, padded(size))),
        np.empty(padded(size), np.int64),
    )
    for i in range(starts.size):
        starts[i] = i * stride
    for i in range(size):
        vectors[SCALE, i] = 1.0 / data.deviations[variables[i]]
    matrices = memory[:area], memory[area : 2 * area], memory[2 * area : 3 * area]
    return Component(
        data, variables, stride, matrices[0], matrices[1], matrices[2], vectors, starts
    )


@jit("step")
def read_row(c: Component, matrix: Floats, j: int, out: Floats) -> None:
    """Row j of a whole matrix, at the component's columns, with the scaling of a covariance."""
    variables, scales, size = c.variables, c.vectors[SCALE], c.variables.size
    row, contiguous = variables[j] * c.data.deviations.size, variables[-1] - variables[0] < size
    for i in range(0, size, LANES):
        if contiguous:
            prefetch(matrix, row + variables[0] + i + c.data.deviations.size)
            entries = load_first(matrix, row + variables[0] + i, size - i)
        else:
            entries = load_at(matrix, eight_offsets(variables, i, 1), row)
        scale = load(scales, i)
        store(out, i, where_positive(scale, entries * scale * scales[j], splat(0.0)))


@jit("step")
def read_box(c: Component, j: int) -> None:
    """Fill SAMPLE and LIMIT: row j of W must lie within LIMIT of SAMPLE, off the diagonal."""
    limits, scales = c.vectors[LIMIT], c.vectors[SCALE]
    read_row(c, c.data.covariance, j, c.vectors[SAMPLE])
    if c.data.penalties.size:
        read_row(c, c.data.penalties, j, limits)
    else:
        for i in range(0, limits.size, LANES):
            store(limits, i, c.data.alpha * load(scales, i) * scales[j])
    c.vectors[SAMPLE, j], limits[j] = 0.0, np.inf


@jit("inline")
def transposed(matrix: Floats, stride: int, top: int, column: int) -> Lanes:
    """Eight entries down a column, from row `top`."""
    at = (0, stride, 2 * stride, 3 * stride, 4 * stride, 5 * stride, 6 * stride, 7 * stride)
    return load_at(matrix, at, top * stride + column)


@jit("step")
def mirror_lower(c: Component, matrix: Floats) -> None:
    """Copy the lower triangle over the upper."""
    size, stride = c.variables.size, c.stride
    for top in range(0, size, LANES):
        for i in range(top):
            store(matrix, i * stride + top, transposed(matrix, stride, top, i))
        for i in range(top, min(top + LANES, size)):
            for j in range(i + 1, min(top + LANES, size)):
                matrix[i * stride + j] = matrix[j * stride + i]
