"""Time against data: gradient steps to a fixed precision in least squares, by sample size."""

import contextlib
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.proximal.api import ista
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, simulated

_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Parameters:
    n: Annotated[Any, "sample sizes"] = (130, 160, 200, 270, 400, 600, 1000, 2000)
    p: Annotated[int, "coefficients, which form a unit vector"] = 100
    sigma: Annotated[float, "the standard deviation of the noise"] = 0.02
    precision: Annotated[float, "the distance from the truth at which a solve ends"] = 0.06
    trials: Annotated[int, "data sets for each n"] = 100


class _ReachedError(Exception):
    """Ends a solve from its callback."""


def _step(n: int, p: int) -> float:
    """One over the limit of the largest eigenvalue of XᵀX/n."""
    return (1 + math.sqrt(p / n)) ** -2


def trial(rng: Any, n: int, p: int, sigma: float, precision: float) -> dict[str, float]:
    X, truth, errors = rng.standard_normal((n, p)), np.full(p, p**-0.5), []

    def watch(coef: Any, _: float) -> None:
        errors.append(np.linalg.norm(coef - truth))
        if errors[-1] <= precision:
            raise _ReachedError

    with contextlib.suppress(_ReachedError):
        ista(
            X,
            X @ truth + sigma * rng.standard_normal(n),
            step=_step(n, p),
            tol=1e-2,
            callback=watch,
        )
        return {"reached": False}
    return {"reached": True, "iterations": len(errors)}


def simulate(p: Parameters, **options: Any) -> Table:
    columns = checks.integer(p.p, "p")
    grid = {
        "n": counts(p.n, "n", columns + 2),
        "p": columns,
        "sigma": checks.number(p.sigma, "sigma"),
        "precision": checks.number(p.precision, "precision", 1e-12),
    }
    return sweep(trial, grid, p.trials, **options)


def _errors(p: Parameters, n: int, steps: int = _MOST_STEPS) -> Any:
    return theory.descent_error(n, p.p, p.sigma, _step(n, p.p), np.arange(1, steps + 1))


def predicted(p: Parameters) -> list[float]:
    reached = (np.flatnonzero(_errors(p, n) <= p.precision) for n in counts(p.n, "n"))
    return [float(steps[0] + 1) if steps.size else math.nan for steps in reached]


def compare(p: Parameters, table: Table) -> Report:
    sizes = counts(p.n, "n")
    columns = {
        "n": exact(sizes, "d"),
        "statistical error": exact(
            np.sqrt([theory.least_squares_risk(n, p.p, p.sigma) for n in sizes])
        ),
        "share reaching": simulated(estimates(table, "reached"), ".2f"),
        "iterations": simulated(estimates(table, "iterations")),
        "theory": exact(predicted(p)),
    }
    return {f"Iterations to an error of {p.precision:g} (standard error); p = {p.p}": columns}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    figure.set_size_inches(11, 4.5)
    (cost, errors), sizes = figure.subplots(1, 2), counts(p.n, "n")
    cost.loglog(sizes, predicted(p), "k", linewidth=1, label="Marchenko–Pastur prediction")
    plot.band(cost, sizes, estimates(table, "iterations"), linestyle="", label="simulated")
    finish(
        cost,
        f"Gradient descent on least squares, p = {p.p}",
        "Samples, n",
        f"Iterations to an error of {p.precision:g}",
    )
    for n in sizes[:: max(len(sizes) // 4, 1)]:
        errors.loglog(np.arange(1, 2001), _errors(p, n, 2000), label=f"n = {n}")
    errors.axhline(p.precision, color="k", linestyle="--", linewidth=1, label="precision")
    finish(
        errors, "Predicted error: optimisation, then statistical", "Iterations", "‖iterate − truth‖"
    )
