"""Decide whether unpenalised columns separate two classes, where Newton's method could not.

The solver stops by itself once a step raises some margins and lowers none. When the separating
directions are very few, it may instead run out of digits with some margins enormous.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats

SEPARABLE = (
    "the classes are separable by unpenalised columns, so the likelihood has no maximum; "
    "penalise them, with alpha above 0"
)
_CERTAIN, ENORMOUS = 15.0, 100.0


def is_separable(free: Any, signs: Floats, scores: Floats, intercept: bool, positive: bool) -> bool:
    """`free` holds the unpenalised columns, and `scores` the solver's last fit."""
    margins, count = signs * scores, free.shape[1]
    from scipy import optimize  # slow to import, and seldom needed

    columns = sparse.hstack([sparse.csr_array(free), np.ones((signs.size, int(intercept)))], "csr")
    signed = sparse.csr_array(
        columns.multiply(signs[:, None]).multiply(1 / sparse.linalg.norm(columns, axis=0))
    )
    # A separating direction leaves the doubtful rows where they are.
    doubtful = signed[margins < _CERTAIN]
    if count <= 2000 and np.linalg.eigvalsh((doubtful.T @ doubtful).toarray())[0] > 1e-12:
        return False
    bounds = [(0 if positive else -1, 1)] * count + [(-1, 1)] * intercept
    return bool(
        optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(signs.size), bounds=bounds).fun
        < -1e-7
    )
