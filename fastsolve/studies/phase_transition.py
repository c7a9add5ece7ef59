"""How often basis pursuit recovers a sparse vector, against the number of measurements."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import plot, theory
from fastsolve.inputs import checks
from fastsolve.linalg.vectors import normals
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.pursuit.api import basis_pursuit
from fastsolve.studies.shared import Report, counts, estimates, exact, finish, on_threads, simulated


@dataclass(frozen=True)
class Parameters:
    n: Annotated[Any, "numbers of Gaussian measurements"] = tuple(range(20, 501, 20))
    d: Annotated[int, "the length of the vector"] = 1000
    s: Annotated[int, "its nonzeros"] = 70
    trials: Annotated[int, "vectors for each n"] = 50


def measure(rng: Any, n: int, d: int, s: int) -> tuple[Any, Any]:
    """A column-major Gaussian matrix, and a sparse vector."""
    return normals(rng, d * n, n**-0.5).reshape(d, n).T, rng.permutation(
        np.r_[rng.standard_normal(s), np.zeros(d - s)]
    )


def trial(rng: Any, n: int, d: int, s: int) -> dict[str, bool]:
    A, truth = measure(rng, n, d, s)
    return {
        "recovered": bool(
            np.linalg.norm(basis_pursuit(A, A @ truth).coef - truth) <= 1e-5 * np.linalg.norm(truth)
        )
    }


def simulate(p: Parameters, **options: Any) -> Table:
    sizes, d = counts(p.n, "n"), checks.integer(p.d, "d")
    checks.require_memory(3 * sizes[-1] * d, "n times d")
    with on_threads(options) as options:
        return sweep(
            trial, {"n": sizes, "d": d, "s": checks.integer(p.s, "s", high=d)}, p.trials, **options
        )


def compare(p: Parameters, table: Table) -> Report:
    middle, bound, sizes = (
        theory.sparse_dimension(p.d, p.s),
        theory.sparse_bound(p.d, p.s),
        counts(p.n, "n"),
    )
    verdicts = [
        "recovery, by the bound"
        if n >= bound
        else "mostly recovery"
        if n > middle
        else "mostly failure"
        for n in sizes
    ]
    title = (
        f"Share recovered (standard error); d = {p.d}, s = {p.s}; "
        f"statistical dimension {middle:.1f}, bound {bound:.1f}"
    )
    return {
        title: {
            "n": exact(sizes, "d"),
            "recovered": simulated(estimates(table, "recovered"), ".2f"),
            "theory": verdicts,
        }
    }


def draw(p: Parameters, table: Table, figure: Any) -> None:
    ax, middle, bound = (
        figure.subplots(),
        theory.sparse_dimension(p.d, p.s),
        theory.sparse_bound(p.d, p.s),
    )
    plot.band(
        ax,
        counts(p.n, "n"),
        estimates(table, "recovered"),
        label=f"{p.trials} trials a point, 95% band",
    )
    ax.axvline(
        middle, color="k", linestyle="--", linewidth=1, label=f"statistical dimension, {middle:.1f}"
    )
    ax.axvline(bound, color="C3", linestyle=":", label=f"2s·ln(d/s) + 7s/5 + 1 = {bound:.1f}")
    finish(ax, f"Basis pursuit, d = {p.d}, s = {p.s}", "Measurements, n", "Share recovered exactly")
