"""A small version of each study, against its theory."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from fastsolve import Table, studies, theory
from fastsolve.cli import main
from fastsolve.studies import estimator_risk, time_data


def run(name, **parameters):
    outcome = studies.run(name, workers=1, **parameters)
    outcome.figure().draw_without_rendering()
    assert not outcome.table.failures and "nan" not in str(outcome)
    return outcome


def agrees(estimate, truth, slack=0.0):
    return abs(estimate.mean - truth) <= 4.5 * estimate.stderr + slack * truth


def test_known_values():
    assert theory.sparse_dimension(1000, 70) == pytest.approx(258.1, abs=0.05)
    assert theory.sparse_bound(1000, 70) == pytest.approx(471.3, abs=0.06)
    assert theory.low_rank_bound(30, 30, 3) == 514
    assert theory.low_rank_dimension(30, 30, 3) == pytest.approx(316, abs=1)
    assert theory.covariance_bound(10**5, 0.5) == pytest.approx(
        4 * np.exp(-(10**5) * 0.25 / (128 * 25))
    )
    assert theory.hoeffding_bound(500, theory.hoeffding_margin(500)) == pytest.approx(0.05)
    assert theory.likelihood_ratio_errors(1, np.e, 4) == pytest.approx(stats.norm.cdf([-1.5, -0.5]))


def test_lda_with_one_training_set_has_a_binomial_interval():
    assert "(6e-03)" in str(run("lda", gamma=2, trials=1, test_points=5000))


def test_neyman_pearson():
    table = run("neyman-pearson", trials=20_000).table
    for cell in table.cells:
        for error, truth in zip(
            ("false positive", "false negative"),
            theory.likelihood_ratio_errors(1, np.exp(cell["log_threshold"]), 4),
            strict=True,
        ):
            assert agrees(table.estimate(f"{error}, weighted", **cell), truth, 2e-4)
            assert abs(table.estimate(error, **cell).mean - truth) < 0.015
    assert table.estimate("false positive, weighted", log_threshold=14).interval[1] < 1e-12


def test_phase_transition():
    middle = round(theory.sparse_dimension(200, 15))
    table = run("phase-transition", d=200, s=15, n=(30, middle, 100), trials=60).table
    assert (
        table.estimate(n=30).mean == 0
        and 0.3 < table.estimate(n=middle).mean < 0.7
        and table.estimate(n=100).mean == 1
    )


def test_image_of_ones_own(tmp_path):
    blocks = np.kron(np.random.default_rng(0).integers(255, size=(3, 5, 3)), np.ones((16, 16, 1)))
    Image.fromarray(blocks.astype(np.uint8)).save(tmp_path / "mine.png")
    table = run("image", image=tmp_path / "mine.png", share=0.4, levels=4, trials=1).table
    for cell in table.cells:
        assert (
            table.estimate("recovered", **cell).mean
            > 45
            > table.estimate("zero-filled", **cell).mean
        )


def test_graph_recovery():
    table = run("graph-recovery", p=15, n=(10, 150, 1000), trials=60).table
    assert agrees(
        table.estimate("likelihood found", n=150), theory.edge_power(150, 15, 0.3, 1 / 91), 0.02
    )
    assert (
        agrees(table.estimate("likelihood false", n=1000), 1)
        and table.estimate("lasso found", n=1000).mean == 1
    )


def test_low_rank():
    middle = round(theory.low_rank_dimension(12, 12, 2))
    table = run("low-rank", m=12, n=12, rank=2, count=(45, middle, 135), trials=20).table
    low, half, high = (
        table.estimate(source="Gaussian measurements", count=count).mean
        for count in (45, middle, 135)
    )
    assert (
        (low, high) == (0, 1)
        and 0.15 < half < 0.85
        and table.estimate(source="entries", count=135).mean > 0.7
    )


def test_estimator_risk():
    _, parameters, table = run("estimator-risk", n=(20, 150), sigma=2, trials=3000)
    for place, n in enumerate((20, 150)):
        assert agrees(table.estimate("risk", n=n), theory.least_squares_risk(n, 5, 2))
        assert agrees(table.estimate("Gaussian", n=n), 2 * stats.norm.sf(0.2 * np.sqrt(n)))
        for tail in estimator_risk.TAILS:
            assert all(
                table.estimate(tail, n=n).mean <= bound[place]
                for bound in estimator_risk.bounds(parameters, tail).values()
            )


def test_time_data():
    _, parameters, table = run("time-data", n=(200, 400), trials=20)
    for n, steps in zip((200, 400), time_data.predicted(parameters), strict=True):
        assert agrees(table.estimate("iterations", n=n), steps, 0.05)


def test_classifiers():
    table = run("classifiers", n=(40, 400), trials=40).table
    assert agrees(
        table.estimate("LDA", n=400), theory.lda_limit(20, 400, 400, 3, covariance="pooled")
    )
    for rule in ("LDA", "logistic", "squared hinge"):
        assert (
            theory.bayes_error(3)
            < table.estimate(rule, n=400).mean
            < 0.075
            < table.estimate(rule, n=40).mean
        )
        assert table.estimate(f"{rule} covered", n=40).mean >= 0.95


def test_the_command_stores_resumes_and_writes_a_spreadsheet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["run", "lda", "--store", "lda.db", "--csv", "lda.csv", "--set", "trials=50"]
    assert main([*command, "gamma=1", "--seed", "7"]) == 0 == main([*command, "gamma=1,2"])
    assert (
        Table.open("lda.db").seed == 7 and len((tmp_path / "lda.csv").read_text().splitlines()) == 7
    )
    assert main([*command, "--seed", "8"]) == 2 == main(["run", "low-rank", "--store", "lda.db"])
    assert main([*command, "--csv", "lda.db"]) == 2 and len(Table.open("lda.db").cells) == 6
