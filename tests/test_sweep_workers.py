"""Where trials run, and what happens when they crash, hang, warn or draw from elsewhere."""

import contextlib
import ctypes
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_info

import fastsolve as fs
from fastsolve.cli import main
from fastsolve.parallel import default_workers
from tests.helpers import run_python
from tests.test_store import launch, posix_only, stored_trials
from tests.test_store_edits import load, package  # noqa: F401
from tests.test_sweep import GRID, assert_same, normal, sweep

DRAWS = sweep(lambda rng: rng.random(), {}, 40).estimate().samples


def process_ids(table):
    return {pid for cell in table.cells for pid in table.estimate("process", **cell).samples}


def test_processes_run_a_closure_and_change_nothing():
    pause, before, children = 0.002, threadpool_info(), multiprocessing.active_children()

    def trial(rng, mean, **_):
        time.sleep(pause)
        blas = max(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas")
        threads = default_workers() * blas
        return {"x": normal(rng, mean)["x"], "process": os.getpid(), "threads": threads}

    shared, alone = sweep(trial, GRID, 50, workers=2), sweep(normal, GRID, 50)
    assert len(process_ids(shared) - {os.getpid()}) == 2
    for cell in alone.cells:
        assert shared.estimate("x", **cell).mean == alone.estimate("x", **cell).mean
        assert shared.estimate("threads", **cell).mean == 1
    assert threadpool_info() == before and multiprocessing.active_children() == children
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(alone, sweep(lambda rng, **cell: normal(rng, **cell), GRID, 50, executor=pool))


def test_one_core_has_a_worker_too_and_it_is_reused_while_nothing_changes(monkeypatch):
    def where():
        def trial(rng):
            return {"process": os.getpid(), "level": float(os.environ["LEVEL"])}

        return fs.sweep(trial, {}, 10)

    monkeypatch.setattr("fastsolve.inputs.checks.default_workers", lambda: 1)
    monkeypatch.setenv("LEVEL", "1")
    first, second = where(), where()
    assert process_ids(first) == process_ids(second) != {os.getpid()}
    monkeypatch.setenv("LEVEL", "2")
    assert where().estimate("level").mean == 2


def test_compiled_code_is_not_reused_after_a_constant_changes():
    trial = load(
        "import numba\nLEVEL = 1\nf = numba.njit(lambda: LEVEL)\ndef trial(rng): return f()"
    )
    for level in (1, 2):
        trial.__globals__["LEVEL"] = level
        assert sweep(trial, {}, 1, workers=2).estimate().mean == level


def test_a_users_module_arrives_as_it_is_in_memory(package):  # noqa: F811
    package("LEVEL", "import sqlite3; LEVEL = 1; unused = sqlite3.connect(':memory:')")
    trial = load(
        "import functools, mine.sub\n"
        "mine.sub.OFFSET = 10\n"
        "@functools.cache\n"
        "def steps(k): return k and 1 + steps(k - 1)\n"
        "def trial(rng, level):\n"
        " mine.sub.LEVEL = steps(level)\n"
        " return mine.sub.f() + mine.sub.OFFSET"
    )
    with contextlib.closing(sys.modules["mine.sub"].unused):
        assert sweep(trial, {"level": 7}, 2, workers=2).estimate().mean == 17
        with pytest.raises(TypeError, match=r"mine\.sub\.unused cannot be pickled"):
            sweep(load("import mine.sub\ndef trial(rng): mine.sub.unused"), {}, 2, workers=2)


@pytest.mark.parametrize("inner", [False, True])
def test_an_edit_during_a_sweep_does_not_reach_a_new_worker(package, tmp_path, inner):  # noqa: F811
    package(1, "LEVEL = 1")
    trial = load(f"""
import os, pathlib
{"" if inner else "import mine.sub"}
def trial(rng):
    {"import mine.sub" if inner else ""}
    file = pathlib.Path({str(tmp_path / "mine/sub.py")!r})
    if file.read_text() != "LEVEL = 22":
        file.write_text("LEVEL = 22")
        os._exit(1)
    return mine.sub.LEVEL""")
    with pytest.raises(ValueError, match="is not as it was") if inner else contextlib.nullcontext():
        assert sweep(trial, {}, 9, workers=2).estimate().mean == 1


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
@pytest.mark.parametrize("workers", [1, 2])
def test_one_cells_settings_reach_no_other_and_a_traceback_has_its_file(workers):
    def trial(rng, strict):
        if strict == "numpy":
            np.seterr(all="raise")
        if strict == "warnings":
            warnings.simplefilter("error")
        return np.float64(1) / 0 > 0

    table = sweep(trial, {"strict": ["numpy", "warnings", "no"]}, 50, workers=workers)
    assert [result.failed for result in table.results] == [50, 50, 0]
    assert table.warnings[0].count == 50 and __file__ in table.failures[0].traceback


def test_one_worker_is_the_calling_thread():
    table = sweep(lambda rng: threading.current_thread() is threading.main_thread(), {}, 3)
    assert table.estimate().mean == 1


def hang_without_the_gil():
    ctypes.PyDLL(None).sleep(1000)


ENDINGS = {
    "SIGSEGV": lambda: ctypes.string_at(0),
    "SIGKILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "SIGTERM": lambda: os.kill(os.getpid(), signal.SIGTERM),
    "exit status 0": lambda: os._exit(0),
    "SystemExit": sys.exit,
    "timeout of 1 s": hang_without_the_gil,
}


def doomed(ending, trials=(17,)):
    unlucky, end = DRAWS[list(trials)], ENDINGS[ending]
    return lambda rng: end() if (draw := rng.random()) in unlucky else draw


def assert_only_these_failed(table, ending, trials=(17,)):
    assert [(one.trial, ending in one.error) for one in table.failures] == [
        (n, True) for n in trials
    ]
    assert_array_equal(
        table.estimate().samples, np.where(np.isin(range(40), trials), np.nan, DRAWS)
    )


@posix_only
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_trial_that_crashes_exits_or_hangs_is_one_failure(store, ending):
    with pytest.warns(fs.TrialWarning, match=ending):
        table = sweep(doomed(ending, (0, 17)), {}, 40, workers=2, timeout=1, store=store)
    assert_only_these_failed(table, ending, (0, 17))
    assert_only_these_failed(fs.Table.open(store), ending, (0, 17))


@posix_only
@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
def test_a_crash_fails_one_block_and_a_timeout_works_on_an_executor():
    def blocks(rng, count):
        return os._exit(3) if rng.random() == DRAWS[1] else np.ones(count)

    failures = sweep(blocks, {}, 25, block_size=10, workers=2).failures
    assert [one.trial for one in failures] == list(range(10, 20))
    with ThreadPoolExecutor(2) as pool:
        table = sweep(doomed("timeout of 1 s"), {}, 40, executor=pool, timeout=1)
    assert_only_these_failed(table, "timeout")
    assert_only_these_failed(sweep(doomed("SystemExit"), {}, 40), "SystemExit")


def test_a_broken_executor_says_what_to_do():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(RuntimeError, match="Leave executor out"),
    ):
        sweep(doomed("exit status 0"), {}, 40, executor=pool)


