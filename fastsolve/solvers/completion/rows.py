"""Single entries and single rows of a factored matrix."""

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.jit.kernel import jit
from fastsolve.linalg.lapack import solve_definite
from fastsolve.linalg.vectors import blend, fill, inner

_DAMPING = 1e-13  # a share of the diagonal, which lets Cholesky pass dependent factors


@jit("entry")
def entries_at(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """The entries of left·rightᵀ at any positions."""
    out = np.empty(rows.size)
    for e in range(rows.size):
        out[e] = inner(left[np.uint64(rows[e])], right[np.uint64(columns[e])])
    return out


@jit("entry")
def ridge_rows(starts: Ints, columns: Ints, values: Floats, right: Floats, ridge: float) -> Floats:
    """For each compressed row, the a that minimises ‖observed(values − right·a)‖² + ridge·‖a‖².

    The normal equations are slightly damped, so the caller has to check the answer.
    """
    rank = right.shape[1]
    left = np.zeros((starts.size - 1, rank))
    if rank == 0:
        return left
    gram = np.empty(rank * rank)  # only its upper triangle is used
    for i in range(starts.size - 1):
        fill(gram, 0.0)
        for e in range(starts[i], starts[i + 1]):
            row = right[columns[e]]
            blend(1.0, left[i], values[e], row, left[i])
            for k in range(rank):
                line = gram[k * rank + k : (k + 1) * rank]
                blend(1.0, line, row[k], row[k:], line)
        for k in range(rank):
            gram[k * rank + k] += ridge + _DAMPING * gram[k * rank + k] + 1e-300
        solve_definite(gram, rank, left[i])
    return left
