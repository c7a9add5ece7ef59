"""The risk of least squares, and the tails of three sample means against their bounds."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, on_threads, simulated

TAILS = "Bernoulli", "Gaussian", "covariance"


@dataclass(frozen=True)
class Parameters:
    """The covariance is that of unit Gaussians with correlation ½."""

    n: Annotated[Any, "sample sizes"] = (12, 20, 35, 60, 100, 160, 250)
    p: Annotated[int, "columns of least squares, and of the covariance"] = 5
    sigma: Annotated[float, "the standard deviation of the noise"] = 1.0
    rate: Annotated[float, "the Bernoulli's probability"] = 0.3
    t: Annotated[float, "a tail is an error above this many standard deviations"] = 0.2
    trials: Annotated[int, "samples for each n"] = 20_000


def _deviation(tail: str, rate: float) -> float:
    return float(
        np.sqrt({"Bernoulli": rate * (1 - rate), "Gaussian": 1.0, "covariance": 1.25}[tail])
    )


def trials(
    rng: Any, count: int, n: int, p: int, sigma: float, rate: float, t: float
) -> dict[str, Any]:
    X, (noise, other) = rng.standard_normal((count, n, p)), rng.standard_normal((2, count, n))
    miss = np.linalg.solve(X.mT @ X, X.mT @ (sigma * noise[..., None]))
    errors = {
        "Bernoulli": rng.binomial(n, rate, count) / n - rate,
        "Gaussian": other.mean(axis=1),
        "covariance": (noise * (noise + np.sqrt(3) * other) / 2).mean(axis=1) - 0.5,
    }
    return {"risk": (miss**2).sum(axis=(1, 2))} | {
        name: np.abs(one) > t * _deviation(name, rate) for name, one in errors.items()
    }


def simulate(p: Parameters, **options: Any) -> Table:
    columns = checks.integer(p.p, "p")
    sizes = counts(p.n, "n", columns + 2)
    checks.require_memory(400 * sizes[-1] * (columns + 2), "n times p")
    grid = {
        "n": sizes,
        "p": columns,
        "sigma": checks.number(p.sigma, "sigma"),
        "rate": checks.number(p.rate, "rate", 1e-9, 1 - 1e-9),
        "t": checks.number(p.t, "t", 1e-9, 30),
    }
    with on_threads(options) as options:
        return sweep(trials, grid, p.trials, block_size=100, **options)


def bounds(p: Parameters, tail: str) -> dict[str, Any]:
    n, deviation = np.array(counts(p.n, "n")), _deviation(tail, p.rate)
    t = p.t * deviation
    found = {
        "Markov": theory.markov_bound(deviation / np.sqrt(n), t),
        "Chebyshev": theory.chebyshev_bound(deviation**2, n, t),
    }
    if tail == "covariance":
        return found | {"Ravikumar": theory.covariance_bound(n, t)}
    return found | {"Hoeffding": theory.hoeffding_bound(n, t, 1.0 if tail == "Bernoulli" else 2.0)}


def _risks(p: Parameters) -> list[float]:
    return [theory.least_squares_risk(n, p.p, p.sigma) for n in counts(p.n, "n")]


def compare(p: Parameters, table: Table) -> Report:
    sizes = {"n": exact(counts(p.n, "n"), "d")}
    report = {
        f"Least-squares risk (standard error); p = {p.p}": sizes
        | {"simulated": simulated(estimates(table, "risk")), "exact": exact(_risks(p))}
    }
    for tail in TAILS:
        limits = {name: exact(values) for name, values in bounds(p, tail).items()}
        report[f"{tail}: chance of an error above {p.t:g} deviations"] = (
            sizes | {"simulated": simulated(estimates(table, tail))} | limits
        )
    return report


def draw(p: Parameters, table: Table, figure: Any) -> None:
    figure.set_size_inches(10, 7.5)
    (risk, *tails), sizes = figure.subplots(2, 2).flat, counts(p.n, "n")
    risk.loglog(sizes, _risks(p), "k", linewidth=1, label="σ²p/(n − p − 1)")
    plot.band(risk, sizes, estimates(table, "risk"), linestyle="", label="simulated")
    finish(risk, f"Least squares, p = {p.p}", "Samples, n", "Mean squared error")
    for ax, tail in zip(tails, TAILS, strict=True):
        plot.band(ax, sizes, estimates(table, tail), label="simulated")
        for (name, values), style in zip(bounds(p, tail).items(), ("--", "-.", ":"), strict=True):
            ax.semilogy(sizes, values, style, label=name)
        finish(
            ax,
            f"{tail[0].upper()}{tail[1:]} estimate",
            "Samples, n",
            f"P(error > {p.t:g} deviations)",
        )