@posix_only
def test_a_worker_that_is_killed_once_costs_nothing(tmp_path):
    def trial(rng):
        if (draw := rng.random()) == DRAWS[17] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return draw

    assert_array_equal(sweep(trial, {}, 40, workers=2).estimate().samples, DRAWS)
    assert (tmp_path / "killed").exists()


def test_importing_does_not_count_towards_a_timeout(package):  # noqa: F811
    package(1, "import time; time.sleep(1.5)")
    trial = load("def trial(rng): return __import__('mine.sub').sub.f()")
    assert sweep(trial, {}, 1, workers=2, timeout=0.7).estimate().mean == 1


@posix_only
def test_workers_end_with_a_killed_coordinator(store):
    with launch(store) as process:
        while not stored_trials(store):
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.communicate(timeout=60)  # which ends once the workers have closed their stderr
    assert len(workers) == 2


def unconverged(rng, n):
    for _ in range(n):
        fs.fista(rng.standard_normal((20, 30)), np.ones(20), fs.L1(0.01), max_iter=1)
    if n == 2:
        np.log(0.0)
    warnings.warn("for developers", DeprecationWarning, stacklevel=1)
    return 1.0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("where", ["here", "threads", "processes"])
def test_warnings_are_counted_by_cell_and_kind(store, where):
    filters, show = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(3) as pool:
        options = {"here": {}, "threads": {"executor": pool}, "processes": {"workers": 2}}[where]
        for trials in (7, 30, 20):
            with pytest.warns(fs.TrialWarning, match=f"{4 * trials} warnings"):
                table = sweep(unconverged, {"n": [0, 1, 2]}, trials, store=store, **options)
    assert [one[:3] for one in table.warnings] == [
        ({"n": 1}, "ConvergenceWarning", 20),
        ({"n": 2}, "ConvergenceWarning", 40),
        ({"n": 2}, "RuntimeWarning", 20),
    ]
    assert "80 warnings" in repr(table) and "did not reach" in table.warnings[0].message
    assert sum(one.count for one in fs.Table.open(store).warnings) == 120
    assert [one for one in warnings.filters if one not in filters] == []
    assert warnings.showwarning is show


def test_another_threads_warnings_are_not_the_trials():
    def trial(rng):
        with ThreadPoolExecutor(1) as pool:  # pytest has made warnings errors
            return pool.submit(warnings.warn, "mine").exception() is not None

    table = sweep(trial, {}, 2)
    assert table.estimate().mean == 1 and not table.warnings


