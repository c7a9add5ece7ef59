"""Promises about the process: the cache, memory, threads, fork and Ctrl-C."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from fastsolve.jit.kernel import PATCHED
from fastsolve.parallel import one_blas_thread
from fastsolve.warmup import warmup
from tests.helpers import ROOT, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")
patched_only = pytest.mark.skipif(not PATCHED, reason="the stock compiler defers no kernel")
SIMULATE = "import fastsolve as fs; print(fs.lda_error(3, 5, 5, 0.0, seed=0).mean)"


@pytest.fixture
def install(tmp_path):
    """A copy of the package with an empty cache, and the options to run Python on it."""
    shutil.copytree(
        ROOT / "fastsolve", tmp_path / "fastsolve", ignore=shutil.ignore_patterns("__pycache__")
    )
    return {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}}


def test_after_warmup_nothing_compiles():
    list(warmup())  # The stock compiler would take longer than `run_python` waits.
    code = """
from numba.core import event
from tests.test_contract import CALLS, SPARSE, fs, np, solve, sparse
with event.install_recorder("numba:compile") as compiled:
    for name, (matrix, storage, call) in CALLS.items():
        solve(name)
        if storage:
            call(np.asfortranarray(matrix, "f4")), call(np.broadcast_to(matrix, matrix.shape))
        if storage == SPARSE:
            call(sparse.csr_array(matrix))
    rng = np.random.default_rng(0)
    fs.lasso_path(rng.random((50, 3000)), rng.random(50))
    fs.lasso_path(sparse.csc_array(rng.random((9000, 9))), rng.random(9000))
    fs.logistic_path(rng.random((50, 3000)), rng.random(50) > 0.5)
from fastsolve.solvers.regression.engine import batch
from fastsolve.solvers.regression.engine import path
from fastsolve.solvers.regression.engine import problem
from fastsolve.solvers.proximal import loop
kernels = path.solve_path, problem.prepare, batch.solve_batch, loop.advance
print(len(compiled.buffer), [len(kernel.signatures) for kernel in kernels])"""
    assert "completion: " in run_python("from fastsolve.cli import main; main(['warmup'])")
    assert run_python(code) == "0 [1, 1, 1, 1]"


def test_an_edit_to_a_helper_in_another_file_is_seen(install):
    assert run_python(SIMULATE, **install) == "0.5"
    helper = install["cwd"] / "fastsolve/jit/stop.py"
    helper.write_text(
        helper.read_text().replace(
            "def emit(", "raise SystemExit(print('edited'))\n\n    def emit("
        )
    )
    assert run_python(SIMULATE, **install) == "edited"


def test_it_works_with_nowhere_to_cache(install):
    for package in (install["cwd"] / "fastsolve").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    install["env"] |= {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    assert run_python(SIMULATE, **install) == "0.5"


def test_eight_processes_share_one_empty_cache(install):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: run_python(SIMULATE, **install), range(9))) == ["0.5"] * 9


def test_import_loads_no_extra():
    assert (
        run_python(
            "import sys, fastsolve.cli; "
            "print({'matplotlib', 'pandas', 'sklearn', 'pywt', 'dask'} & {*sys.modules})"
        )
        == "set()"
    )


def test_the_last_thread_out_restores_blas_threads():
    before, guards = threadpool_info(), [one_blas_thread(), one_blas_thread()]
    with ThreadPoolExecutor(1) as other:
        guards[0].__enter__()
        other.submit(guards[1].__enter__).result()
        guards[0].__exit__(None, None, None)
        other.submit(guards[1].__exit__, None, None, None).result()
    assert threadpool_info() == before


def peak_megabytes(setup, call):
    """The process's peak before and after `call`."""
    code = f"""
import numpy as np, scipy.sparse, fastsolve as fs
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
rng = np.random.default_rng(0)
fs.lasso_cv(rng.random((9000, 8)), rng.random(9000))
{setup}
before = peak()
assert np.all({call}.converged)
print(before, peak())"""
    return map(float, run_python(code).split())


