"""Scatter matrices of a tall regression: over some rows, pooled, and summed in threads."""

from collections.abc import Sequence

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.scatter import Scatter, dense_scatter
from fastsolve.linalg.sparse_scatter import sparse_scatter
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.regression.data import Regression, weighted_rows

# Blocks of rows that are worth a thread; tuned on the benchmark workloads.
_FLOPS_PER_BLOCK = 3e8
_READING_IN_COLUMNS = 30  # reading an entry costs as much as its products with so many columns
_FEWEST_ROWS_PER_COLUMN = 32  # so that the blocks' matrices stay small beside X
_MOST_BLOCKS = 16

_SCORE_PRECISION = 1e-5  # at worst; rounding errors seldom come near their bound


def scatter(regression: Regression, rows: Ints, stop: StopFlag) -> Scatter:
    """Summarise `rows`, whose weights are positive."""
    weights = regression.weights
    if regression.design.layout != SPARSE:
        return dense_scatter(regression.design, regression.y, rows, weights, stop)
    chosen = np.zeros(regression.design.n_rows)
    chosen[rows] = weights[rows] if weights.size else 1.0
    return sparse_scatter(regression.design, regression.y, chosen, stop)


@np.errstate(all="ignore")  # `holds_the_data` deals with values that are not finite
def pooled(parts: Sequence[Scatter]) -> Scatter:
    """The scatter of the parts' rows together. It only adds, so nothing cancels."""
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.weight for part in parts])
    shares = weights / weights.sum()
    origin = parts[int(weights.argmax())].origin
    offsets = np.array([(part.origin - origin) + part.shift for part in parts])
    shift = shares @ offsets
    offsets -= shift
    covariance = (offsets.T * shares) @ offsets
    for share, part in zip(shares, parts, strict=True):
        covariance += share * part.covariance
    return Scatter(
        weight=float(weights.sum()),
        origin=origin,
        shift=shift,
        covariance=covariance,
        rounding=shares @ np.array([part.rounding for part in parts]),
        passes=max(part.passes for part in parts),
    )


def _block_count(n: int, p: int) -> int:
    """A power of two, which shares out evenly among most numbers of threads."""
    by_cost = n * p * (p + _READING_IN_COLUMNS) / _FLOPS_PER_BLOCK
    by_memory = n / (_FEWEST_ROWS_PER_COLUMN * p)
    most = max(1, int(min(by_cost, by_memory, _MOST_BLOCKS)))
    return 1 << (most.bit_length() - 1)


def whole_scatter(regression: Regression, workers: int, stop: StopFlag) -> Scatter:
    """The scatter of all rows, summed over blocks that do not depend on `workers`."""
    rows = weighted_rows(regression)
    design = regression.design
    count = 1 if design.layout == SPARSE else _block_count(rows.size, design.n_columns)
    if count == 1:
        return scatter(regression, rows, stop)
    blocks = np.array_split(rows, count)
    parts = parallel_map(
        lambda block, _: scatter(regression, block, stop), blocks, workers, brief=True
    )
    with one_blas_thread():
        return pooled(parts)


def squared_errors(summary: Scatter, coefs: Floats, intercepts: Floats) -> Floats | None:
    """The mean squared error of each row of `coefs` there; None if rounding could blur it."""
    combination = np.column_stack([coefs, np.full(len(coefs), -1.0)])
    variances = np.einsum("ij,ij->i", combination @ summary.covariance, combination)
    biases = combination @ (summary.origin + summary.shift) + intercepts
    errors = variances + biases**2
    rounding = (np.abs(combination) @ np.sqrt(summary.rounding)) ** 2
    return errors if (rounding <= _SCORE_PRECISION * errors).all() else None
