"""Fill the cache of compiled kernels, by running every solver on a small problem.

A deferred kernel is compiled only when a problem reaches it, so each needs a call here that does.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fastsolve as fs
from fastsolve.arrays import Floats


class _Data(NamedTuple):
    tall: Floats  # 9000 × 6, and reshaped where a wide matrix is needed
    A: Floats  # 20 × 30
    truth: Floats  # with one nonzero entry
    y: Floats  # A·truth


def _lasso(data: _Data) -> None:
    from scipy.sparse import csc_array

    tall, A, _, y = data
    fs.lasso(A, y, 0.1)
    fs.lasso_batch(A, A, 0.1)
    fs.lasso(tall, tall[:, 0], 0.1)
    fs.lasso_path(csc_array(tall), tall[:, 0])
    # This starts from more nonzero coefficients than there are rows.
    fs.lasso(csc_array(A), A[:, 0] ** 2, 1e-4, init=np.ones(30))
    # This is wide enough for quantised screening, and has duplicate rows.
    fs.lasso_path(tall.reshape(18, -1).repeat(2, axis=0), np.arange(36.0))
    wide = tall.reshape(180, -1)
    fs.lasso(wide, np.arange(180.0), 0.1)
    # Means this large need a pass that centres the columns.
    fs.lasso(wide + 1e6, np.arange(180.0), 10.0)


def _logistic(data: _Data) -> None:
    fs.logistic(data.A, data.y > 0, 0.1, init=data.truth)
    fs.logistic(np.tile(data.tall, (2, 1)), np.arange(18_000) % 3 > 0, 0)


def _fista(data: _Data) -> None:
    from scipy.sparse.linalg import aslinearoperator

    for A in (data.A, aslinearoperator(data.A)):
        for y in (data.y, 1j * data.y):
            for penalty in (fs.L1(0.1), fs.GroupL1(0.1, 3), fs.Nuclear(0.1, (5, 6)), None):
                fs.fista(A, y, penalty, fit_intercept=True, init=data.truth)
    # Rounding keeps this one from a certificate until it is refined.
    fs.fista(data.A.T * np.logspace(0, 3, 20), data.truth, tol=1e-12)


def _basis_pursuit(data: _Data) -> None:
    from scipy.sparse.linalg import aslinearoperator

    from fastsolve.linalg.filter_bank import apply_bank, wavelet_bank

    fs.basis_pursuit(data.A, data.y)
    fs.basis_pursuit(aslinearoperator(data.A), data.y)
    # `imaging.Wavelet` runs this kernel, but needs an extra.
    haar = wavelet_bank(((1.0, 1.0), (1.0, -1.0)), 2, True)
    apply_bank(haar, np.ones(2), 1)


def _graphical_lasso(data: _Data) -> None:
    from fastsolve.solvers.graphical import driver, inputs, methods

    fs.graphical_lasso(data.A @ data.A.T, 1.0)
    # Only a nearly singular problem would need the refit, so it is forced.
    driver.solve(np.eye(2), 1.0, inputs.Settings(False, 1e-6, 1, 1, None, methods.REFIT))


def _completion(data: _Data) -> None:
    with_gaps = np.where(data.A > 1, np.nan, 1.0)
    fs.soft_impute(with_gaps, 1.0).fold_in(with_gaps)
    fs.svt(with_gaps)
    fs.low_rank_recovery(data.A, data.y, (5, 6))


def _lda_error(_: _Data) -> None:
    from fastsolve.studies.phase_transition import measure

    fs.lda_error(2, 5, 5, 1.0)
    measure(np.random.default_rng(0), 2, 2, 1)


def warmup() -> Iterator[tuple[str, float]]:
    """Yield each family of solvers once it is ready, with the seconds that took."""
    rng = np.random.default_rng(0)
    tall = rng.standard_normal((9000, 6))
    A = rng.standard_normal((20, 30))
    truth = np.eye(30)[0]
    data = _Data(tall=tall, A=A, truth=truth, y=A @ truth)
    families = _lasso, _logistic, _fista, _basis_pursuit, _graphical_lasso, _completion, _lda_error
    for run in families:
        start = time.perf_counter()
        run(data)
        yield run.__name__.removeprefix("_"), time.perf_counter() - start
