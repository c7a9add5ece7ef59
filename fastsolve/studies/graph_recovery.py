"""Edges of a chain graph found against sample size: graphical lasso and maximum likelihood."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import special

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.graphical.api import graphical_lasso
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, simulated

METHODS = "lasso", "likelihood"


@dataclass(frozen=True)
class Parameters:
    n: Annotated[Any, "sample sizes"] = (20, 30, 45, 65, 100, 150, 220, 330, 500, 750)
    p: Annotated[int, "the number of variables"] = 40
    rho: Annotated[float, "the partial correlation of neighbours"] = 0.3
    penalty: Annotated[float, "the graphical lasso's alpha, over √(ln p/n)"] = 1.8
    false_edges: Annotated[float, "that Fisher's z test is set to expect"] = 1.0
    trials: Annotated[int, "samples for each n"] = 200


def _level(p: int, false_edges: float) -> float:
    return min(false_edges / ((p - 1) * (p - 2) / 2), 1.0)


def trial(
    rng: Any, n: int, p: int, rho: float, penalty: float, false_edges: float
) -> dict[str, float]:
    chain = np.eye(p, k=1, dtype=bool)
    root = np.linalg.cholesky(np.eye(p) - rho * (chain | chain.T))
    S = np.corrcoef(np.linalg.solve(root.T, rng.standard_normal((p, n))))
    edges, found = (
        {"lasso": graphical_lasso(S, penalty * math.sqrt(math.log(p) / n)).precision != 0},
        {},
    )
    if n > p + 1:
        cut = math.tanh(-special.ndtri(_level(p, false_edges) / 2) / math.sqrt(n - p - 1))
        edges["likelihood"] = np.abs(graphical_lasso(S, 0.0).partial_correlations) > cut
    for method, chosen in edges.items():
        found[f"{method} found"], found[f"{method} false"] = (
            chosen[chain].mean(),
            np.triu(chosen, 2).sum(),
        )
    return found


def simulate(p: Parameters, **options: Any) -> Table:
    grid = {
        "n": counts(p.n, "n", 3),
        "p": checks.integer(p.p, "p", 3),
        "rho": checks.number(p.rho, "rho", -0.5, 0.5),
        "penalty": checks.number(p.penalty, "penalty", 1e-3),
        "false_edges": checks.number(p.false_edges, "false_edges", 1e-9),
    }
    return sweep(trial, grid, p.trials, **options)


def _power(p: Parameters) -> list[float]:
    return [
        theory.edge_power(n, p.p, p.rho, _level(p.p, p.false_edges)) if n > p.p + 1 else math.nan
        for n in counts(p.n, "n")
    ]


def compare(p: Parameters, table: Table) -> Report:
    columns = {"n": exact(counts(p.n, "n"), "d")}
    columns |= {
        f"{method} {what}": simulated(estimates(table, f"{method} {what}"), ".3f")
        for method in METHODS
        for what in ("found", "false")
    }
    columns["likelihood found, theory"] = exact(_power(p), ".3f")
    return {
        f"Share of true edges found, and count of false ones (standard error); p = {p.p}": columns
    }


def draw(p: Parameters, table: Table, figure: Any) -> None:
    figure.set_size_inches(11, 4.5)
    (found, false), sizes = figure.subplots(1, 2, sharex=True), counts(p.n, "n")
    for method, label in zip(
        METHODS, ("graphical lasso", "maximum likelihood, tested"), strict=True
    ):
        plot.band(found, sizes, estimates(table, f"{method} found"), label=label)
        plot.band(false, sizes, estimates(table, f"{method} false"), label=label)
    found.plot(sizes, _power(p), "k--", linewidth=1, label="power of Fisher's z test")
    false.axhline(p.false_edges, color="k", linestyle="--", linewidth=1, label="level of the test")
    found.set_xscale("log")
    false.set_ylim(bottom=0)
    finish(
        found,
        f"A chain of {p.p} variables, ρ = {p.rho:g}",
        "Samples, n",
        "Share of true edges found",
    )
    finish(false, f"Among {(p.p - 1) * (p.p - 2) // 2} absent edges", "Samples, n", "False edges")
