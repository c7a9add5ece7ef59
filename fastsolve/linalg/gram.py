"""Rows that have a given Gram matrix."""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import pivoted_cholesky

ROUNDING = 64 * 2.0**-52  # of an entry of a Gram matrix, relative to its diagonal


@jit("entry")
def gram_root(gram: Floats) -> tuple[Floats, Ints, float]:
    """Return Rᵀ, where RᵀR = `gram` and R has as few rows as it can, but at least one.

    R is triangular with its columns in the order returned. The last value is its smallest pivot for
    unit columns, or 0 if the nonzero columns are dependent.
    """
    p = len(gram)
    scaled, norms, inverse, used = np.empty((p, p)), np.empty(p), np.empty(p), 0
    for j in range(p):
        norms[j] = math.sqrt(max(gram[j, j], 0.0))
        inverse[j], used = 1.0 / norms[j] if norms[j] > 0.0 else 0.0, used + (norms[j] > 0.0)
    for i in range(p):
        for j in range(p):
            scaled[i, j] = gram[i, j] * inverse[i] * inverse[j]
    order, rank = pivoted_cholesky(scaled, ROUNDING / 4)
    root = np.zeros((p, max(rank, 1)))
    for j in range(p):
        for i in range(min(j + 1, rank)):
            root[order[j], i] = scaled[j, i] * norms[order[j]]
    return root, order, scaled[rank - 1, rank - 1] if 0 < rank == used else 0.0
