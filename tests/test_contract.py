"""The promises that every public solver keeps: its inputs, the process, and Ctrl-C."""

import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import fastsolve as fs
from tests.helpers import run_python

rng = np.random.default_rng(0)
X = rng.integers(0, 5, (24, 30)).astype(float)
Y, S = X[:, :3].sum(axis=1), X.T @ X + np.eye(30)
DENSE, GAPS, SPARSE = "dense", "gaps", "sparse"


def largest(rng, X):
    return fs.lasso(X, rng.random(24), 0.1).objective


# Each solver: its matrix, what else may stand for it, and a call that returns some numbers.
CALLS = {
    "lasso": (X, SPARSE, lambda X: fs.lasso(X, Y, 0.1).coef),
    "lasso_path": (X, SPARSE, lambda X: fs.lasso_path(X, Y, 5).coefs),
    "lasso_cv": (X, SPARSE, lambda X: fs.lasso_cv(X, Y, 5).scores),
    "lasso_batch": (X, SPARSE, lambda X: fs.lasso_batch(X, np.c_[Y, -Y], 0.1).coefs),
    "logistic": (X, SPARSE, lambda X: fs.logistic(X, Y > 5, 0.05).coef),
    "logistic_path": (X, SPARSE, lambda X: fs.logistic_path(X, Y > 5, 5).objectives),
    "logistic_cv": (X, SPARSE, lambda X: fs.logistic_cv(X, Y > 5, 5, eps=0.1).scores),
    "ista": (X, SPARSE, lambda X: fs.ista(X, Y, fs.L1(0.5)).coef),
    "fista": (X, SPARSE, lambda X: fs.fista(X, Y, fs.L1(0.5)).coef),
    "basis_pursuit": (X, SPARSE, lambda X: fs.basis_pursuit(X, Y).coef),
    "constrained_lasso": (X, SPARSE, lambda X: fs.constrained_lasso(X, Y, 2).coef),
    "low_rank_recovery": (X, SPARSE, lambda X: fs.low_rank_recovery(X, Y, (5, 6)).objective),
    "graphical_lasso": (S, DENSE, lambda S: fs.graphical_lasso(S, 30).precision),
    "graphical_lasso_path": (
        S,
        DENSE,
        lambda S: fs.graphical_lasso_path(S, 3, eps=0.1)[2].precision,
    ),
    "graphical_lasso_cv": (X, DENSE, lambda X: fs.graphical_lasso_cv(X, 3, eps=0.3).scores),
    "svt": (X, GAPS, lambda M: fs.svt(M).s),
    "complete": (X, GAPS, lambda M: fs.complete(M).s),
    "soft_impute": (X, GAPS, lambda M: fs.soft_impute(M, 9).s),
    "soft_impute_path": (X, GAPS, lambda M: fs.soft_impute_path(M, 3)[2].s),
    "soft_impute_cv": (X, GAPS, lambda M: fs.soft_impute_cv(M, 3, eps=0.2).scores),
    "lda_error": (None, None, lambda _: fs.lda_error(5, 9, 9, 1, trials=40_000, seed=0).mean),
    "sweep": (
        None,
        None,
        lambda _: fs.sweep(lambda rng: largest(rng, X), {}, 9, seed=0).estimate().mean,
    ),
}
each_solver = pytest.mark.parametrize("name", CALLS)
with_a_matrix = pytest.mark.parametrize("name", [name for name in CALLS if CALLS[name][1]])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and signals")


def solve(name):
    return CALLS[name][2](CALLS[name][0])


def test_every_public_solver_is_here():
    functions = {name for name in fs.__all__ if name.islower() and callable(getattr(fs, name))}
    assert functions == set(CALLS) == set(LONG_CALLS)


@with_a_matrix
def test_input_kinds_agree_and_are_unchanged(name, tmp_path):
    (matrix, storage, call), expected = CALLS[name], solve(name)
    np.save(tmp_path / "matrix.npy", matrix)
    kinds = [
        matrix.tolist(),
        matrix.astype("i2"),
        matrix.astype("f4"),
        matrix.astype(">f8"),
        np.asfortranarray(matrix),
        matrix.repeat(2, axis=1)[:, ::2],
        np.load(tmp_path / "matrix.npy", mmap_mode="r"),
        pd.DataFrame(matrix),
        np.ma.array(matrix),
    ]
    if storage == SPARSE:
        wide = sparse.csc_array(matrix)
        wide.indices, wide.indptr = wide.indices.astype("i8"), wide.indptr.astype("i8")
        with warnings.catch_warnings(action="ignore"):
            kinds += [
                wide,
                *(
                    sparse.coo_matrix(matrix).asformat(form)
                    for form in ("coo", "csr", "bsr", "lil", "dok", "dia")
                ),
            ]
    for given in kinds:
        before = pickle.dumps(given)
        assert_allclose(call(given), expected, rtol=1e-5, atol=1e-5)
        assert pickle.dumps(given) == before or sparse.issparse(given)
        assert_array_equal(given.toarray() if sparse.issparse(given) else given, matrix)
        assert not isinstance(given, np.ndarray) or given.flags.writeable != isinstance(
            given, np.memmap
        )


@with_a_matrix
def test_bad_matrices_are_refused_by_name(name):
    matrix, storage, call = CALLS[name]
    hole = np.eye(*matrix.shape, dtype=bool)
    bad = [
        np.where(hole, np.inf, matrix),
        matrix[0],
        matrix[:0],
        matrix.astype(str),
        np.broadcast_to(1.0, (10**6, 10**6)),
    ]
    bad += [np.where(hole, np.nan, matrix), np.ma.array(matrix, mask=hole)] * (storage != GAPS)
    for given in bad:
        with pytest.raises((ValueError, TypeError), match=r"\b[AMSXy]\b"):
            call(given)


