"""Both error probabilities of the likelihood-ratio test, counted and by importance sampling."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.studies.shared import (
    Report,
    estimates,
    exact,
    finish,
    numbers,
    on_threads,
    simulated,
)

ERRORS = "false positive", "false negative"


@dataclass(frozen=True)
class Parameters:
    gamma: Annotated[float, "the distance between the two unit Gaussians"] = 1.0
    n: Annotated[int, "observations in one test"] = 4
    prior: Annotated[float, "the probability of the null hypothesis"] = 0.7
    log_threshold: Annotated[Any, "logs of the likelihood ratio's threshold"] = tuple(
        range(-14, 15, 2)
    )
    trials: Annotated[int, "tests at each threshold"] = 200_000


def trials(rng: Any, count: int, log_threshold: float, gamma: float, n: int) -> dict[str, Any]:
    """Under either hypothesis, the log likelihood ratio is g·z ∓ g²/2 for a standard normal z."""
    g, found = gamma * math.sqrt(n), {}
    for error, side in zip(ERRORS, (1, -1), strict=True):
        edge, z = g / 2 + side * log_threshold / g, rng.standard_normal(count)
        shift = max(edge, 0.0)  # drawn about the threshold, half of the trials are errors
        found[error] = z > edge
        found[f"{error}, weighted"] = (z + shift > edge) * np.exp(
            -shift * np.maximum(z, 0) - shift**2 / 2
        )
    return found


def _map_threshold(p: Parameters) -> float:
    prior = checks.number(p.prior, "prior", 1e-300, 1 - 1e-15)
    return math.log(prior / (1 - prior))


def _thresholds(p: Parameters) -> list[float]:
    return sorted({*numbers(p.log_threshold, "log_threshold", -700, 700), _map_threshold(p)})


def simulate(p: Parameters, **options: Any) -> Table:
    grid = {
        "log_threshold": _thresholds(p),
        "gamma": checks.number(p.gamma, "gamma", 1e-6),
        "n": checks.integer(p.n, "n"),
    }
    with on_threads(options) as options:
        return sweep(trials, grid, p.trials, block_size=10_000, **options)


def compare(p: Parameters, table: Table) -> Report:
    logs = _thresholds(p)
    columns = {"ln T": [f"{'MAP ' * (one == _map_threshold(p))}{one:.3g}" for one in logs]}
    for error, truth in zip(
        ERRORS, theory.likelihood_ratio_errors(p.gamma, np.exp(logs), p.n), strict=True
    ):
        columns[error] = exact(truth)
        columns[f"counted {'+-'[error != ERRORS[0]]}"] = simulated(estimates(table, error))
        columns[f"weighted {'+-'[error != ERRORS[0]]}"] = simulated(
            estimates(table, f"{error}, weighted")
        )
    return {f"Error probabilities (standard error); gamma = {p.gamma:g}, n = {p.n}": columns}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    figure.set_size_inches(11, 4.8)
    (tails, trade), logs = figure.subplots(1, 2), _thresholds(p)
    fine = np.linspace(logs[0], logs[-1], 400)
    truths, counted = theory.likelihood_ratio_errors(p.gamma, np.exp(fine), p.n), []
    for index, (error, truth) in enumerate(zip(ERRORS, truths, strict=True)):
        counted.append(np.array([one.mean if one else np.nan for one in estimates(table, error)]))
        tails.plot(fine, truth, f"C{index}", linewidth=1, label=f"{error}, exact")
        plot.band(
            tails,
            logs,
            estimates(table, f"{error}, weighted"),
            color=f"C{index}",
            linestyle="",
            label="importance sampling",
        )
        tails.plot(
            logs,
            np.where(counted[-1] > 0, counted[-1], np.nan),
            f"C{index}s",
            fillstyle="none",
            markersize=9,
            label="counted",
        )
    tails.set_yscale("log")
    finish(tails, f"Likelihood-ratio test, γ = {p.gamma:g}, n = {p.n}", "ln T", "Error probability")
    trade.plot(*truths, "k", linewidth=1, label="exact: no test lies below")
    trade.plot(*counted, "C2o", markersize=5, label="counted")
    at = logs.index(_map_threshold(p))
    trade.plot(
        counted[0][at],
        counted[1][at],
        "C3*",
        markersize=15,
        label=f"MAP rule, null prior {p.prior:g}",
    )
    finish(trade, "The trade-off", "False positive probability", "False negative probability")
