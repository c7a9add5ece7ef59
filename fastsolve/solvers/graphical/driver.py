"""Share a checked problem's components among threads, and build the `Graph`."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.component import workspace_size
from fastsolve.solvers.graphical.inputs import NO_GUESS, Settings, as_guess, pose
from fastsolve.solvers.graphical.methods import (
    AUTOMATIC,
    CONVERGED,
    FIRST_ATTEMPT,
    NO_SOLUTION,
    NO_SOLUTION_MESSAGE,
    Effort,
    Summary,
    combined,
    solve_components,
)
from fastsolve.solvers.graphical.problem import Matrices, Problem, connected_components
from fastsolve.solvers.graphical.unpenalised import maximum_likelihood

# These count variables, and were tuned on the benchmark workloads.
_SMALL_PROBLEM = 128  # Up to this, the first attempt is over before Ctrl-C could be missed.
_LARGE_COMPONENT = 48  # From this, a component is worth handing to a thread on its own.
_TASK_SIZE = 256  # Smaller components are grouped into tasks of about this size.


class Solution(NamedTuple):
    graph: Graph
    log_det: float  # of the precision
    method: int | None  # the last that any component needed; None if there was no penalty


def _tasks(bounds: Ints) -> list[Ints]:
    """Divide the components' bounds, largest first: the large ones singly, the rest in groups."""
    if len(bounds) == 1:
        return [bounds]
    sizes = bounds[:, 1] - bounds[:, 0]
    largest_first = bounds[np.argsort(-sizes, kind="stable")]
    is_large = sizes >= _LARGE_COMPONENT
    n_large = int(is_large.sum())
    n_groups = 1 + int(sizes[~is_large].sum()) // _TASK_SIZE
    singles = [largest_first[k : k + 1] for k in range(n_large)]
    groups = np.array_split(largest_first[n_large:], n_groups)
    return singles + [group for group in groups if group.size]


def _solve_by(
    method: int, problem: Problem, guess: Matrices, settings: Settings, outer_stop: StopFlag | None
) -> Solution:
    """Solve every component. A failed FIRST_ATTEMPT leaves an unconverged graph of no use."""
    p = problem.deviations.size
    order, all_bounds = connected_components(problem)
    tasks = _tasks(all_bounds)
    effort = Effort(tol=settings.tol, max_iter=settings.max_iter, method=method)
    covariance = np.zeros((p, p))
    precision = np.zeros((p, p))
    out = Matrices(covariance=covariance.ravel(), precision=precision.ravel())

    def solve_task(bounds: Ints, own_stop: StopFlag) -> Summary:
        workspace = np.empty(workspace_size(bounds))
        stop = own_stop if outer_stop is None else outer_stop
        return solve_components(problem, order, bounds, guess, effort, workspace, out, stop)

    # Threads pay once there are two large components, or many small ones.
    threads_pay = len(tasks) > 2 or (len(tasks) == 2 and len(tasks[1]) == 1)
    workers = settings.workers if threads_pay and outer_stop is None else 1
    is_small = p <= _SMALL_PROBLEM
    brief = is_small and method == FIRST_ATTEMPT
    with one_blas_thread() if threads_pay or is_small else contextlib.nullcontext():
        summaries = parallel_map(solve_task, tasks, workers, brief=brief)
    summary = functools.reduce(combined.py_func, summaries)  # type: ignore[attr-defined]

    if summary.status == NO_SOLUTION:
        raise ValueError(NO_SOLUTION_MESSAGE)
    graph = Graph(
        precision=precision,
        covariance=covariance,
        objective=summary.linear - summary.log_det,
        gap=summary.gap,
        n_iter=summary.sweeps,
        converged=summary.status == CONVERGED,
        alpha=None if problem.penalties.size else problem.alpha,
        names=settings.names,
    )
    return Solution(graph=graph, log_det=summary.log_det, method=summary.method)


def solve(
    S: Floats,
    alpha: float | Floats,
    settings: Settings,
    guess: Matrices = NO_GUESS,
    outer_stop: StopFlag | None = None,
) -> Solution:
    """Solve at one penalty. A caller that is itself a task in a thread passes its `outer_stop`."""
    problem = pose(S, alpha, settings)
    if not (problem.alpha or problem.penalties.any()):
        graph, log_det = maximum_likelihood(S, settings.tol, settings.names)
        return Solution(graph=graph, log_det=log_det, method=None)
    if len(S) <= _SMALL_PROBLEM and settings.method == AUTOMATIC:
        # The first attempt nearly always does, and needs no thread to watch for Ctrl-C.
        solution = _solve_by(FIRST_ATTEMPT, problem, guess, settings, outer_stop)
        if solution.graph.converged:
            return solution
    return _solve_by(settings.method, problem, guess, settings, outer_stop)


def solve_path(
    S: Floats,
    alphas: Floats,
    settings: Settings,
    guess: Matrices = NO_GUESS,
    outer_stop: StopFlag | None = None,
) -> Iterator[Solution]:
    """`solve` at each of `alphas`, which descend, starting each from the last solution."""
    for alpha in alphas.tolist():
        solution = solve(S, alpha, settings, guess, outer_stop)
        if outer_stop is not None and outer_stop[0]:
            return
        guess = as_guess(solution.graph.covariance, solution.graph.precision)
        yield solution


def alpha_max(S: Floats) -> float:
    """The smallest penalty that leaves no edge; 1 if that is 0."""
    sizes = np.abs(S)
    np.fill_diagonal(sizes, 0.0)
    return float(sizes.max()) or 1.0