STRAY = {
    "RNG": "RNG = np.random.default_rng(0)\ndef trial(rng): return RNG.random()",
    "draw": "draw = random.Random(0).random\ndef trial(rng): return draw()",
    "model.state": "class M: pass\nmodel = M()\nmodel.state = np.random.RandomState(0)\n"
    "def trial(rng): return model.state.rand()",
    "parent": "parent = np.random.default_rng(0)\n"
    "def trial(rng): return parent.spawn(1)[0].random()",
    "mine.sub.RNG": "def trial(rng):\n from mine.sub import RNG\n return RNG.random()",
    "mine.sub.box.rng": "def trial(rng):\n from mine.sub import box\n return box.rng.random()",
    "LAZY": "LAZY = None\ndef trial(rng):\n global LAZY\n"
    " LAZY = LAZY or np.random.default_rng(0)\n return LAZY.random()",
    "get": "import functools\nget = functools.cache(lambda: np.random.default_rng(0))\n"
    "def trial(rng): return get().random()",
    "seeds": "seeds = np.random.SeedSequence(0)\n"
    "def trial(rng): return np.random.default_rng(seeds.spawn(1)[0]).random()",
    "points": "from scipy.stats import qmc\npoints = qmc.Halton(1)\n"
    "def trial(rng): return points.random(1)[0, 0]",
    "numpy.random": "def trial(rng): return np.random.rand() < 0.5",
    "generator random": "def trial(rng): return random.random()",
    "numpy.random|law": "from scipy import stats\nlaw = stats.norm()\n"
    "def trial(rng): return law.rvs()",
}


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("name", STRAY)
def test_drawing_from_another_generator_is_refused_by_name(package, name, workers):  # noqa: F811
    made = "np.random.default_rng(0)"
    package(1, f"import types, numpy as np; RNG = {made}; box = types.SimpleNamespace(rng={made})")
    with pytest.raises(ValueError, match=f"({name}).*Draw only from"):
        sweep(load(f"import random, numpy as np\n{STRAY[name]}"), {}, 500, workers=workers)


def test_generators_that_do_not_affect_the_results_are_allowed():
    own, unused, law = random.Random(), np.random.default_rng(0), stats.norm()

    def trial(rng):
        own.seed(rng.random())
        random.random()  # as a library might
        return {
            "x": own.random() + law.rvs(random_state=rng) + (unused is None),
            "time": time.perf_counter(),
        }

    def seeds_numpy(rng):
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        return np.random.rand()  # noqa: NPY002

    assert np.unique(sweep(trial, {}, 100).estimate("x").samples).size == 100
    assert_same(sweep(seeds_numpy, {}, 100), sweep(seeds_numpy, {}, 100, workers=2))


@posix_only
def test_samples_that_cannot_fit_are_refused_at_once_or_on_the_first_result():
    code = """
import resource, numpy as np, fastsolve as fs
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
for trial, trials in (lambda rng: 1.0, 10**9), (lambda rng: np.ones(1000), 10**6):
    try:
        fs.sweep(trial, {}, trials, workers=1)
    except ValueError as error:
        print("keep_samples" in str(error))"""
    assert run_python(code).split() == ["True", "True"]


@contextlib.contextmanager
def dask_client(workers):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


@posix_only
@pytest.mark.filterwarnings("ignore")  # Dask's own, about its sockets and the lost workers
def test_a_dask_cluster_shares_the_work_and_survives_crashes(store, tmp_path, capsys):
    def meet(rng):
        """True once both workers are in a trial, which the first tasks must bring about."""
        (tmp_path / f"worker {os.getpid()}").touch()
        for _ in range(600):
            if len(list(tmp_path.glob("worker *"))) == 2:
                return True
            time.sleep(0.05)
        return False

    command = ["run", "neyman-pearson", "--set", "trials=20000", "--figure", f"{tmp_path}/a.png"]
    with dask_client(2) as client:
        assert fs.sweep(meet, {}, 4, executor=client).estimate().mean == 1
        assert main([*command, "--scheduler", client.scheduler.address]) == 0
        table = fs.sweep(doomed("SIGKILL"), {}, 40, seed=1, store=store, executor=client)
        assert not any("fastsolve" in name for name in client.cluster.scheduler.worker_plugins)
    assert_only_these_failed(table, "SIGKILL")
    printed = capsys.readouterr().out
    assert main(command) == 0 and capsys.readouterr().out == printed


@pytest.mark.filterwarnings("ignore")
def test_an_adaptive_cluster_sees_enough_work_to_grow():
    with dask_client(0) as client:
        scaling = client.cluster.adapt(minimum=0, maximum=3, interval="100ms")
        table = fs.sweep(lambda rng: time.sleep(0.01) or 1, {}, 300, executor=client)
        asked = max(entry.get("n", 0) for _, entry in scaling.log)
    assert asked == 3 and table.estimate().trials == 300
