import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastsolve as fs
from bench.references import lda as references
from fastsolve import theory

RULES = [
    {},
    {"covariance": "pooled"},
    {"covariance": "diagonal"},
    {"covariance": "pooled", "shrinkage": 0.3},
    {"covariance": "diagonal", "shrinkage": 0.6},
]
MEANS = [
    {},
    {"sparsity": 1},
    {"sparsity": 1, "threshold": "auto"},
    {"threshold": 0.3},
    {"threshold": 1.3},
]


def assert_same_law(ours, literal):
    assert stats.ks_2samp(ours.round(12), literal.round(12), method="asymp").pvalue > 1e-4
    spread = np.sqrt(ours.var() / ours.size + literal.var() / literal.size)
    assert abs(ours.mean() - literal.mean()) <= 4.5 * spread + 1e-12


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("means", MEANS, ids=str)
@pytest.mark.parametrize("sizes", [(1, 2, 5), (2, 7, 2), (3, 2, 3), (6, 3, 11)], ids=str)
def test_samplers_match_literal_simulation(sizes, means, rule):
    literal = references.lda_literal(np.random.default_rng(1), 15_000, *sizes, 1.7, **rule, **means)
    assert_same_law(
        fs.lda_error(*sizes, 1.7, trials=40_000, seed=2, **rule, **means).samples, literal
    )


@pytest.mark.parametrize("shrinkage", [1e-6, 0.2, 1.0])
@pytest.mark.parametrize("means", [{}, {"sparsity": 3, "threshold": 0.9}], ids=str)
def test_shrinkage_with_more_dimensions_than_points(means, shrinkage):
    options = {"covariance": "pooled", "shrinkage": shrinkage, **means}
    literal = references.lda_literal(np.random.default_rng(1), 15_000, 12, 2, 5, 3.0, **options)
    assert_same_law(fs.lda_error(12, 2, 5, 3.0, trials=40_000, seed=2, **options).samples, literal)


@pytest.mark.parametrize(
    ("gamma", "limits", "simulated"),
    [
        (1.0, [0.30854, 0.36184, 0.37973], [0.36186, 0.37973, 0.31018]),
        (1.5, [0.22663, 0.26630, 0.29445], [0.26628, 0.29444, 0.22757]),
        (2.0, [0.15866, 0.18555, 0.21929], [0.18559, 0.21931, 0.15925]),
    ],
)
def test_known_values(gamma, limits, simulated):
    sizes = 400, 800, 800, gamma
    ours = [
        theory.bayes_error(gamma),
        theory.lda_limit(*sizes),
        theory.lda_limit(*sizes, covariance="pooled"),
    ]
    assert_allclose(ours, limits, atol=6e-6)
    rules = [{}, {"covariance": "pooled"}, {"sparsity": 5, "threshold": "auto"}]
    assert_allclose(
        [fs.lda_error(*sizes, trials=200_000, seed=0, **r).mean for r in rules],
        simulated,
        atol=9e-5,
    )


@pytest.mark.parametrize("covariance", ["known", "pooled"])
def test_limit_holds_for_unequal_classes(covariance):
    sizes = 10**6, 10**6, 5 * 10**6, 2.0
    estimate = fs.lda_error(*sizes, covariance=covariance, seed=0)
    assert estimate.mean == pytest.approx(theory.lda_limit(*sizes, covariance=covariance), abs=2e-5)


@pytest.mark.parametrize("options", [{}, {"test_points": 50}, {"covariance": "diagonal"}], ids=str)
def test_a_seed_fixes_the_trials_for_any_workers(options):
    def run(**more):
        return fs.lda_error(10, 8, 12, 1.0, **{"trials": 100_000, "seed": 3, **options, **more})

    one, many, unkept = run(workers=1), run(workers=3), run(keep_samples=False)
    assert_array_equal(one.samples, many.samples)
    assert_array_equal(run(trials=40_000).samples, one.samples[:40_000])
    assert (one.mean, one.interval) == (many.mean, many.interval) == (unkept.mean, unkept.interval)
    assert unkept.samples is None and run(seed=4).mean != one.mean
    assert_allclose([one.mean, one.stderr], [one.samples.mean(), stats.sem(one.samples)])


@pytest.mark.parametrize("options", [{"trials": 40}, {"trials": 8, "test_points": 300}], ids=str)
def test_intervals_cover_the_truth(options):
    truth = fs.lda_error(10, 15, 25, 2.0, trials=10**6, seed=0).mean
    intervals = np.array(
        [fs.lda_error(10, 15, 25, 2.0, seed=s, **options).interval for s in range(1000)]
    )
    assert 0.925 < np.mean((intervals[:, 0] < truth) & (truth < intervals[:, 1])) < 0.995


def test_one_training_set():
    counted = fs.lda_error(400, 800, 800, 1.0, trials=1, test_points=5000, seed=0)
    assert_allclose(
        counted.interval, stats.binomtest(round(counted.mean * 5000), 5000).proportion_ci()
    )
    exact = fs.lda_error(400, 800, 800, 1.0, trials=1, seed=0)
    assert exact.stderr == np.inf and exact.interval == (0, 1)


@pytest.mark.parametrize(
    "options", [{"trials": 1, "test_points": 5000}, {"test_points": 1}, {}], ids=str
)
def test_no_errors_seen_leaves_a_positive_upper_end(options):
    estimate = fs.lda_error(5, 50, 50, 200.0, seed=0, **options)
    assert estimate.mean == 0 and estimate.interval == (0, pytest.approx(3.69 / 5000, rel=0.01))


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_a_rule_with_nothing_to_go_on_is_a_coin_toss(rule):
    assert (fs.lda_error(20, 30, 30, 1.0, threshold=1e6, seed=0, **rule).samples == 0.5).all()
    assert fs.lda_error(20, 30, 30, 0.0, seed=0, **rule).mean == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariance": "pooled", "d": 19}, "shrinkage"),
        ({"covariance": "diagonal", "n0": 1, "n1": 1}, "n0"),
        *(
            ({name: value}, name)
            for name, value in [
                ("d", 0),
                ("d", 2.5),
                ("n0", -1),
                ("n1", 10**30),
                ("gamma", -1),
                ("gamma", np.nan),
                ("covariance", "full"),
                ("shrinkage", 2),
                ("sparsity", 6),
                ("sparsity", 0),
                ("threshold", -1),
                ("threshold", "hard"),
                ("trials", 0),
                ("trials", 10**11),
                ("test_points", 0),
                ("seed", -1),
                ("workers", 0),
            ]
        ),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.lda_error(**{"d": 5, "n0": 10, "n1": 10, "gamma": 1.0, **change})
