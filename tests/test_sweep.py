import functools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Lasso

import fastsolve as fs
from fastsolve.montecarlo import schedule
from fastsolve.montecarlo.generators import generators

GRID = {"mean": [0, 2.5], "kind": ["a", "b"]}
sweep = functools.partial(fs.sweep, seed=1, workers=1)


def normal(rng, mean, **_):
    return {"x": mean + (z := rng.standard_normal()), "hit": z > 1}


def normals(rng, count, mean, **_):
    return {"x": mean + (z := rng.standard_normal(count)), "hit": z > 1}


def assert_same(first, second):
    assert len(first.cells) == len(second.cells) and first.metrics == second.metrics
    for cell in first.cells:
        for metric in first.metrics:
            a, b = first.estimate(metric, **cell), second.estimate(metric, **cell)
            for field in ("mean", "stderr", "interval", "trials"):
                assert_array_equal(getattr(a, field), getattr(b, field))
            if a.samples is not None and b.samples is not None:
                assert_array_equal(a.samples, b.samples)


def test_estimates_match_scipy():
    table = sweep(normal, GRID, 300)
    x, hit = (table.estimate(metric, mean=2.5, kind="b") for metric in ("x", "hit"))
    assert stats.kstest(x.samples - 2.5, "norm").pvalue > 1e-3
    assert_allclose([x.mean, x.stderr], [x.samples.mean(), stats.sem(x.samples)])
    assert_allclose(x.interval, stats.ttest_1samp(x.samples, 0).confidence_interval())
    assert_allclose(hit.interval, stats.binomtest(int(hit.samples.sum()), 300).proportion_ci())
    assert_same(table, pickle.loads(pickle.dumps(table)))


def test_rates_of_zero_and_one_keep_an_interval():
    table = sweep(lambda rng, always: always, {"always": [False, True]}, 5000)
    assert table.estimate(always=False).interval == pytest.approx((0, 7.375e-4), rel=1e-3)
    assert table.estimate(always=True).interval == pytest.approx((1 - 7.375e-4, 1))


def test_streams_follow_values_and_not_the_grid():
    first = sweep(normal, {"mean": [1, 2], "kind": ["a"]}, 20).estimate("x", mean=1).samples
    for one in (1.0, np.int8(1), np.float32(1)):
        other = sweep(normal, {"kind": np.array(["c", "a"]), "mean": [7, one]}, 30)
        assert_allclose(other.estimate("x", mean=1, kind="a").samples[:20], first, atol=1e-6)
    assert not np.isin(other.estimate("x", mean=1, kind="c").samples, first).any()
    assert not np.isin(
        sweep(normal, {"mean": 1, "kind": "a"}, 20, seed=2).estimate("x").samples, first
    ).any()
    drawn = sweep(normal, GRID, 5, seed=None)
    assert_same(drawn, sweep(normal, GRID, 5, seed=drawn.seed))


def test_common_random_numbers():
    table = sweep(normal, GRID, 10, common=["mean"])
    a0, a1, b0 = (
        table.estimate("x", mean=mean, kind=kind).samples
        for mean, kind in ((0, "a"), (2.5, "a"), (0, "b"))
    )
    assert_allclose(a1 - a0, 2.5)
    assert (a0 != b0).all()


@given(
    st.integers(1, 40_000),
    st.sampled_from([7, 1000, 20_000]),
    st.sampled_from([None, 0.02]),
    st.integers(1, 4),
)
@settings(max_examples=15)
def test_chunking_never_shows(trials, size, target, threads):
    run = functools.partial(
        sweep, normals, {"mean": [0, 1]}, trials, block_size=size, target_stderr=target
    )
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(threads) as pool:
        expected = run()
        patch.setattr(schedule, "TASK_SECONDS", 1e-3)
        assert_same(expected, run(executor=pool, workers=None, keep_samples=False))
    samples = expected.estimate("x", mean=1).samples
    assert expected.replay(normals, samples.size - 1, mean=1)["x"] == samples[-1]


