"""Decompositions of tall blocks in compiled code, by LAPACK.

A block is flat and row-major, with rows that are `stride` long. Only its first `width` columns
count, and the others hold zeros. LAPACK is column-major, so it sees the block's transpose.
"""

import math

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import LOWER, PLAIN, bind, multiply
from fastsolve.linalg.vectors import zeros

_LEFT, _NOT_UNIT, _VECTORS, _THIN = b"LNVS"
_potrf = bind("lapack", "dpotrf")
_trtri = bind("lapack", "dtrtri")
_trmm = bind("blas", "dtrmm")
_gelqf = bind("lapack", "dgelqf")
_orglq = bind("lapack", "dorglq")
_syevd = bind("lapack", "dsyevd")
_gesdd = bind("lapack", "dgesdd")

# Cholesky's Q loses orthogonality with the square of the block's condition number. It is used only
# if each column keeps this share of its square once the earlier columns are projected out.
LEAST_INDEPENDENCE = 0.01
_PANEL = 64  # columns of workspace that let LAPACK use its blocked algorithms


@jit("allocating")
def orthonormalise(block: Floats, rows: int, width: int) -> None:
    """Replace a block by the Q of its QR decomposition: by Cholesky if that is accurate."""
    stride = block.size // rows
    factor = zeros(stride * stride)
    squares = zeros(stride)
    for _ in range(2):
        multiply(block, True, stride, rows, stride, block, factor)
        for j in range(width):
            squares[j] = factor[j * stride + j]
        is_accurate = _potrf((LOWER, width, factor, stride)) == 0
        determinant = 1.0  # of the columns' cosines
        for j in range(width):
            independence = factor[j * stride + j] * factor[j * stride + j] / squares[j]
            is_accurate = is_accurate and independence > LEAST_INDEPENDENCE
            determinant *= independence
        if not is_accurate:
            break
        _trtri((LOWER, _NOT_UNIT, width, factor, stride))
        _trmm((_LEFT, LOWER, PLAIN, _NOT_UNIT, width, rows, 1.0, factor, stride, block, stride))
        # Many mild dependences can add up to a strong one, which a second pass repairs.
        if determinant > LEAST_INDEPENDENCE:
            return
    reflectors = zeros(stride)
    work = zeros(_PANEL * stride)
    _gelqf((width, rows, block, stride, reflectors, work, work.size))
    _orglq((width, rows, width, block, stride, reflectors, work, work.size))


@jit("allocating")
def singular_values_of_gram(gram: Floats, stride: int, width: int) -> Floats:
    """The descending singular values of B, from BᵀB, whose rows become B's right vectors."""
    values = zeros(stride)
    work = zeros(2 * width * width + _PANEL * width)
    integer_work = zeros(5 * width + 3)  # LAPACK needs only the room
    for e in range(gram.size):
        gram[e] = -gram[e]  # LAPACK's order is ascending
    problem = (_VECTORS, LOWER, width, gram, stride, values)
    _syevd(problem + (work, work.size, integer_work, integer_work.size))  # noqa: RUF005
    floor = 1e-300 - 1e-30 * values[0]  # so that callers may divide by them
    for k in range(width):
        values[k] = math.sqrt(max(-values[k], floor))
    return values


@jit("allocating")
def decompose(block: Floats, rows: int, width: int, values: Floats, right: Floats) -> Floats:
    """Use up a block for its left singular vectors. Fill in `values`, and the rows of `right`."""
    stride = block.size // rows
    left = zeros(block.size)
    work = zeros(4 * width * width + _PANEL * (width + rows))
    integer_work = zeros(8 * width)  # LAPACK needs only the room
    problem = (_THIN, width, rows, block, stride, values, right, stride, left, stride)
    _gesdd(problem + (work, work.size, integer_work))  # noqa: RUF005
    return left
