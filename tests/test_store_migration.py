"""Stores of format 1."""

import contextlib
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastsolve as fs
from fastsolve.cli import main
from tests.helpers import ROOT
from tests.test_store import posix_only
from tests.test_sweep import assert_same, flaky, sweep

pytestmark = pytest.mark.filterwarnings("ignore::fastsolve.TrialWarning")
GRID = {"n": [0, 1]}


def execute(store, script):
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.executescript(script)


def layout(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        columns = {
            name: database.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in tables
        }
        return database.execute("PRAGMA user_version").fetchone()[0], columns


@pytest.fixture
def old(store):
    execute(store, (ROOT / "tests/store-format-1.sql").read_text())
    return store


def assert_whole(store):
    table = fs.Table.open(store)
    assert table.cells == [{"n": 0}, {"n": 1}] and table.seed == 1 and len(table.failures) == 8
    assert table.estimate(n=1).mean == 0.4271419111171092 and len(table.provenance) == 1
    assert_array_equal(table.estimate(n=1).samples, sweep(flaky, {"n": [1]}, 6).estimate().samples)


def test_it_opens_whole_and_unchanged(old, capsys):
    before = old.read_bytes()
    assert_whole(old)
    assert main(["show", str(old)]) == 0 and "12 of 12 trials" in capsys.readouterr().out
    assert old.read_bytes() == before


@pytest.mark.parametrize("version", [None, "1"])
def test_it_resumes_and_becomes_a_store_of_format_2(old, tmp_path, version):
    resumed = sweep(flaky, GRID, 20, store=old, version=version, seed=None)
    fresh = sweep(flaky, GRID, 20, store=tmp_path / "fresh.db")
    assert resumed.failures == fresh.failures == fs.Table.open(old).failures
    assert_array_equal(resumed.estimate(n=1).samples, fresh.estimate(n=1).samples)
    assert layout(old) == layout(tmp_path / "fresh.db")
    assert [run["trials"] for run in resumed.provenance] == [6, 20]
    assert sweep(flaky, GRID, 30, store=old, version="1").estimate(n=1).samples.size == 30


def test_after_resuming_it_knows_the_trials_code(old):
    sweep(flaky, GRID, 8, store=old)
    with pytest.raises(ValueError, match="another trial function"):
        sweep(lambda rng, n: flaky(rng, n), GRID, 20, store=old)


def test_a_trial_that_does_not_repeat_its_samples_is_refused(old):
    before = old.read_bytes()
    with pytest.raises(ValueError, match=r"trial 1 gave value = 0.67079.*version='1'"):
        sweep(lambda rng, n: 2.0, GRID, 20, store=old)
    assert old.read_bytes() == before


def test_without_samples_it_needs_the_version_that_the_refusal_names(old):
    execute(old, "UPDATE pages SET samples = NULL WHERE key = '{\"n\":1}'")
    with pytest.raises(ValueError, match=r"no samples.*version='1'"):
        sweep(flaky, {"n": [1]}, 20, store=old)
    for keep in (False, True):
        found = sweep(flaky, {"n": [1]}, 20, store=old, version="1", keep_samples=keep).estimate()
        expected = sweep(flaky, {"n": [1]}, 20).estimate()
        assert found.trials == expected.trials and np.isclose(found.mean, expected.mean, 1e-14, 0)


@posix_only
@pytest.mark.parametrize("statement", ["ADD COLUMN warnings", "user_version = 2", "COMMIT"])
def test_a_kill_during_migration_loses_nothing(old, statement):
    code = f"""
import os, sqlite3
from tests.test_sweep import flaky, sweep
connect, migrating = sqlite3.connect, []
def watch(sql):
    migrating.extend(["yes"] * ("RENAME" in sql))
    if migrating and {statement!r} in sql:
        os.kill(os.getpid(), 9)
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(watch)
    return connection
sqlite3.connect = traced
sweep(flaky, {GRID}, 20, store={str(old)!r})"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -signal.SIGKILL
    assert layout(old)[0] == 1
    assert_whole(old)
    assert_same(sweep(flaky, {"n": [1]}, 20, store=old), sweep(flaky, {"n": [1]}, 20))