def test_tasks_in_flight_are_bounded():
    class Counting(ThreadPoolExecutor):
        def submit(self, *task):
            futures.append(super().submit(*task))
            in_flight.append(sum(not future.done() for future in futures))
            return futures[-1]

    futures, in_flight = [], []
    with Counting(2) as pool:
        fs.sweep(normal, {"mean": range(500)}, 20, executor=pool)
    assert len(futures) > 4 >= max(in_flight)


def test_a_target_standard_error():
    table = sweep(
        lambda rng, scale: scale * rng.standard_normal(),
        {"scale": [0.01, 1, 100]},
        5000,
        target_stderr=0.03,
    )
    small, middle, large = (table.estimate(**cell) for cell in table.cells)
    assert (small.trials, large.trials) == (32, 5000) and 0.025 < middle.stderr <= 0.03
    assert sweep(lambda rng: False, {}, 10**6, target_stderr=1e-3).estimate().trials > 900


def flaky(rng, n):
    draw = rng.random()
    if draw < 0.1 or n == 0:
        raise ZeroDivisionError("unlucky")
    return np.nan if draw < 0.2 else draw


def test_failures_are_counted_shown_and_replayable():
    with pytest.warns(fs.TrialWarning, match="unlucky"):
        table = sweep(flaky, {"n": [0, 1]}, 200)
    draws = sweep(lambda rng, n: rng.random(), {"n": [1]}, 200).estimate().samples
    failures = [one for one in table.failures if one.cell == {"n": 1}]
    assert [one.trial for one in failures] == np.flatnonzero(draws < 0.1).tolist()
    assert_array_equal(table.estimate(n=1).samples, np.where(draws < 0.2, np.nan, draws))
    assert table.estimate(n=1).trials == (draws >= 0.2).sum()
    assert f"{200 + len(failures)} failed" in repr(table)
    assert table.to_frame().failed.tolist() == [200, len(failures)]
    for failure in failures:
        assert "in flaky" in failure.traceback
        with pytest.raises(ZeroDivisionError):
            table.replay(flaky, failure.trial, **failure.cell)
    with pytest.raises(ValueError, match="unlucky"):
        table.estimate(n=0)


def test_a_list_or_table_of_cells_has_the_numbers_of_the_grid():
    cells = [{"mean": 2.5, "kind": "a"}, {"kind": "b", "mean": 0}]
    whole = sweep(normal, GRID, 20, common="kind")
    for grid in (cells, iter(cells), pd.DataFrame(cells), pl.DataFrame(cells)):
        table = sweep(normal, grid, 20, common="kind")
        assert table.cells == cells
        for cell in cells:
            assert table.estimate("x", **cell).mean == whole.estimate("x", **cell).mean
    ragged = sweep(normal, [{"mean": 0}, {"mean": 0, "shape": [2, 3]}], 5)
    assert ragged.estimate("x", mean=0).mean != ragged.estimate("x", shape=[2, 3]).mean


def test_unchanged_trials_keep_the_random_numbers_of_the_first_release():
    grid = {"pick": [np.min], "n": [3], "shape": [(2, 0.5)], "kind": ["a"]}
    table = sweep(lambda rng, **_: rng.random(), grid, 2)
    assert table.estimate().samples.tolist() == [0.8365517119178839, 0.9378011209418174]


