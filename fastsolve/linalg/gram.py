"""Reduce least squares to a root of its Gram matrix.

If RᵀR = XᵀX and Rᵀt = Xᵀy, then ‖y − Xw‖² and ‖t − Rw‖² differ by a constant, and R has no more
rows than columns. R comes from Cholesky's method with pivoting, so X may have dependent columns
(Higham, Accuracy and Stability of Numerical Algorithms, chapter 10).
"""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import pivoted_cholesky
from fastsolve.linalg.vectors import inner

ROUNDING = 64 * 2.0**-52  # of an entry of a Gram matrix, relative to its diagonal


@jit("entry")
def gram_root(gram: Floats) -> tuple[Floats, Ints, float]:
    """Return Rᵀ, where RᵀR = `gram` and R has as few rows as it can, but at least one.

    R is triangular with its columns in the order returned. The last value is its smallest pivot for
    unit columns, or 0 if the nonzero columns are dependent.
    """
    p = len(gram)
    norms = np.empty(p)
    inverse_norms = np.zeros(p)
    nonzero_columns = 0
    for j in range(p):
        norms[j] = math.sqrt(max(gram[j, j], 0.0))
        if norms[j] > 0.0:
            inverse_norms[j] = 1.0 / norms[j]
            nonzero_columns += 1

    # Factoring for unit columns makes the rank independent of their units.
    scaled = np.empty((p, p))
    for i in range(p):
        for j in range(p):
            scaled[i, j] = gram[i, j] * inverse_norms[i] * inverse_norms[j]
    order, rank = pivoted_cholesky(scaled, ROUNDING / 4)

    root = np.zeros((p, max(rank, 1)))
    for j in range(p):
        for i in range(min(j + 1, rank)):
            root[order[j], i] = scaled[j, i] * norms[order[j]]
    independent = 0 < rank == nonzero_columns
    return root, order, scaled[rank - 1, rank - 1] if independent else 0.0


@jit("step")
def root_target(root: Floats, order: Ints, cross: Floats, target: Floats) -> None:
    """Solve Rᵀt = `cross` into `target`, by forward substitution on the independent columns."""
    for k in range(root.shape[1]):
        column = root[order[k]]
        rest = cross[order[k]] - inner(column[:k], target)
        target[k] = rest / column[k] if column[k] != 0.0 else 0.0
