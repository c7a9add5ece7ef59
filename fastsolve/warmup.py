"""Fill the cache of compiled kernels, by running every solver on a small problem."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import fastsolve as fs


def _calls() -> dict[str, Callable[[], Any]]:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import aslinearoperator

    from fastsolve.linalg.filter_bank import apply_bank, wavelet_bank
    from fastsolve.studies.phase_transition import measure

    rng = np.random.default_rng(0)
    tall, (A, truth) = (
        rng.standard_normal((9000, 6)),
        (rng.standard_normal((20, 30)), np.eye(30)[0]),
    )
    y, operator, M = A @ truth, aslinearoperator(A), np.where(A > 1, np.nan, 1.0)
    penalties = fs.L1(0.1), fs.GroupL1(0.1, 3), fs.Nuclear(0.1, (5, 6))
    return {
        "lasso": lambda: (
            fs.lasso(A, y, 0.1),
            fs.lasso(tall, tall[:, 0], 0.1),
            fs.lasso_path(csc_array(tall), tall[:, 0]),
            fs.lasso_path(tall.reshape(18, -1).repeat(2, axis=0), np.arange(36.0)),
            fs.lasso(csc_array(A), A[:, 0] ** 2, 1e-4, init=np.ones(30)),
            fs.lasso(tall.reshape(180, -1), np.arange(180.0), 0.1),
            fs.lasso_batch(A, A, 0.1),
            fs.lasso(tall.reshape(180, -1) + 1e6, np.arange(180.0), 10.0),
        ),
        "logistic": lambda: (
            fs.logistic(A, y > 0, 0.1, init=truth),
            fs.logistic(np.tile(tall, (2, 1)), np.arange(18_000) % 3 > 0, 0),
        ),
        "fista": lambda: [
            fs.fista(form, y * unit, penalty, fit_intercept=True, init=truth)
            for form in (A, operator)
            for unit in (1, 1j)
            for penalty in (*penalties, None)
        ],
        "basis_pursuit": lambda: (
            fs.basis_pursuit(A, y),
            fs.basis_pursuit(operator, y),
            fs.fista(A.T * np.logspace(0, 3, 20), truth, tol=1e-12),
            apply_bank(wavelet_bank(((1.0, 1.0), (1.0, -1.0)), 2, True), np.ones(2), 1),
        ),
        "graphical_lasso": lambda: fs.graphical_lasso(A @ A.T, 1.0),
        "completion": lambda: (
            fs.soft_impute(M, 1.0).fold_in(M),
            fs.low_rank_recovery(A, y, (5, 6)),
        ),
        "lda_error": lambda: (fs.lda_error(2, 5, 5, 1.0), measure(rng, 2, 2, 1)),
    }


def warmup() -> Iterator[tuple[str, float]]:
    """Yield each family of solvers once it is ready, with the seconds that took."""
    for name, call in _calls().items():
        start = time.perf_counter()
        call()
        yield name, time.perf_counter() - start
