"""Error of Fisher's discriminant against class separation: plain, pooled and thresholded."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from fastsolve import plot, theory
from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.montecarlo.estimate import Estimate, probability_estimate
from fastsolve.montecarlo.lda import block_size, check_experiment
from fastsolve.montecarlo.lda_kernel import Experiment, draw_errors
from fastsolve.montecarlo.summary import Summary
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.parallel import NEVER_STOP
from fastsolve.studies.shared import (
    Report,
    estimates,
    exact,
    finish,
    numbers,
    on_threads,
    simulated,
)

RULES = "plain", "pooled", "thresholded"


@dataclass(frozen=True)
class Parameters:
    """See `fastsolve.lda_error`."""

    gamma: Annotated[Any, "Mahalanobis distances between the class means"] = tuple(
        round(1 + step / 10, 1) for step in range(11)
    )
    d: Annotated[int, "the dimension"] = 400
    n0: Annotated[int, "training points in class 0"] = 800
    n1: Annotated[int, "training points in class 1"] = 800
    trials: Annotated[int, "training sets at each distance"] = 5000
    test_points: Annotated[int | None, "fresh points to count errors on; None scores exactly"] = (
        None
    )
    shrinkage: Annotated[float, "of the pooled rule's covariance, from 0 to 1"] = 0.0
    sparsity: Annotated[int | None, "nonzero means for the thresholded rule"] = 5
    threshold: Annotated[
        float | str | None, 'its threshold on the means: a number, "auto" or None'
    ] = "auto"


def _experiment(
    rule: str,
    gamma: float,
    d: int,
    n0: int,
    n1: int,
    shrinkage: float,
    sparsity: Any,
    threshold: Any,
    **_: Any,
) -> Experiment:
    covariance = ("pooled", shrinkage) if rule == "pooled" else ("known", 0.0)
    return check_experiment(
        d,
        n0,
        n1,
        gamma,
        *covariance,
        *((sparsity, threshold) if rule == "thresholded" else (None, None)),
    )


def _block_size(**cell: Any) -> int:
    return min(block_size(_experiment(**cell)), 5000)


def trials(rng: Any, count: int, test_points: int | None, **cell: Any) -> dict[str, Floats]:
    errors = draw_errors(rng, _experiment(**cell), count, NEVER_STOP)
    return {"error": rng.binomial(test_points, errors) / test_points if test_points else errors}


def simulate(p: Parameters, **options: Any) -> Table:
    points = None if p.test_points is None else checks.integer(p.test_points, "test_points")
    fixed = {
        name: [getattr(p, name)] for name in ("d", "n0", "n1", "shrinkage", "sparsity", "threshold")
    }
    grid = {"rule": RULES, "gamma": numbers(p.gamma, "gamma"), **fixed, "test_points": [points]}
    with on_threads(options) as options:
        return sweep(trials, grid, p.trials, block_size=_block_size, **options)


def _errors(p: Parameters, table: Table, rule: str) -> list[Estimate]:
    """With the intervals of a probability, which count the test points."""
    summaries = (
        Summary(
            one.trials,
            one.mean,
            one.stderr * math.sqrt(one.trials * (one.trials - 1)) if one.trials > 1 else 0.0,
        )
        for one in estimates(table, "error", rule=rule)
        if one
    )
    return [probability_estimate(one, p.test_points, None, frozenset()) for one in summaries]


def _limit(p: Parameters, rule: str) -> Floats | None:
    if rule == "thresholded" or (rule == "pooled" and p.shrinkage):
        return None
    return theory.lda_limit(
        p.d,
        p.n0,
        p.n1,
        numbers(p.gamma, "gamma"),
        covariance="pooled" if rule == "pooled" else "known",
    )


def _setting(p: Parameters) -> str:
    return f"d = {p.d}, n0 = {p.n0}, n1 = {p.n1}, {p.trials} trials a point"


def compare(p: Parameters, table: Table) -> Report:
    gammas = numbers(p.gamma, "gamma")
    columns = {"gamma": exact(gammas), "Bayes": exact(theory.bayes_error(gammas), ".5f")}
    for rule in RULES:
        if (limit := _limit(p, rule)) is not None:
            columns[f"{rule} limit"] = exact(limit, ".5f")
        columns[rule] = simulated(_errors(p, table, rule), ".5f")
    return {f"Error probability (standard error); {_setting(p)}": columns}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    ax, gammas = figure.subplots(), numbers(p.gamma, "gamma")
    ax.plot(gammas, theory.bayes_error(gammas), "k--", linewidth=1, label="Bayes error")
    for index, rule in enumerate(RULES):
        if (limit := _limit(p, rule)) is not None:
            ax.plot(gammas, limit, color=f"C{index}", linewidth=1, label=f"{rule}, limit")
        label = (
            f"{rule}, {p.sparsity or p.d} nonzero means"
            if rule == "thresholded"
            else f"{rule}, simulated"
        )
        plot.band(ax, gammas, _errors(p, table, rule), color=f"C{index}", linestyle="", label=label)
    finish(
        ax,
        f"Linear discriminant analysis\n{_setting(p)}",
        "Distance between the class means, γ",
        "Error probability",
    )