@linux_only
@pytest.mark.parametrize("shape", [(500, 40_000), (100_000, 200)])
def test_dense_solves_need_less_than_a_copy_of_x(shape):
    setup = f"X = rng.standard_normal({shape}); y = X[:, :50].sum(1)"
    before, after = peak_megabytes(
        setup, "fs.lasso_cv(X, y, 20, eps=1e-3, standardize=True, workers=2).best"
    )
    assert after - before < 0.6 * 8e-6 * shape[0] * shape[1]


@linux_only
def test_a_million_sparse_columns_fit_in_a_gigabyte():
    setup = """
rows = rng.integers(10**5, size=10**7, dtype="i4")
columns = rng.integers(10**6, size=10**7, dtype="i4")
X = scipy.sparse.csr_array((rng.random(10**7), (rows, columns)), shape=(10**5, 10**6))
y = X @ (np.arange(10**6) < 5000) + 0.1 * rng.standard_normal(10**5)"""
    assert max(peak_megabytes(setup, "fs.lasso_path(X, y, 10, eps=0.05, standardize=True)")) < 1000


@linux_only
def test_a_sparse_graph_of_5000_variables_fits_in_six_matrices():
    setup = """
fs.graphical_lasso(np.eye(2), 1)
S = scipy.linalg.toeplitz(0.5 ** np.arange(5000.0))"""
    before, after = peak_megabytes(setup, "fs.graphical_lasso(S, 0.2)")
    assert after - before < 5.5 * 8 * 5000**2 / 2**20


@linux_only
def test_a_megapixel_image_fits_in_500_megabytes():
    setup = """
from fastsolve.imaging import Fourier, Wavelet
A = Fourier(rng.random((1024, 1024)) < 0.4) @ Wavelet((1024, 1024))
y = A @ (rng.random(1024**2) < 0.002)"""
    call = "fs.basis_pursuit(A, y, tol=0.2).converged & fs.fista(A, y, fs.L1(2e-7), tol=0.1)"
    list(peak_megabytes(setup.replace("1024", "64"), call))  # compiling would count too
    assert max(peak_megabytes(setup, call)) < 500


@linux_only
def test_a_30000_square_matrix_completes_in_a_gigabyte():
    setup = """
from bench.problems import low_rank
M = low_rank(30_000, 30_000, 10, 3_600_000, seed=0)[0]"""
    assert (
        max(peak_megabytes(setup, "fs.svt(M, tol=1e-3).converged & fs.complete(M, tol=1e-3)"))
        < 1000
    )


@linux_only
def test_100_million_trials_need_no_memory():
    call = """
from fastsolve import studies
assert fs.lda_error(400, 800, 800, 2, trials=10**8, keep_samples=False).trials == 10**8
table = studies.run("lda", gamma=2, trials=10**7, threshold=None).table"""
    assert max(peak_megabytes(call, "fs.lasso([[1]], [1], 1)")) < 500


@patched_only
def test_ctrl_c_while_a_deferred_kernel_compiles_is_a_keyboard_interrupt():
    code = """
import numpy as np, fastsolve as fs
from concurrent.futures import ThreadPoolExecutor
from fastsolve.jit.patches.dispatchers import _Deferred
def interrupted(kernel, signature):
    raise KeyboardInterrupt
_Deferred.compile = interrupted
X = np.random.default_rng(0).random((50, 3000))
print(repr(ThreadPoolExecutor().submit(fs.lasso_path, X, X[:, 0] ** 2).exception()))
del _Deferred.compile
print(fs.lasso_path(X, X[:, 0] ** 2).converged.all())"""
    assert run_python(code).split() == ["KeyboardInterrupt()", "True"]


@patched_only
def test_warmup_reaches_every_deferred_kernel():
    code = """
import gc
from fastsolve.jit.patches.dispatchers import _Deferred
from fastsolve.warmup import warmup
list(warmup())
kernels = [one for one in gc.get_objects() if type(one) is _Deferred]
print(len(kernels) > 0, [one.__name__ for one in kernels if not one.signatures])"""
    assert run_python(code) == "True []"
