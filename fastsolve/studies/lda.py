"""Error of Fisher's discriminant against class separation: plain, pooled and thresholded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastsolve import checks, theory
from fastsolve.arrays import Floats
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.lda import lda_error


@dataclass(frozen=True)
class Parameters:
    """See `fastsolve.lda_error`. Only the pooled rule shrinks; only the thresholded is sparse."""

    gamma: Sequence[float] | float = tuple(round(1 + step / 10, 1) for step in range(11))
    d: int = 400
    n0: int = 800
    n1: int = 800
    trials: int = 5000
    test_points: int | None = None
    shrinkage: float = 0.0
    sparsity: int | None = 5
    threshold: float | str | None = "auto"


class Curve(NamedTuple):
    """One rule across the separations. `limit` is None where theory gives none."""

    rule: str
    estimates: list[Estimate]
    limit: Floats | None


class Outcome(NamedTuple):
    parameters: Parameters
    gammas: Floats
    curves: list[Curve]


def run(parameters: Parameters, seed: int | None = 0, workers: int | None = None) -> Outcome:
    p = parameters
    gammas = np.unique(checks.real_array(p.gamma, "gamma"))
    checks.integer(gammas.size, "the number of gamma values")
    rules: dict[str, dict[str, Any]] = {
        "plain": {"covariance": "known"},
        "pooled": {"covariance": "pooled", "shrinkage": p.shrinkage},
        "thresholded": {"sparsity": p.sparsity, "threshold": p.threshold},
    }
    rng, curves = np.random.default_rng(checks.seed_entropy(seed)), []
    for rule, options in rules.items():
        estimates = [
            lda_error(
                p.d,
                p.n0,
                p.n1,
                gamma,
                trials=p.trials,
                test_points=p.test_points,
                seed=int(rng.integers(2**63)),
                workers=workers,
                keep_samples=False,
                **options,
            )
            for gamma in gammas
        ]
        limit = None
        if "covariance" in options and not options.get("shrinkage"):
            limit = theory.lda_limit(p.d, p.n0, p.n1, gammas, covariance=options["covariance"])
        curves.append(Curve(rule, estimates, limit))
    return Outcome(p, gammas, curves)


def _setting(p: Parameters) -> str:
    return f"d = {p.d}, n0 = {p.n0}, n1 = {p.n1}, {p.trials} trials a point"


def table(outcome: Outcome) -> str:
    """Simulation beside theory, a line for each separation."""
    columns = {"gamma": [f"{gamma:g}" for gamma in outcome.gammas]}
    columns["Bayes"] = [f"{error:.5f}" for error in theory.bayes_error(outcome.gammas)]
    for rule, estimates, limit in outcome.curves:
        if limit is not None:
            columns[f"{rule} limit"] = [f"{error:.5f}" for error in limit]
        columns[rule] = [f"{one.mean:.5f} ({one.stderr:.0e})" for one in estimates]
    padded = [
        [cell.rjust(max(map(len, [name, *cells]))) for cell in [name, *cells]]
        for name, cells in columns.items()
    ]
    lines = ["  ".join(row) for row in zip(*padded, strict=True)]
    return "\n".join(
        [f"Error probability (standard error); {_setting(outcome.parameters)}", *lines]
    )


def draw(outcome: Outcome, figure: Any) -> None:
    """Draw on a Matplotlib figure."""
    axes, gammas, p = figure.subplots(), outcome.gammas, outcome.parameters
    axes.plot(gammas, theory.bayes_error(gammas), "k--", linewidth=1, label="Bayes error")
    for index, (rule, estimates, limit) in enumerate(outcome.curves):
        means = np.array([one.mean for one in estimates])
        margins = np.abs(np.array([one.interval for one in estimates]).T - means)
        if limit is not None:
            axes.plot(gammas, limit, color=f"C{index}", linewidth=1, label=f"{rule}, limit")
        label = (
            f"{rule}, {p.sparsity or p.d} nonzero means"
            if rule == "thresholded"
            else f"{rule}, simulated"
        )
        axes.errorbar(
            gammas, means, margins, fmt="os^"[index], color=f"C{index}", markersize=5, label=label
        )
    axes.set(xlabel="Distance between the class means, γ", ylabel="Error probability")
    axes.set_title(f"Linear discriminant analysis\n{_setting(p)}")
    axes.grid(alpha=0.3)
    axes.legend()
