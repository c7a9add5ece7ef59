"""Products with a whole matrix or operator. Both sides are flat and row-major, `width` wide."""

from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import by_type, jit
from fastsolve.linalg.design import COLUMN_MAJOR, ROW_MAJOR, SPARSE, Design, stored_entries
from fastsolve.linalg.lapack import multiply
from fastsolve.linalg.vectors import fill

# Below this share of nonzeros in x, adding up columns beats BLAS.
# It was tuned on the benchmark workloads.
_SPARSE_SHARE = 0.5


@by_type
def forward(operator: Any, x: Floats, width: int, out: Floats) -> None:
    """out = A·x."""
    raise NotImplementedError


@by_type
def adjoint(operator: Any, y: Floats, width: int, out: Floats) -> None:
    """out = Aᴴ·y."""
    raise NotImplementedError


@jit("step")
def _add_columns(design: Design, x: Floats, width: int, out: Floats) -> None:
    """`forward`, reading only the columns where x is nonzero. If A is dense, `width` must be 1."""
    fill(out, 0.0)
    for at in range(design.n_columns * width):
        amount = x[at]
        if amount == 0.0:
            continue
        j = at // width
        if design.layout == SPARSE:
            k = at % width
            for e in stored_entries(design, j):
                out[np.uint64(design.rows[e] * width + k)] += amount * design.values[e]
        else:
            column = design.values[design.starts[j] : design.starts[j + 1]]
            for i in range(column.size):
                out[i] += amount * column[i]


@forward.register(Design)
@jit("step")
def _forward(design: Design, x: Floats, width: int, out: Floats) -> None:
    n, p = design.n_rows, design.n_columns
    by_columns = design.layout == SPARSE
    if design.layout == COLUMN_MAJOR and width == 1:
        nonzeros = 0
        for j in range(p):
            nonzeros += x[j] != 0.0
        by_columns = nonzeros < _SPARSE_SHARE * p
    if by_columns:
        _add_columns(design, x, width, out)
    else:
        multiply(design.values, design.layout == COLUMN_MAJOR, n, p, width, x, out)


@adjoint.register(Design)
@jit("step")
def _adjoint(design: Design, y: Floats, width: int, out: Floats) -> None:
    n, p = design.n_rows, design.n_columns
    if design.layout != SPARSE:
        multiply(design.values, design.layout == ROW_MAJOR, p, n, width, y, out)
        return
    for j in range(p):
        for k in range(width):
            product = 0.0
            for e in stored_entries(design, j):
                product += design.values[e] * y[np.uint64(design.rows[e] * width + k)]
            out[np.uint64(j * width + k)] = product
