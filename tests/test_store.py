"""Resuming, and what happens to a sweep when things break."""

import contextlib
import functools
import os
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

import fastsolve as fs
from fastsolve.cli import main
from fastsolve.montecarlo.fingerprint import Fingerprint
from tests.helpers import ROOT, run_python
from tests.test_sweep import GRID, assert_same, flaky, normal, normals, sweep

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "results #1.db"


def test_a_store_is_extended_and_never_recomputed(store):
    calls = []

    def counted(rng, **cell):
        calls.append(cell)
        return normal(rng, **cell)

    first = sweep(counted, {"mean": [0], "kind": ["a"]}, 30, store=store, seed=None, version=1)
    second = sweep(counted, GRID, 50, store=store, seed=None, version=1)
    assert_same(
        sweep(counted, GRID, 10, store=store, seed=None, version=1),
        sweep(normal, GRID, 10, seed=first.seed),
    )
    assert len(calls) == 200
    assert_same(second, sweep(normal, GRID, 50, seed=first.seed))
    assert_same(second, opened := fs.Table.open(store))
    assert [run["trials"] for run in opened.provenance] == [30, 50] and opened.seed == first.seed


@pytest.mark.parametrize("target", [None, 0.0045])
def test_any_order_of_sizes_and_of_keeping_samples(store, target):
    run = functools.partial(sweep, normals, {"mean": [0]}, block_size=999, target_stderr=target)
    for trials, keep in (
        (40_000, False),
        (20_000, False),
        (70_000, False),
        (50_000, True),
        (80_000, True),
    ):
        table = run(trials, store=store, keep_samples=keep)
        assert_same(table, run(trials))
        assert (table.estimate("x").samples is not None) == keep
    assert_same(table, fs.Table.open(store))


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
def test_failures_are_stored_but_a_broken_trial_claims_nothing(store):
    with pytest.raises(RuntimeError):
        sweep(lambda rng, n: 1 / 0, {"n": [1]}, 100, store=store)
    assert (
        sweep(flaky, {"n": [0, 1]}, 40, store=store).failures == fs.Table.open(store).failures != []
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed=1"),
        ({"trial": lambda rng, **_: 1}, "another trial function: normal"),
        ({"common": "kind"}, "common"),
        ({"block_size": 2}, "block_size"),
        ({"version": "new"}, "another trial"),
    ],
)
def test_another_sweeps_store_is_refused_and_untouched(store, change, message):
    arguments = {"trial": normal, "grid": GRID, "trials": 5, "store": store}
    sweep(**arguments)
    before = store.read_bytes()
    with pytest.raises(ValueError, match=message):
        sweep(**arguments | change)
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    "script",
    [None, "CREATE TABLE mine (x)", "PRAGMA application_id = 1718841196; PRAGMA user_version = 2"],
)
def test_other_files_are_refused_and_untouched(store, script):
    if script is None:
        store.write_text("a thesis, " * 100)
    else:
        with contextlib.closing(sqlite3.connect(store)) as database:
            database.executescript(script)
    before = store.read_bytes()
    with pytest.raises(ValueError, match=r"not a sweep store|newer fastsolve"):
        sweep(normal, GRID, 5, store=store)
    assert store.read_bytes() == before


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
def test_format_1_opens_and_its_streams_go_on(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.executescript((ROOT / "tests/store-format-1.sql").read_text())
    table = fs.Table.open(store)
    assert (
        table.cells == [{"n": 0}, {"n": 1}]
        and len(table.failures) == 12 - table.estimate(n=1).trials
    )
    assert (
        table.estimate(n=1).samples.tolist()
        == sweep(flaky, {"n": [1]}, 6).estimate().samples.tolist()
    )
    assert (
        sweep(flaky, {"n": [1]}, 20, store=store, version="1").estimate().mean
        == sweep(flaky, {"n": [1]}, 20).estimate().mean
    )


SOURCE = """
import numpy as np, numba
SCALE, TABLE = 2, np.arange(3)
@numba.njit
def helper(x): return x + 1
class Model:
    def size(self): return 4
def make(shift):
    def trial(rng, power=1):
        if rng.random() in {0.1, 0.2}: return [v * 5 for v in TABLE][0]
        return helper(rng.random() * SCALE) ** power + shift + Model().size()
    return trial
trial = make(7)
"""


def digest(source, name="one"):
    exec(compile(source, f"/{name}.py", "exec"), namespace := {"__name__": name})
    return Fingerprint(namespace["trial"]).digest


def test_identity_ignores_places_comments_and_unrelated_values():
    moved = "\n\nOTHER = 5  # a note" + SOURCE.replace(
        "}: return", "}:\n            # why\n            return"
    )
    assert digest(moved, "two") == digest(SOURCE)
    code = "from tests.test_store import *; print(digest(SOURCE))"
    assert run_python(code) == digest(SOURCE)


@pytest.mark.parametrize(
    "edit",
    [
        ("= 2,", "= 3,"),
        ("(3)", "(4)"),
        ("x + 1", "x - 1"),
        ("return 4", "return 5"),
        ("power=1", "power=2"),
        ("* 5", "* 6"),
        ("(7)", "(8)"),
        ("0.2", "0.3"),
    ],
)
def test_identity_sees_code_and_the_values_it_uses(edit):
    assert digest(SOURCE.replace(*edit)) != digest(SOURCE)


def launch(store, prelude="", workers=2, trials=700):
    code = f"""
import signal, time, fastsolve as fs
from tests.test_sweep import GRID, normal
signal.signal(signal.SIGINT, signal.default_int_handler)
{prelude}
trial = lambda rng, **cell: time.sleep(0.005) or normal(rng, **cell)
fs.sweep(trial, GRID, {trials}, seed=1, store={str(store)!r}, version=1, workers={workers})"""
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def stored_trials(store):
    with contextlib.suppress(FileNotFoundError, ValueError):
        return sum(one.estimates["x"].trials for one in fs.Table.open(store).results)
    return 0


def assert_resumes(store, trials=700):
    assert_same(sweep(normal, GRID, trials, store=store, version=1), sweep(normal, GRID, trials))


@posix_only
@pytest.mark.parametrize("number", ["SIGKILL", "SIGINT"])
def test_a_killed_sweep_resumes_to_the_same_numbers(store, number):
    with launch(store) as process:
        while not (seen := stored_trials(store)) and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, getattr(signal, number))
        assert process.communicate(timeout=60)[1].count("KeyboardInterrupt") <= 1
    assert 0 < seen <= stored_trials(store) < 2800
    assert_resumes(store)


