"""How often the nuclear norm recovers a low-rank matrix, from Gaussian measurements and entries."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.completion.exact import complete
from fastsolve.solvers.completion.recovery import low_rank_recovery
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, simulated

SOURCES = "Gaussian measurements", "entries"


@dataclass(frozen=True)
class Parameters:
    count: Annotated[Any, "numbers of measurements"] = (
        200,
        260,
        290,
        305,
        320,
        335,
        350,
        400,
        450,
        500,
        550,
        600,
        700,
    )
    m: Annotated[int, "rows of the matrix"] = 30
    n: Annotated[int, "columns of the matrix"] = 30
    rank: Annotated[int, "its rank"] = 3
    trials: Annotated[int, "matrices for each count"] = 30


def trial(rng: Any, source: str, count: int, m: int, n: int, rank: int) -> dict[str, bool]:
    truth = rng.standard_normal((m, rank)) @ rng.standard_normal((rank, n))
    if source == "entries":
        fit = complete(
            np.where(rng.permutation(m * n).reshape(m, n) < count, truth, np.nan), tol=1e-5
        )
    else:
        A = rng.standard_normal((count, m * n))
        fit = low_rank_recovery(A, A @ truth.ravel(), (m, n), tol=1e-5)
    return {
        "recovered": bool(np.linalg.norm(fit.to_dense() - truth) <= 1e-3 * np.linalg.norm(truth))
    }


def simulate(p: Parameters, **options: Any) -> Table:
    m, n = checks.integer(p.m, "m"), checks.integer(p.n, "n")
    grid = {
        "source": SOURCES,
        "count": counts(p.count, "count", high=m * n),
        "m": m,
        "n": n,
        "rank": checks.integer(p.rank, "rank", high=min(m, n)),
    }
    return sweep(trial, grid, p.trials, **options)


def _landmarks(p: Parameters) -> tuple[float, float]:
    return theory.low_rank_dimension(p.m, p.n, p.rank), theory.low_rank_bound(p.m, p.n, p.rank)


def compare(p: Parameters, table: Table) -> Report:
    (middle, bound), columns = _landmarks(p), {"count": exact(counts(p.count, "count"), "d")}
    columns |= {
        source: simulated(estimates(table, "recovered", source=source), ".2f") for source in SOURCES
    }
    title = (
        f"Share recovered (standard error); {p.m}×{p.n} of rank {p.rank}; "
        f"Gaussian statistical dimension {middle:.0f}, bound {bound}"
    )
    return {title: columns}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    ax, (middle, bound) = figure.subplots(), _landmarks(p)
    for source in SOURCES:
        plot.band(
            ax, counts(p.count, "count"), estimates(table, "recovered", source=source), label=source
        )
    ax.axvline(
        middle, color="k", linestyle="--", linewidth=1, label=f"statistical dimension, {middle:.0f}"
    )
    ax.axvline(bound, color="C3", linestyle=":", label=f"3k(m + n − k) + 1 = {bound}")
    finish(
        ax,
        f"Nuclear-norm recovery, {p.m}×{p.n} of rank {p.rank}",
        "Measurements",
        "Share recovered",
    )
