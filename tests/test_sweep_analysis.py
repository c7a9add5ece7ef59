"""Array metrics, missing values, differences, quantiles, performance measures and frames."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastsolve as fs
from fastsolve.montecarlo import schedule
from tests.helpers import run_python
from tests.test_sweep import GRID, normal, sweep


def ragged(rng, scale=1.0):
    """Entries go missing one at a time, and now and then a whole metric does."""
    path = scale * rng.standard_normal((2, 300))
    path[rng.random(path.shape) < 0.1] = rng.choice([np.nan, np.inf])
    found = {"path": path if rng.random() < 0.9 else np.nan, "hits": list(rng.random(3) < 0.3)}
    return found | {"rare": rng.random(5000)} if rng.random() < 0.02 else found


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_an_array_metric_matches_scipy_entry_by_entry(scale):
    table = sweep(ragged, {"scale": [scale]}, 200)
    path, hits = table.estimate("path"), table.estimate("hits")
    values = path.samples / scale
    assert values.shape == (200, 2, 300)
    assert_array_equal(path.trials, np.isfinite(values).sum(axis=0))
    assert_allclose(path.mean / scale, np.nanmean(values, axis=0), atol=1e-14)
    assert_allclose(path.stderr / scale, stats.sem(values, nan_policy="omit"))
    expected = stats.ttest_1samp(values[:, 1, 7], 0, nan_policy="omit").confidence_interval()
    assert_allclose(np.divide(path[1, 7].interval, scale), expected)
    expected = stats.binomtest(int(hits.samples[:, 2].sum()), 200).proportion_ci()
    assert_allclose(hits[2].interval, expected)
    replayed = table.replay(ragged, 3)["path"]
    assert_array_equal(path.samples[3], np.where(np.isinf(replayed), np.nan, replayed))
    assert not table.failures and not path.mean.flags.writeable


@given(st.integers(1, 600), st.integers(1, 4), st.sampled_from([None, 0.2]))
@settings(max_examples=10)
def test_the_division_of_work_never_shows_in_an_array_metric(trials, threads, target):
    run = functools.partial(sweep, ragged, {}, trials, target_stderr=target)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(threads) as pool:
        expected = run()
        patch.setattr(schedule, "TASK_SECONDS", 1e-3)
        found = run(executor=pool, workers=None, keep_samples=False)
    for name, one in expected.results[0].estimates.items():
        assert_array_equal(found.estimate(name).mean, one.mean)
        assert_array_equal(found.estimate(name).stderr, one.stderr)


def test_a_missing_value_belongs_to_one_metric():
    def trial(rng):
        size = int(rng.integers(3))
        return {"size": size, "fdp": 1 / size if size else np.nan, "never": None}

    table = sweep(trial, {}, 300)
    size, fdp = table.estimate("size"), table.estimate("fdp")
    assert size.trials == 300 and size.mean == size.samples.mean() and not table.failures
    assert_array_equal(np.isnan(fdp.samples), size.samples == 0)
    assert table.to_frame().trials.tolist() == [300, (size.samples > 0).sum(), 0]
    with pytest.raises(ValueError, match="gave a value of 'never'"):
        table.estimate("never")


def test_blocks_take_arrays_masks_and_a_reused_buffer():
    buffer = np.empty((10, 2))

    def blocks(rng, count):
        buffer[:] = rng.random((count, 2))
        return {"pair": buffer, "masked": np.ma.masked_less(buffer[:, 0], 0.5)}

    table = sweep(blocks, {}, 25, block_size=10)
    pair = table.estimate("pair").samples
    assert np.unique(pair).size == 50
    expected = np.where(pair[:, 0] < 0.5, np.nan, pair[:, 0])
    assert_array_equal(table.estimate("masked").samples, expected)


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        (lambda rng: np.ones(rng.integers(1, 4)), "fixed shape"),
        (lambda rng: np.ones(2) if rng.random() < 0.5 else 1.0, "fixed shape"),
        (lambda rng: np.ones(0), "empty"),
        (lambda rng: np.ones(10**6 + 1), "limit"),
        (lambda rng: pd.Series({"a": 1.0, "b": 2.0}), "to_dict"),
    ],
)
def test_a_metric_that_cannot_be_averaged_stops_the_sweep(trial, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        sweep(trial, {}, 100, keep_samples=False)


@pytest.mark.parametrize("cells", [1, 1000])
def test_a_million_trials_of_a_vector_need_little_memory(store, cells):
    code = f"""