@each_solver
def test_threads_agree_and_leave_the_process_as_it_was(name, capfd):
    def state():
        generators = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
        return (
            generators,
            list(warnings.filters),
            np.geterr(),
            threadpool_info(),
            dict(os.environ),
            signal.getsignal(signal.SIGINT),
        )

    expected, before = solve(name), state()
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(solve, [name] * 16):
            assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
    assert state() == before and capfd.readouterr() == ("", "")


@linux_only
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn", "joblib"])
def test_other_processes_agree(start):
    expected = [solve(name) for name in CALLS]
    if start == "joblib":
        found = joblib.Parallel(2)(joblib.delayed(solve)(name) for name in CALLS)
    else:
        with multiprocessing.get_context(start).Pool(2) as pool:
            found = pool.map_async(solve, CALLS).get(200)
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-12, atol=1e-12)


LONG_CALLS = {
    "lasso": lambda X, y: fs.lasso(X[:, :2000], y, 1e-9, l1_ratio=0.9, tol=0, max_iter=10**9),
    "lasso_path": lambda X, y: fs.lasso_path(X, y, 10**4, eps=1e-9, l1_ratio=0.1, tol=0),
    "lasso_cv": lambda X, y: fs.lasso_cv(X, y, 10**4, eps=1e-9, l1_ratio=0.1, tol=0),
    "lasso_batch": lambda X, y: fs.lasso_batch(X, np.tile(y, (10**4, 1)).T, 1e-6),
    "logistic": lambda X, y: fs.logistic(X, y > y.mean(), 1e-30, l1_ratio=0.5, tol=0),
    "logistic_path": lambda X, y: fs.logistic_path(X, y > y.mean(), 10**4, eps=1e-9, tol=0),
    "logistic_cv": lambda X, y: fs.logistic_cv(X, y > y.mean(), 10**4, eps=1e-9, tol=0),
    "ista": lambda X, y: fs.ista(X, y, fs.L1(1e-9)),
    "fista": lambda X, y: fs.fista(X, y, fs.L1(1e-9)),
    "basis_pursuit": lambda X, y: fs.basis_pursuit(X, y),
    "constrained_lasso": lambda X, y: fs.constrained_lasso(X, y, 1e9),
    "low_rank_recovery": lambda X, y: fs.low_rank_recovery(
        sparse.csr_array(X[:500]), y[:500], (40, 100), tol=0, max_iter=10**9
    ),
    "graphical_lasso": lambda X, y: fs.graphical_lasso(np.corrcoef(X[:50, :1500].T), 1e-4),
    "graphical_lasso_path": lambda X, y: fs.graphical_lasso_path(
        np.corrcoef(X[:50, :1500].T), eps=1e-4
    ),
    "graphical_lasso_cv": lambda X, y: fs.graphical_lasso_cv(X[:50, :1500], eps=1e-4),
    "svt": lambda X, y: fs.svt(np.where(X < 0.1, X, np.nan), tol=0),
    "complete": lambda X, y: fs.complete(np.where(X < 0.1, X, np.nan), tol=0),
    "soft_impute": lambda X, y: fs.soft_impute(np.where(X < 0.1, X, np.nan), 1e-3),
    "soft_impute_path": lambda X, y: fs.soft_impute_path(np.where(X < 0.1, X, np.nan), eps=1e-4),
    "soft_impute_cv": lambda X, y: fs.soft_impute_cv(np.where(X < 0.1, X, np.nan), eps=1e-4),
    "lda_error": lambda X, y: fs.lda_error(
        1000, 9, 9, 1, covariance="diagonal", trials=10**8, keep_samples=False
    ),
    "sweep": lambda X, y: fs.sweep(lambda rng: rng.random(), {}, 10**10, keep_samples=False),
}


def interrupt_each():
    """Print the solvers that Ctrl-C stopped, with all their threads, and how long each took."""

    def press(delay):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()

    def handle(_, frame):
        if not any(one.f_code.co_name == "start" for one, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt
        press(0.1)  # Python's own Thread.start does not survive an interrupt

    signal.signal(signal.SIGINT, handle)
    big = np.random.default_rng(0).random((2000, 4000))
    for name, call in LONG_CALLS.items():
        solve(name)
        threads, start = set(threading.enumerate()), time.monotonic() + 0.4
        press(0.4)
        try:
            call(big, big[:, ::2].sum(axis=1))
            time.sleep(5)
        except KeyboardInterrupt as error:
            solving = error.__traceback__.tb_next is not None
            for thread in set(threading.enumerate()) - threads:
                thread.join(60)
            if solving and set(threading.enumerate()) <= threads:
                print(name, f"{time.monotonic() - start:.2f}")


@linux_only
def test_ctrl_c_ends_a_long_call_and_its_threads():
    printed = run_python("from tests.test_contract import interrupt_each; interrupt_each()")
    assert printed.split()[::2] == list(LONG_CALLS)


@linux_only
def test_ctrl_c_at_any_moment_of_a_short_call_is_a_keyboard_interrupt():
    code = """
import signal
from tests.test_contract import solve
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
for name in ("lasso_path", "fista", "basis_pursuit", "logistic"):
    solve(name)
    for k in range(300):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + 3e-6 * k)
            for _ in range(100):
                solve(name)
        except KeyboardInterrupt:
            print(end=".")"""
    assert len(run_python(code)) > 1100  # Python itself drops one that lands in a finaliser