def test_distributions_and_estimators_on_an_axis_are_told_apart():
    laws = [stats.norm(0), stats.norm(100)]
    table = sweep(lambda rng, law: law.rvs(random_state=rng), {"law": laws}, 20)
    assert table.estimate(law=stats.norm(0)).mean < 1 < 99 < table.estimate(law=laws[1]).mean

    def size(rng, model):
        return model.fit(np.eye(3), [0, 3, 6]).coef_.max()

    table = sweep(size, {"model": [Lasso(0.1), Lasso(9.0)]}, 2)
    assert table.estimate(model=Lasso(9.0)).mean == 0 < table.estimate(model=Lasso(0.1)).mean


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        (lambda rng, n: 1 / 0, "in <lambda>"),
        (lambda rng: 1, "unexpected keyword"),
        (lambda rng, n: None, "must return"),
        (lambda rng, n: "3", "must return"),
    ],
)
def test_a_trial_that_always_fails_stops_early(trial, message):
    with pytest.raises(RuntimeError, match=message):
        sweep(trial, {"n": range(10)}, 10**10, keep_samples=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": dict.fromkeys("abc", range(10**6))}, "cells"),
        ({"trials": 10**13}, "trials"),
        ({"trials": 10**11}, "keep_samples"),
        ({"grid": {"mean": [1, 1.0]}}, "equal"),
        ({"grid": {"mean": []}}, "no values"),
        ({"grid": [1]}, "grid"),
        ({"grid": []}, "no cells"),
        ({"grid": [{"mean": 1}, {"mean": 1.0}]}, "equal"),
        ({"timeout": 5}, "workers=1"),
        ({"timeout": 0, "workers": 2}, "positive"),
        ({"trials": 0}, "trials"),
        ({"common": ["size"]}, "common"),
        ({"executor": "dask"}, "executor"),
        ({"trial": 3}, "trial"),
        ({"trial": functools.partial(normal, lock=threading.Lock()), "workers": 2}, "workers=1"),
    ],
)
def test_bad_requests_are_refused_at_once(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(**{"trial": normal, "grid": GRID, "trials": 5} | change)


def test_lookups_name_what_is_wrong():
    table = sweep(normal, GRID, 2)
    for metric, cell, message in [
        ("y", {"mean": 0, "kind": "a"}, "one of"),
        ("x", {"mean": 0}, "2 cells"),
        ("x", {"mean": 9}, "0, 2.5"),
        ("x", {"n": 1}, "no such axis"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.estimate(metric, **cell)


def test_any_value_may_be_on_an_axis():
    table = sweep(
        lambda rng, pick, shape: pick(rng.random(shape)),
        {"pick": [np.min, np.max], "shape": [(2, 3), 5]},
        30,
    )
    assert (
        table.estimate(pick=np.min, shape=[2, 3]).mean
        < 0.3
        < 0.7
        < table.estimate(pick=np.max, shape=5).mean
    )


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    sweep(normal, {"mean": [-1], "=kind": ["=1+1"]}, 3).to_csv(tmp_path / "out.csv")
    header, row, _ = (tmp_path / "out.csv").read_text().splitlines()
    assert header.startswith("cell_mean,'=kind,metric,mean,") and row.startswith("-1,'=1+1,x,")


def test_progress_shows_only_when_asked(capsys):
    sweep(normal, GRID, 50)
    assert capsys.readouterr() == ("", "")
    sweep(normal, GRID, 50, progress=True)
    assert "100%" in capsys.readouterr().err


@given(st.binary(min_size=16, max_size=16), st.integers(0, 10**12), st.integers(1, 600))
@settings(max_examples=20)
def test_generators_seeded_in_batches_are_numpys_own(stream, start, count):
    made = list(generators(stream, start, start + count))
    assert len(made) == count
    for place in {0, count - 1}:
        entropy = np.frombuffer(stream + (start + place).to_bytes(8, "little"), "<u4")
        ours, theirs = made[place], np.random.default_rng(entropy)
        assert ours.bit_generator.state == theirs.bit_generator.state
        for _ in range(2):
            assert ours.spawn(2)[1].random() == theirs.spawn(2)[1].random()
        copy = pickle.loads(pickle.dumps(ours))
        assert copy.spawn(1)[0].random() == theirs.spawn(1)[0].random()
        assert_array_equal(copy.bit_generator.seed_seq.entropy, entropy)
        assert stats.qmc.Halton(1, seed=ours).random(2).shape == (2, 1)


def test_a_cell_is_found_by_name_and_replays_though_its_object_has_changed():
    class Model:
        def fit(self, value):
            self.value = value
            return value

    def trial(rng, model, **_):
        return model.fit(rng.random())

    model = Model()
    table = sweep(trial, {"model": [model], "law": [stats.t(5), stats.norm()], "x": 0.1 + 0.2}, 3)
    first = table.estimate(law="t(5)", x=0.3).samples[0]
    assert table.replay(trial, 0, model=model, law="t(5)") == first and " t(5) " in repr(table)
    with pytest.warns(fs.TrialWarning, match="msee"):
        sweep(normal, GRID, 40, target_stderr={"msee": 1})
