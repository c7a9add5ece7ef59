"""fastsolve as a guest: under the host's Numba settings, BLAS, and limits on memory and cores."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from fastsolve import machine, parallel
from fastsolve.parallel import as_one_worker, default_workers, one_blas_thread, parallel_map
from tests.helpers import ROOT, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits or glibc")


def environment(**variables):
    return os.environ | {name: str(value) for name, value in variables.items()}


def test_a_cached_caller_runs_before_any_kernel_is_imported(tmp_path):
    (tmp_path / "user.py").write_text("""
import numba
import fastsolve as fs

@numba.njit(cache=True)
def shrunk(x):
    return fs.compiled.prox(fs.compiled.l1(1.0), x, 1.0).sum()
""")
    code = """
import sys, numpy, user
print("fastsolve.jit" in sys.modules, user.shrunk(numpy.arange(4.0)))
print(len(user.shrunk.stats.cache_hits))"""
    options = {"cwd": tmp_path, "env": environment(PYTHONPATH=ROOT)}
    assert run_python(code, **options).split() == ["False", "3.0", "0"]
    assert run_python(code, **options).split() == ["False", "3.0", "1"]


def test_callers_cached_by_the_first_release_still_find_their_kernels():
    code = """
import ctypes, pickle, numba
from llvmlite.binding import address_of_symbol
from fastsolve import compiled
from fastsolve.jit.binding import entry_address
kind = numba.typeof(compiled.l1(1.0))
text = pickle.dumps(("fastsolve.compiled.proximal", "l1", (numba.float64,), kind))
prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64)
resolve = prototype(address_of_symbol("fastsolve_resolve"))
print(resolve(text, len(text)) == entry_address(text), resolve(b"", 0))
print(ctypes.c_int8.from_address(address_of_symbol("fastsolve_interrupted")).value)"""
    assert run_python(code).split() == ["True", "None", "0"]


def test_importing_and_a_sweeps_worker_load_nothing_heavy():
    code = """
import sys, fastsolve.montecarlo.trials, fastsolve.machine
fastsolve.machine.require_memory(1000, "little")
print({"numba", "llvmlite", "psutil", "loky"} & {*sys.modules})"""
    assert run_python(code) == "set()"


def test_with_the_jit_disabled_everything_imports_and_solvers_say_why_not():
    code = """
import numpy as np, pytest, fastsolve as fs
from scipy.sparse.linalg import aslinearoperator
for name in [*fs.__all__, "estimators"]:
    getattr(fs, name)
X, y = np.eye(3), np.ones(3)
for call in (
    lambda: fs.lasso(X, y, 0.1),
    lambda: fs.compiled.lasso(X, y, 0.1),
    lambda: fs.fista(aslinearoperator(X), y, fs.L1(0.1)),
    lambda: fs.lda_error(3, 5, 5, 1.0),
):
    pytest.raises(RuntimeError, call).match("NUMBA_DISABLE_JIT")
print(fs.sweep(lambda rng: 2.0, {}, trials=3, workers=1).estimate().mean)"""
    assert run_python(code, env=environment(NUMBA_DISABLE_JIT=1)) == "2.0"


@pytest.mark.parametrize(
    ("setting", "set_after_import"),
    [("OPT=0", False), ("OPT=0", True), ("LOOP_VECTORIZE=0", False), ("DEBUGINFO=1", False)],
)
def test_code_built_under_one_numba_setting_is_not_loaded_under_another(
    tmp_path, setting, set_after_import
):
    name, value = f"NUMBA_{setting}".split("=")
    change = f"import os; os.environ[{name!r}] = {value!r}"
    load = "import numpy, numba.core.event; from fastsolve.linalg.gram import gram_root"
    call = """
with numba.core.event.install_recorder("numba:compile") as compiled:
    gram_root(numpy.eye(2))
print("compiled" if compiled.buffer else "cached")"""
    changed = [load, change, call] if set_after_import else [change, load, call]
    env = environment(NUMBA_CACHE_DIR=tmp_path)
    assert run_python("\n".join(changed), env=env) == "compiled"
    assert [run_python(load + call, env=env) for _ in range(2)] == ["compiled", "cached"]


def test_a_scipy_with_64_bit_lapack_integers_is_refused():
    code = """
