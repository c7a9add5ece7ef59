"""Products with a whole matrix or operator. Both sides are flat and row-major, `width` wide."""

from typing import Any

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import by_type, jit
from fastsolve.linalg.design import COLUMN_MAJOR, ROW_MAJOR, SPARSE, Design
from fastsolve.linalg.lapack import multiply
from fastsolve.linalg.vectors import fill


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
    fill(out, 0.0)
    for at in range(design.n_columns * width):
        if x[at] != 0.0:
            j, k, amount = at // width, at % width, x[at]
            column = design.values[design.starts[j] : design.starts[j + 1]]
            if design.layout == SPARSE:
                rows = design.rows[design.starts[j] :]
                for e in range(column.size):
                    out[rows[e] * width + k] += amount * column[e]
            else:
                for i in range(column.size):
                    out[i] += amount * column[i]


@forward.register(Design)
@jit("step")
def _forward(design: Design, x: Floats, width: int, out: Floats) -> None:
    n, p, count = design.n_rows, design.n_columns, 0
    for j in range(p * width):
        count += x[j] != 0.0
    if design.layout == SPARSE or (design.layout == COLUMN_MAJOR and width == 1 and 2 * count < p):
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
            product, entries = 0.0, y[k:]
            for e in range(design.starts[j], design.starts[j + 1]):
                product += design.values[e] * entries[design.rows[e] * width]
            out[j * width + k] = product
