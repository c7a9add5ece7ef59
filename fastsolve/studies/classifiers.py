"""Plug-in LDA against logistic and squared-hinge risk minimisation, as the training set grows."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import special

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.proximal.api import fista
from fastsolve.solvers.proximal.penalties import ElasticNet
from fastsolve.solvers.regression.logistic import logistic
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, simulated

RULES = "LDA", "logistic", "squared hinge"


@dataclass(frozen=True)
class Parameters:
    n: Annotated[Any, "training points in each Gaussian class"] = (20, 30, 50, 80, 130, 220, 400)
    d: Annotated[int, "the dimension"] = 20
    gamma: Annotated[float, "the distance between the class means"] = 3.0
    ridge: Annotated[float, "a small penalty that keeps separable samples solvable"] = 1e-3
    test_points: Annotated[int, "fresh points on which a rule is tested"] = 2000
    trials: Annotated[int, "training sets for each n"] = 300


def trial(
    rng: Any, n: int, d: int, gamma: float, ridge: float, test_points: int
) -> dict[str, float]:
    labels, X = np.arange(2 * n) >= n, rng.standard_normal((2 * n, d))
    X[:, 0] += gamma * (labels - 0.5)
    means = X.reshape(2, n, d).mean(axis=1)
    centred = X - means[labels.astype(int)]
    direction = np.linalg.solve(centred.T @ centred, means[1] - means[0])
    fits = (
        logistic(X, labels, ridge, l1_ratio=0.0),
        fista(X, labels, ElasticNet(ridge, 0.0), loss="squared_hinge", fit_intercept=True),
    )
    rules, found = (
        [
            (direction, -direction @ means.mean(axis=0)),
            *((fit.coef, fit.intercept) for fit in fits),
        ],
        {},
    )
    for name, (coef, intercept) in zip(RULES, rules, strict=True):
        found[name] = special.ndtr(
            (-gamma / 2 * coef[0] + np.array([intercept, -intercept])) / np.linalg.norm(coef)
        ).mean()
        found[f"{name} test"] = rng.binomial(test_points, found[name]) / test_points
        found[f"{name} covered"] = abs(
            found[f"{name} test"] - found[name]
        ) <= theory.hoeffding_margin(test_points)
    return found


def simulate(p: Parameters, **options: Any) -> Table:
    d = checks.integer(p.d, "d")
    grid = {
        "n": counts(p.n, "n", (d + 3) // 2),
        "d": d,
        "gamma": checks.number(p.gamma, "gamma"),
        "ridge": checks.number(p.ridge, "ridge", 1e-9),
        "test_points": checks.integer(p.test_points, "test_points"),
    }
    return sweep(trial, grid, p.trials, **options)


def _limits(p: Parameters) -> list[float]:
    return [theory.lda_limit(p.d, n, n, p.gamma, covariance="pooled") for n in counts(p.n, "n")]


def compare(p: Parameters, table: Table) -> Report:
    sizes, margin = {"n": exact(counts(p.n, "n"), "d")}, theory.hoeffding_margin(p.test_points)
    risks = {name: simulated(estimates(table, name), ".5f") for name in RULES}
    covered = {name: simulated(estimates(table, f"{name} covered"), ".3f") for name in RULES}
    first = f"Risk (standard error); d = {p.d}, Bayes risk {theory.bayes_error(p.gamma):.5f}"
    second = f"Share of test errors within Hoeffding's 95% margin of the risk, {margin:.4f}"
    return {first: sizes | {"LDA limit": exact(_limits(p), ".5f")} | risks, second: sizes | covered}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    figure.set_size_inches(11, 4.5)
    (risks, tests), sizes = (
        figure.subplots(1, 2, sharex=True, sharey=True),
        np.array(counts(p.n, "n")),
    )
    firsts = [table.replay(trial, 0, n=n) for n in sizes.tolist()]
    for index, name in enumerate(RULES):
        plot.band(risks, sizes, estimates(table, name), label=name)
        places = sizes * 1.05 ** (index - 1)
        tests.errorbar(
            places,
            [one[f"{name} test"] for one in firsts],
            theory.hoeffding_margin(p.test_points),
            fmt="o",
            markersize=4,
            label=name,
        )
        tests.plot(
            places,
            [one[name] for one in firsts],
            "k_",
            zorder=3,
            label="true risk" if name == RULES[-1] else None,
        )
    risks.semilogx(sizes, _limits(p), "k:", label="LDA limit")
    for ax in (risks, tests):
        ax.axhline(
            theory.bayes_error(p.gamma), color="k", linestyle="--", linewidth=1, label="Bayes risk"
        )
    finish(
        risks,
        f"Mean risk, d = {p.d}, γ = {p.gamma:g}",
        "Training points in each class",
        "Error probability",
    )
    finish(
        tests,
        "One trial's test errors, with 95% Hoeffding intervals",
        "Training points in each class",
        "",
    )