import pytest, scipy, fastsolve as fs
scipy.__config__.CONFIG["Build Dependencies"]["blas"]["cython blas ilp64"] = True
print(pytest.raises(ImportError, lambda: fs.graphical_lasso([[1.0]], 0.1)).value)"""
    assert "64-bit integers" in run_python(code)


class FakeBlas:
    """A threadpoolctl controller of a library that has eight threads unless it is limited."""

    def __init__(self, internal_api, threading_layer, per_thread):
        self.internal_api = self.filepath = internal_api
        self.threading_layer = threading_layer
        self.state = threading.local() if per_thread else SimpleNamespace()
        self.default = 8

    @property
    def num_threads(self):
        return getattr(self.state, "limit", 0) or self.default

    def set_num_threads(self, count):
        replaced = getattr(self.state, "limit", 0)
        self.state.limit = count
        return replaced if self.internal_api == "mkl" else None


LIBRARIES = {
    "mkl": ("mkl", "intel", True),
    "openblas on openmp": ("openblas", "openmp", True),
    "openblas on pthreads": ("openblas", "pthreads", False),
    "blis, per thread": ("blis", "pthreads", True),
    "blis, process-wide": ("blis", "pthreads", False),
}


@pytest.fixture(params=LIBRARIES)
def blas(request, monkeypatch):
    library = FakeBlas(*LIBRARIES[request.param])
    found = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=[library]))
    monkeypatch.setattr(parallel, "ThreadpoolController", lambda: found)
    parallel._find_blas_libraries.cache_clear()
    yield library
    parallel._find_blas_libraries.cache_clear()


def workers_threads(blas, workers):
    return parallel_map(lambda item, stop: blas.num_threads, range(workers), workers, brief=False)


def test_workers_get_one_blas_thread_and_the_caller_gets_its_own_back(blas):
    with one_blas_thread():
        assert blas.num_threads == 1
        assert workers_threads(blas, 3) == [1, 1, 1]
    assert blas.num_threads == 8


def test_a_lone_worker_has_as_many_blas_threads_as_its_caller(blas):
    assert workers_threads(blas, 1) == [8]
    blas.set_num_threads(3)
    assert workers_threads(blas, 1) == [3]
    assert blas.num_threads == 3


def test_overlapping_callers_each_get_their_blas_threads_back(blas):
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        assert other.submit(lambda: blas.num_threads).result() == 1
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(lambda: blas.num_threads).result() == 8
    assert blas.num_threads == 8


@pytest.mark.parametrize("blas", ["mkl"], indirect=True)
def test_the_caller_still_follows_mkls_global_count(blas):
    with one_blas_thread():
        pass
    blas.default = 4
    assert blas.num_threads == 4


def test_a_trials_solver_starts_no_threads_from_its_own_worker():
    with as_one_worker():
        assert parallel_map(lambda item, stop: default_workers(), [0], 1, brief=False) == [1]


@linux_only
def test_importing_leaves_the_allocator_alone():
    code = """
import ctypes, numpy
import fastsolve.parallel
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
print(libc.malloc(20 << 20) > libc.sbrk(0))"""
    assert run_python(code) == "True"  # a large block is still mapped apart, above the heap


@pytest.mark.parametrize("options", ["workers=1", "workers=2, progress=True"])
def test_the_start_method_can_be_set_after_a_sweep(options):
    code = f"""
import multiprocessing, time, fastsolve as fs
fs.sweep(lambda rng: time.sleep(0.01) or 1.0, {{}}, trials=50, {options})
print(multiprocessing.get_start_method(allow_none=True))
multiprocessing.set_start_method("spawn")"""
    assert run_python(code) == "None"


@linux_only
@pytest.mark.parametrize(("limit", "held"), [("AS", "vms"), ("DATA", "data")])
def test_a_resource_limit_counts_with_what_the_process_holds(limit, held):
    code = f"""
import resource, numpy as np, psutil, pytest, fastsolve as fs, fastsolve.machine
simulate = fs.lda_error
reserved = np.empty(2**27)  # a gigabyte, never touched
limit = psutil.Process().memory_info().{held} + 2**28
resource.setrlimit(resource.RLIMIT_{limit}, (limit, limit))
fs.machine.require_memory(2**23, "64 MB")
print(pytest.raises(ValueError, simulate, 3, 5, 5, 1.0, trials=2**26, keep_samples=True).value)"""
    assert "needs about 0.54 GB of memory, and this process's" in run_python(code)


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "{limit}"}),
        ("0::/job/step", {"job/memory.max": "{limit}", "job/step/memory.max": "max"}),
        ("5:cpu:/a\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "{limit}"}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "{limit}"}),
    ],
)
def test_a_cgroups_memory_limit_counts(tmp_path, monkeypatch, membership, files):
    import psutil

    held = psutil.Process().memory_info()
    limit = held.rss - held.shared + 4 * 10**8
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(limit=limit) + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    machine.require_memory(4e7, "X")
    with pytest.raises(ValueError, match=r"X needs about 0\.48 GB of memory.*cgroup limit"):
        machine.require_memory(6e7, "X")


def test_more_than_the_machine_has_is_refused():
    with pytest.raises(ValueError, match="X needs about 8,000,000 GB of memory"):
        machine.require_memory(1e15, "X")


@pytest.mark.parametrize(("variables", "workers"), [({}, "1"), ({"NUMBA_NUM_THREADS": "3"}, "3")])
def test_the_default_workers_follow_a_cpu_quota_unless_told_otherwise(variables, workers):
    code = """
import loky
loky.cpu_count = lambda: 1  # as under a quota of one core
from fastsolve.parallel import default_workers
print(default_workers())"""
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_NUM_THREADS"}
    assert run_python(code, env=inherited | variables) == workers


@linux_only
def test_ridge_results_too_large_for_memory_are_refused():
    code = """
import resource, numpy as np, psutil, pytest, fastsolve as fs
from scipy import sparse
rng = np.random.default_rng(0)
X, y = rng.standard_normal((6, 200_000)), np.array([0.0, 1.0] * 3)
fs.lasso_path(X[:, :9], y, l1_ratio=0)
solvers = fs.lasso_path, fs.logistic_path, fs.lasso_cv, fs.logistic_cv, fs.lasso_batch
limit = psutil.Process().memory_info().vms + 600_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for solve, options in zip(solvers, [{}, {}, {"cv": 3}, {"cv": 3}]):
    with pytest.raises(ValueError, match="200,000 nonzero coefficients.*memory"):
        solve(X, y, 1000, l1_ratio=0, **options)
with pytest.raises(ValueError, match="20,000 nonzero coefficients.*memory"):
    fs.lasso_batch(X[:, :20_000], rng.standard_normal((6, 5000)), 0.1, l1_ratio=0)
few_columns = sparse.csc_array((y + 1, (range(6), range(6))), X.shape)
print(len(fs.lasso_path(few_columns, y, 100, l1_ratio=0)))"""
    assert run_python(code) == "100"
