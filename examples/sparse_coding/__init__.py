"""A package with fastsolve as its backend: it codes signals in a dictionary, on every core."""

import numba
import numpy as np

from fastsolve import compiled


@numba.njit(parallel=True, cache=True)
def encode(dictionary, signals, alpha):
    """The LASSO code of each row of `signals`, and whether each was certified."""
    codes = np.empty((len(signals), dictionary.shape[1]))
    certified = np.empty(len(signals), np.bool_)
    for k in numba.prange(len(signals)):
        found = compiled.lasso(dictionary, signals[k], alpha, fit_intercept=False)
        codes[k], certified[k] = found.coef, found.converged
    return codes, certified
