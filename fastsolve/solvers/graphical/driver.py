"""Hand a checked covariance to the graphical lasso's kernels, and build the `Graph`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks, tables
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.component import workspace_size
from fastsolve.solvers.graphical.covariance import NO_MATRIX, flat, pose
from fastsolve.solvers.graphical.refit import refitted_precision
from fastsolve.solvers.graphical.solve import (
    GAP,
    LINEAR,
    LOG_DET,
    N_ITER,
    NO_SOLUTION,
    STATUS,
    UNFINISHED,
    solve_components,
)
from fastsolve.solvers.graphical.structure import Data, connected_components

_BRIEF = 128  # variables up to which the quick sweeps are over before Ctrl-C could be missed
_OWN_TASK = 48  # variables from which a component is worth handing to a thread on its own
_SINGULAR = 1e-13  # reciprocal condition number of the correlations


class Settings(NamedTuple):
    penalize_diagonal: bool
    tol: float
    max_iter: int
    workers: int
    names: tuple[Any, ...] | None


def check_settings(
    source: Any, penalize_diagonal: Any, tol: Any, max_iter: Any, workers: Any
) -> Settings:
    return Settings(
        checks.flag(penalize_diagonal, "penalize_diagonal"),
        checks.number(tol, "tol"),
        checks.integer(max_iter, "max_iter"),
        checks.worker_count(workers),
        tables.column_names(source),
    )


def _maximum_likelihood(S: Floats, settings: Settings) -> tuple[Graph, float]:
    p, scale = len(S), S.diagonal() ** -0.5
    units = np.outer(scale, scale)
    correlations = S * units
    root, failed = lapack.dpotrf(correlations)
    if failed or lapack.dpocon(root, np.linalg.norm(correlations, 1))[0] < _SINGULAR:
        raise ValueError(
            "S is singular or indefinite, so alpha=0 has no solution; "
            "use a positive alpha, more observations, or drop collinear variables"
        )
    inverse = lapack.dpotri(root)[0]
    inverse += np.triu(inverse, 1).T
    linear, log_det = float((correlations * inverse).sum()), np.linalg.slogdet(inverse)[1]
    gap = float(abs(linear - p - log_det - 2 * np.log(root.diagonal()).sum()))
    rounding = 2.0**-50 * float(np.abs(inverse).sum())
    gap += rounding
    converged = gap <= max(settings.tol * p, 2 * rounding)
    log_det = float(log_det + 2 * np.log(scale).sum())
    inverse *= units
    return Graph(
        inverse, (S + S.T) / 2, linear - log_det, gap, 0, converged, 0.0, settings.names
    ), log_det


def _tasks(starts: Ints) -> list[Ints]:
    """Bounds of the components, largest first: the large ones singly, the rest together."""
    bounds = np.column_stack([starts[:-1], starts[1:]])
    if len(bounds) == 1:
        return [bounds]
    sizes = np.diff(starts)
    bounds, large = bounds[np.argsort(-sizes, kind="stable")], int((sizes >= _OWN_TASK).sum())
    rest = np.array_split(bounds[large:], 1 + int(sizes[sizes < _OWN_TASK].sum()) // 256)
    return [bounds[k : k + 1] for k in range(large)] + [part for part in rest if part.size]


def _solve_components(
    data: Data,
    guess: tuple[Floats, Floats],
    settings: Settings,
    outer: StopFlag | None,
    brief: bool = False,
) -> tuple[Graph, float]:
    """A `brief` solve makes only the first attempt, and is of no use unless it converges."""
    p = data.deviations.size
    order, starts = connected_components(data)
    tasks, out = _tasks(starts), (np.zeros((p, p)), np.zeros((p, p)))

    def run(bounds: Ints, stop: StopFlag) -> Floats:
        report = np.zeros((len(bounds), 5))
        workspace = np.empty(workspace_size(int(bounds[0, 1] - bounds[0, 0])))
        stop = stop if outer is None else outer
        solve_components(
            data,
            order,
            bounds,
            guess,
            settings.tol,
            settings.max_iter,
            not brief,
            workspace,
            out,
            report,
            stop,
        )
        return report

    # Threads pay once there are two large components, or many small ones.
    several = len(tasks) > 2 or (len(tasks) == 2 and len(tasks[1]) == 1)
    with one_blas_thread() if several or p <= _BRIEF else contextlib.nullcontext():
        workers = settings.workers if several and outer is None else 1
        report = np.concatenate(parallel_map(run, tasks, workers, brief))
    totals, worst = report.sum(axis=0).tolist(), report.max(axis=0).tolist()
    if worst[STATUS] == NO_SOLUTION:
        raise ValueError(
            "S is indefinite or singular, and no positive definite matrix lies within alpha of it, "
            "so there is no solution; raise alpha, or check that S is a covariance"
        )
    graph = Graph(
        out[1],
        out[0],
        totals[LINEAR] - totals[LOG_DET],
        totals[GAP],
        int(worst[N_ITER]),
        worst[STATUS] != UNFINISHED,
        None if data.penalties.size else data.alpha,
        settings.names,
    )
    return graph, totals[LOG_DET]


def solve(
    S: Floats,
    alpha: float | Floats,
    guess: tuple[Floats, Floats],
    settings: Settings,
    outer: StopFlag | None = None,
) -> tuple[Graph, float]:
    """Return the graph and its precision's log-determinant. `outer` is a calling task's flag."""
    data = pose(S, alpha, settings.penalize_diagonal, settings.names)
    if not (data.alpha or data.penalties.any()):
        return _maximum_likelihood(S, settings)
    if len(S) <= _BRIEF:
        # A few sweeps nearly always do, and need no thread to watch for Ctrl-C.
        graph, log_det = _solve_components(data, guess, settings, outer, brief=True)
        if graph.converged:
            return graph, log_det
    graph, log_det = _solve_components(data, guess, settings, outer)
    stalled = not graph.converged and graph.n_iter < settings.max_iter
    if stalled and (precision := refitted_precision(graph)) is not None:
        guess, no_sweeps = (flat(graph.covariance), flat(precision)), settings._replace(max_iter=0)
        refit, refit_log_det = _solve_components(data, guess, no_sweeps, outer)
        if refit.gap < graph.gap:
            return dataclasses.replace(refit, n_iter=graph.n_iter), refit_log_det
    return graph, log_det


def solve_along(
    S: Floats,
    alphas: Floats,
    settings: Settings,
    guess: tuple[Floats, Floats] = (NO_MATRIX, NO_MATRIX),
    outer: StopFlag | None = None,
) -> Iterator[tuple[Graph, float]]:
    """`solve` for each of `alphas`, which descend, each from the last."""
    for alpha in alphas.tolist():
        graph, log_det = solve(S, alpha, guess, settings, outer)
        if outer is not None and outer[0]:
            return
        guess = flat(graph.covariance), flat(graph.precision)
        yield graph, log_det


def alpha_max(S: Floats) -> float:
    """The smallest penalty that leaves no edge; 1 if that is 0."""
    sizes = np.abs(S)
    np.fill_diagonal(sizes, 0.0)
    return float(sizes.max()) or 1.0