import fastsolve as fs
table = fs.sweep(
    lambda rng, count, cell: rng.random((count, 100)), {{"cell": range({cells})}}, 10**6 // {cells},
    block_size=100, keep_samples=False, workers=1, store={str(store)!r},
)
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(table.estimate(cell=0).trials.min(), peak)"""
    trials, kilobytes = map(int, run_python(code).split())
    assert trials == 10**6 // cells and kilobytes < 300_000


def test_a_difference_is_paired_exactly_when_the_random_numbers_are_shared():
    def trial(rng, shift, group):
        x, noise = rng.standard_normal(2)
        return {"x": np.nan if noise > 1 + shift else x + shift * noise, "y": x}

    table = sweep(trial, {"shift": [0.1, 0.3], "group": [0, 1]}, 99, common="shift")
    a, b = (table.estimate("x", shift=shift, group=0) for shift in (0.1, 0.3))
    for first, second in (a, b), (a, table.estimate("y", shift=0.1, group=0) - 0.5):
        expected = stats.ttest_rel(first.samples, second.samples, nan_policy="omit")
        assert_allclose((first - second).interval, expected.confidence_interval())
        assert (first - second).trials == expected.df + 1 < 99

    other = table.estimate("x", shift=0.3, group=1)
    welch = stats.ttest_ind(a.samples, other.samples, equal_var=False, nan_policy="omit")
    assert_allclose((a - other).interval, welch.confidence_interval())
    with pytest.raises(ValueError, match="needs each trial's value"):
        (a - other) - b  # they share random numbers, but cannot be paired


def test_tables_with_one_seed_pair_and_need_their_samples(store):
    sweep(normal, {"mean": [0]}, 30, store=store)
    a = fs.Table.open(store).estimate("x")
    b = sweep(lambda rng, mean: rng.standard_normal() - 2, {"mean": [0]}, 50).estimate()
    difference = pickle.loads(pickle.dumps(a)) - b
    assert (difference.mean, difference.trials) == (2, 30) and difference.stderr < 1e-15
    with pytest.raises(ValueError, match="keep_samples"):
        a - sweep(normal, {"mean": [0]}, 30, keep_samples=False).estimate("x")
    near, far = (fs.lda_error(20, 30, 30, gamma, seed=0) for gamma in (1.0, 1.01))
    assert (near - far).stderr == pytest.approx(stats.sem(near.samples - far.samples))


def test_rates_that_never_differ_keep_an_interval():
    table = sweep(lambda rng, k: 0, {"k": [0, 1]}, 1000)
    zero, other = table.estimate(k=0), table.estimate(k=1)
    for difference in (zero - zero, zero - other):
        assert difference.interval == pytest.approx((-0.003682, 0.003682), rel=1e-3)


@pytest.mark.parametrize(("q", "trials"), [(0.5, 7), (0.1, 200), (0.99, 1000)])
def test_a_quantile_matches_scipy(q, trials):
    x = sweep(normal, {"mean": 0}, trials).estimate("x")
    assert x.quantile(q).mean == np.quantile(x.samples, q)
    assert x.quantile(q).interval == tuple(
        stats.quantile_test(x.samples, p=q).confidence_interval()
    )
    assert x.quantile(1e-5).interval[0] == -np.inf == -x.quantile(1e-5).stderr


def test_performance_matches_its_definitions():
    def trial(rng, truth):
        sample = truth + rng.standard_normal(5)
        return {"mean": sample.mean(), "se": stats.sem(sample) if sample[0] < 2 else np.nan}

    table = sweep(trial, {"truth": [0, 1]}, 400)
    found = table.performance("mean", 1, stderr="se")
    mean, se = (table.estimate(name, truth=1).samples for name in ("mean", "se"))
    assert_allclose(found.bias.mean, mean.mean() - 1)
    assert_allclose(found.empirical_se.mean, mean.std(ddof=1))
    assert_allclose(found["rmse"].mean, np.sqrt(np.mean((mean - 1) ** 2)))
    assert_allclose(found.empirical_se.stderr, mean.std(ddof=1) / np.sqrt(2 * 399), rtol=0.15)
    mean, margin = mean[np.isfinite(se)], stats.norm.ppf(0.975) * se[np.isfinite(se)]
    assert_allclose(found.coverage.mean, np.mean(abs(mean - 1) <= margin))
    assert_allclose(found.rejection.mean, np.mean(abs(mean) > margin))
    assert table.performance("mean", 0).coverage is None and "rmse" in repr(found)
    exact = sweep(lambda rng: [2.0, 3.0], {}, 9).performance("value", [2, 2])
    assert exact.rmse.mean.tolist() == [0, 1] and not exact.empirical_se.stderr.any()


def study(rng, count, shift):
    """A skewed estimator of 1, a rival that shares its noise, and two rare events."""
    skewed, z = rng.gamma(4, 0.25, count), rng.standard_normal(count)
    return {
        "skewed": skewed + shift,
        "rival": skewed + 0.3 * z,
        "z": 1 + z,
        "se": np.ones(count),
        "rare": z > 2,
        "rarer": z > 2.2,
    }


def test_every_monte_carlo_error_covers_its_truth_over_repeated_sweeps():
    repeats, gamma, cdf = 1000, stats.gamma(4, scale=0.25), stats.norm.cdf
    grid = {"shift": [0, 0.2], "repeat": range(repeats)}
    table = sweep(lambda rng, n, shift, repeat: study(rng, n, shift), grid, 300, block_size=300)
    found = {}
    for repeat in range(repeats):
        here, there = ({"shift": shift, "repeat": repeat} for shift in (0, 0.2))
        a, b = (functools.partial(table.estimate, **cell) for cell in (here, there))
        biased, rival = (
            table.performance("skewed", 1, **there),
            table.performance("rival", 1, **there),
        )
        tested = table.performance("z", 1, "se", **here)
        for name, estimate, truth in [
            ("paired", b("skewed") - b("rival"), 0.2),
            ("unpaired", b("skewed") - a("rival"), 0.2),
            ("paired rates", a("rare") - a("rarer"), cdf(2.2) - cdf(2)),
            ("unpaired rates", a("rare") - b("rarer"), cdf(2.2) - cdf(2)),
            ("median", a("skewed").quantile(0.5), gamma.median()),
            ("tail", a("skewed").quantile(0.9), gamma.ppf(0.9)),
            ("medians", b("skewed").quantile(0.5) - a("skewed").quantile(0.5), 0.2),
            ("bias", biased.bias, 0.2),
            ("empirical_se", biased.empirical_se, 0.5),
            ("rmse", biased.rmse, np.hypot(0.5, 0.2)),
            ("rmse difference", rival.rmse - biased.rmse, np.hypot(0.5, 0.3) - np.hypot(0.5, 0.2)),
            ("coverage", tested.coverage, 0.95),
            ("rejection", tested.rejection, cdf(1 - 1.96) + cdf(-1 - 1.96)),
        ]:
            covers = estimate.interval[0] <= truth <= estimate.interval[1]
            found.setdefault(name, []).append((covers, estimate.mean, estimate.stderr))
    for name, rows in found.items():
        covers, means, stderrs = np.array(rows).T
        most = 1.0 if "rates" in name else 0.98  # exact intervals of rare events are cautious
        assert 0.925 <= covers.mean() <= most, name
        assert np.sqrt(np.mean(stderrs**2)) == pytest.approx(means.std(), rel=0.1), name


def test_a_frame_has_a_row_for_each_trial(tmp_path):
    def trial(rng, trial, kind):
        if (draw := rng.random()) < 0.2:
            raise ValueError("unlucky")
        return {"failure": draw, "pair": [draw, -draw]} if kind == "a" else {"failure": draw}

    with pytest.warns(fs.TrialWarning):
        table = sweep(trial, {"trial": [7], "kind": ["a", "=b"]}, 20)
    frame = table.to_frame(trials=True)
    assert list(frame) == [
        "cell_trial",
        "kind",
        "trial",
        "metric_failure",
        "pair[0]",
        "pair[1]",
        "failure",
    ]
    assert frame.trial.tolist() == 2 * list(range(20))
    assert_array_equal(frame["pair[1]"][:20], -table.estimate("failure", kind="a").samples)
    assert frame["pair[0]"][20:].isna().all()
    failed = frame[frame.failure.notna()]
    assert list(zip(failed.trial, failed.failure, strict=True)) == [f[1:3] for f in table.failures]
    table.to_csv(tmp_path / "trials.csv", trials=True)
    saved = pd.read_csv(tmp_path / "trials.csv")
    assert_allclose(saved.metric_failure, frame.metric_failure)
    assert saved.kind[39] == "'=b"
    summary = table.to_frame()
    assert summary.entry[1:3].tolist() == [0, 1] and summary["mean"][2] == -summary["mean"][0]


def test_an_estimate_takes_a_format():
    table = sweep(lambda rng: {"x": 1 + rng.random(), "pair": [2.0, 0.25]}, {}, 50)
    x = table.estimate("x")
    assert f"{x:.3f}" == f"{x.mean:.3f} ± {x.stderr:.3f}" and f"{x}" == repr(x)
    assert f"{table.estimate('pair'):.1f}" == "[2.0 ± 0.0, 0.2 ± 0.0]"
    assert "596 more" in repr(sweep(ragged, {}, 3))


def test_a_list_selects_several_values_of_an_axis():
    table = sweep(normal, GRID | {"mean": [0, 1, 2]}, 2)
    assert [one.cell["mean"] for one in table.matching({"mean": [2, 0], "kind": "a"})] == [0, 2]
    with pytest.raises(ValueError, match="no cell has mean=5"):
        table.matching({"mean": [0, 5]})