@posix_only
def test_a_full_disk_is_an_error_that_loses_nothing_stored(store):
    sweep(normal, GRID, 20, store=store, version=1)
    with launch(
        store,
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({store.stat().st_size},) * "
        "2)",
        1,
    ) as process:
        assert "OSError: store" in process.communicate(timeout=60)[1]
    assert 80 <= stored_trials(store) < 2800
    assert_resumes(store)


def test_two_writers_are_safe(store):
    with (
        launch(store, workers=1, trials=150) as first,
        launch(store, workers=1, trials=120) as second,
    ):
        assert [one.communicate(timeout=120)[1] for one in (first, second)] == ["", ""]
    assert_same(fs.Table.open(store), sweep(normal, GRID, 150))


@posix_only
@pytest.mark.filterwarnings("ignore")  # Dask's own, about its sockets and the lost worker
def test_a_dask_cluster_that_loses_a_worker(store, tmp_path, capsys):
    from distributed import Client, LocalCluster

    marker = str(tmp_path / "killed")

    def trial(rng, **cell):
        result = normal(rng, **cell)
        if result["x"] > 4 and not os.path.exists(marker):
            os.mkdir(marker)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    options = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": None,
        "threads_per_worker": 1,
    }
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert_same(
            fs.sweep(trial, GRID, 2000, seed=1, store=store, executor=client),
            sweep(normal, GRID, 2000),
        )
        command = [
            "run",
            "neyman-pearson",
            "--set",
            "trials=20000",
            "--figure",
            str(tmp_path / "figure.png"),
        ]
        assert main([*command, "--scheduler", cluster.scheduler_address]) == 0
    printed = capsys.readouterr().out
    assert os.path.exists(marker) and main(command) == 0 and capsys.readouterr().out == printed
