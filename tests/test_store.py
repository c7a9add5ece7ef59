"""Resuming, and what happens to a sweep when things break."""

import contextlib
import functools
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings

import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastsolve as fs
from fastsolve.montecarlo import database
from fastsolve.montecarlo.store import Store
from tests.helpers import ROOT
from tests.test_sweep import GRID, assert_same, flaky, normal, normals, sweep

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")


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
        ({"seed": 2}, "pass that seed"),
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
    [None, "CREATE TABLE mine (x)", "PRAGMA application_id = 1718841196; PRAGMA user_version = 3"],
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


def launch(store, prelude="", workers=2, trials=700, seed=1):
    code = f"""
import signal, time, fastsolve as fs
from tests.test_sweep import GRID, normal
signal.signal(signal.SIGINT, signal.default_int_handler)
{prelude}
trial = lambda rng, **cell: time.sleep(0.005) or normal(rng, **cell)
fs.sweep(trial, GRID, {trials}, seed={seed}, store={str(store)!r}, version=1, workers={workers})"""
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


def test_two_writers_with_no_seed_share_the_first(store):
    with (
        launch(store, workers=1, trials=150, seed=None) as first,
        launch(store, workers=1, trials=120, seed=None) as second,
    ):
        assert [one.communicate(timeout=120)[1] for one in (first, second)] == ["", ""]
    table = fs.Table.open(store)
    assert_same(table, sweep(normal, GRID, 150, seed=table.seed))


def test_a_second_writer_with_other_data_is_refused(store, monkeypatch):
    def trial(rng):
        level = float(os.environ["LEVEL"])
        if level == 1:  # the other writer gets there first
            os.environ["LEVEL"] = "2"
            sweep(trial, {}, 5, store=store)
        return level

    monkeypatch.setenv("LEVEL", "1")
    with pytest.raises(ValueError, match="gave value = 2, and now 1"):
        sweep(trial, {}, 20, store=store)
    assert fs.Table.open(store).estimate().samples.tolist() == [2] * 5


def test_a_reader_never_stops_the_writer_and_sees_one_state(store, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_SECONDS", 0.0)
    sweep(normal, GRID, 5, store=store)
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT sum(length) FROM chunks").fetchone() == (20,)
        sweep(normal, GRID, 50, store=store)
        assert reader.execute("SELECT sum(length) FROM chunks").fetchone() == (20,)
    assert stored_trials(store) == 200
    assert os.listdir(store.parent) == [store.name]


def test_a_store_opens_in_a_folder_that_cannot_be_written(store, monkeypatch):
    table = sweep(normal, GRID, 5, store=store)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with contextlib.closing(Store(store, create=False)) as opened:
        assert_same(table, fs.Table.read(opened, keep_samples=True))
        assert os.listdir(store.parent) == [store.name]


def passing_trouble(rng, *count, width):
    """Some trials fail while TROUBLE is above 0. The others also warn now and then."""
    values = rng.standard_normal((*count, width))
    if rng.random() < float(os.environ["TROUBLE"]):
        raise MemoryError
    if rng.random() < 0.1:
        warnings.warn("careful", stacklevel=1)
    return {"x": values[..., 0], "path": values}


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
@given(
    st.lists(st.tuples(st.integers(1, 700), st.sampled_from([0, 0.2, 0.95])), max_size=4),
    st.sampled_from([1, 600]),
    st.sampled_from([None, 7, 100]),
    st.booleans(),
    st.sampled_from([None, 0.06]),
)
@settings(max_examples=40)
def test_any_history_of_failures_ends_as_an_unbroken_run(history, width, size, keep, target):
    run = functools.partial(
        sweep, passing_trouble, {"width": [width]}, block_size=size, target_stderr=target, version=1
    )
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        store = os.path.join(folder, "store")
        for trials, trouble in history:
            patch.setenv("TROUBLE", str(trouble))
            with contextlib.suppress(RuntimeError):  # every trial failed
                run(trials, store=store, keep_samples=keep)
        patch.setenv("TROUBLE", "0")
        resumed, unbroken = run(700, store=store, keep_samples=keep), run(700)
        opened = fs.Table.open(store)
    assert not resumed.failures and not opened.failures and resumed.warnings == unbroken.warnings
    for table in [resumed] + [opened] * (target is None):
        if keep:
            assert_same(table, unbroken)
        for metric in ("x", "path"):
            found, expected = table.estimate(metric), unbroken.estimate(metric)
            assert_array_equal(found.trials, expected.trials)
            assert_allclose(
                [found.mean, found.stderr], [expected.mean, expected.stderr], atol=1e-14
            )


@pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
def test_a_cell_that_had_only_failures_is_repaired(store, monkeypatch):
    def trial(rng, width):
        if width > float(os.environ["LIMIT"]):
            raise MemoryError
        return rng.random(width)

    monkeypatch.setenv("LIMIT", "1")
    assert len(sweep(trial, {"width": [1, 600]}, 300, store=store).failures) == 300
    monkeypatch.setenv("LIMIT", "inf")
    assert_same(sweep(trial, {"width": [1, 600]}, 400, store=store), fs.Table.open(store))
    assert_same(sweep(trial, {"width": [1, 600]}, 400), fs.Table.open(store))


def test_a_finished_sweep_with_a_target_and_arrays_is_not_run_again(store):
    calls = []

    def trial(rng):
        calls.append(None)
        return rng.standard_normal(600)

    options = {"store": store, "version": 1, "keep_samples": False, "target_stderr": 0.05}
    first = sweep(trial, {}, 5000, **options)
    calls.clear()
    assert_same(first, sweep(trial, {}, 5000, **options))
    assert not calls
