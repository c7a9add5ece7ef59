"""Decide whether unpenalised columns separate two classes, where Newton's method could not.

The solver stops by itself once a step raises some margins and lowers next to none. When the
separating directions are very few, it may instead run out of digits with some margins enormous.
And an outlier's margin moves so much faster than the rest that it looks like a separation.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats
from fastsolve.solvers.regression.families.smooth import OVERLAP

SEPARABLE = (
    "the classes are separable by unpenalised columns, so the likelihood has no maximum; "
    "penalise them, with alpha above 0"
)
CERTAIN = 15.0  # a margin beyond which a row has next to no say in the fit
_MOST_COLUMNS_DECOMPOSED = 2000
_FULL_RANK = 1e-12  # the least ratio of eigenvalues that counts as nonzero
_CLEAR_GAIN = 1e-7  # in the sum of the margins, along a direction that separates


def in_typical_units(columns: Any, centred: bool) -> sparse.csc_array:
    """The columns less their medians if `centred`, over their median nonzero magnitudes.

    Unlike a mean and a standard deviation, these do not follow an outlier.
    """
    columns = sparse.csc_array(columns)
    n = columns.shape[0]
    rows, values = [], []
    for start, end in zip(columns.indptr[:-1], columns.indptr[1:], strict=True):
        own_rows = columns.indices[start:end]
        own = columns.data[start:end]
        if centred and 2 * own.size > n:  # otherwise the median is zero
            own = np.bincount(own_rows, own, n)
            own = own - np.quantile(own, 0.5, method="lower")
            own_rows = np.arange(n)
        rows.append(own_rows[own != 0])
        own = own[own != 0]
        values.append(own / np.quantile(np.abs(own), 0.5, method="lower") if own.size else own)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), columns.shape)


def row_sizes(columns: Any) -> Floats:
    return np.asarray(abs(columns).max(axis=1).toarray().ravel())


def is_separable(
    free: Any, signs: Floats, scores: Floats | None, intercept: bool, positive: bool
) -> bool:
    """`free` holds the unpenalised columns. The `scores` of a finished fit may save time."""
    from scipy import optimize  # slow to import, and seldom needed

    count = free.shape[1]
    ones = np.ones((signs.size, int(intercept)))
    columns = sparse.hstack([in_typical_units(free, intercept), ones], "csr")
    # A row's length says nothing about which side of a plane it is on.
    signed = sparse.diags_array(signs / np.maximum(row_sizes(columns), 1e-300)) @ columns
    if scores is not None and count <= _MOST_COLUMNS_DECOMPOSED:
        # A separating direction leaves the doubtful rows where they are.
        doubtful = signed[signs * scores < CERTAIN]
        spectrum = np.linalg.eigvalsh((doubtful.T @ doubtful).toarray())
        if spectrum[0] > _FULL_RANK * spectrum[-1]:
            return False
    found = optimize.linprog(
        -signed.sum(axis=0),
        -signed,
        np.zeros(signs.size),
        bounds=[(0 if positive else -1, 1)] * count + [(-1, 1)] * intercept,
        options={"primal_feasibility_tolerance": OVERLAP},
    )
    return bool(found.success and found.fun < -_CLEAR_GAIN)
